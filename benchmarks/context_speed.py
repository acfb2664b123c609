"""What the past adds to a warm hook, in a project with 1,000 transcripts and 50,000 commits.

    python benchmarks/context_speed.py [--embedder none]

Each session makes 40 calls and reads three of the example notes. Every third commit changes a note. Needs git.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

from workload import EXAMPLES, seconds_of, side_by_side

from ranker import storage

TRANSCRIPTS, COMMITS, CALLS = 1000, 50_000, 40
ROUNDS = 31
chance = random.Random(0)
numbers = count()


def add_commits(project: Path, notes: list[Path], how_many: int, parent: str = "") -> None:
    def commands() -> Iterator[str]:
        for left in range(how_many, 0, -1):
            names = [f"src/part{chance.randrange(40)}/file{chance.randrange(50)}.py" for _ in range(5)]
            names += [chance.choice(notes).relative_to(project).as_posix()] * (left % 3 == 1)
            yield f"commit refs/heads/main\ncommitter A <a@example.com> {int(time.time()) - 600 * left} +0000\ndata 0\n"
            yield f"from {parent}\n" if parent else ""
            yield from (f"M 100644 inline {name}\ndata 8\n{next(numbers):8}\n" for name in names)

    subprocess.run(["git", "fast-import", "--quiet"], input="".join(commands()).encode(), cwd=project, check=True)


def add_transcript(folder: Path, project: Path, notes: list[Path], hours_ago: int) -> None:
    session, at = f"session-{next(numbers)}", datetime.fromtimestamp(time.time() - 3600 * hours_ago, UTC).isoformat()
    lines = []
    for call, path in enumerate([*chance.sample(notes, 3), *[project / "src/app.py"] * (CALLS - 3)]):
        use = {"type": "tool_use", "id": str(call), "name": "Read", "input": {"file_path": str(path)}}
        result = {"type": "tool_result", "tool_use_id": str(call), "content": "a line of code\n" * 300}
        for role, part in (("assistant", use), ("user", result)):
            entry = {"type": role, "cwd": str(project), "sessionId": session, "timestamp": at}
            lines.append(json.dumps(entry | {"message": {"content": [part]}}) + "\n")
    (folder / f"{session}.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--embedder", default="default")
    embedder = parser.parse_args().embedder
    with tempfile.TemporaryDirectory() as name:
        place = Path(name).resolve()
        project = place / "project"
        notes = sorted(Path(shutil.copytree(EXAMPLES, project / "notes")).rglob("*.md"))
        subprocess.run(["git", "init", "-qb", "main"], cwd=project, check=True)
        add_commits(project, notes, COMMITS)
        (folder := place / "claude/projects" / re.sub(r"\W|_", "-", str(project))).mkdir(parents=True)
        for hours_ago in range(TRANSCRIPTS, 0, -1):
            add_transcript(folder, project, notes, hours_ago)

        def memhint(context: str, *arguments: str, given: str = "") -> str:
            homes = {"MEMHINT_HOME": str(place / context), "MEMHINT_MODELS": str(storage.models())}
            environment = os.environ | homes | {"CLAUDE_CONFIG_DIR": str(place / "claude")}
            command = [sys.executable, "-m", "ranker", *arguments]
            return subprocess.check_output(command, input=given, text=True, cwd=project, env=environment)

        def hook(context: str) -> None:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": next(numbers), "cwd": str(project)}
            said = memhint(
                context, "hook", "claude-code", given=json.dumps(event | {"prompt": "The webhook fires twice"})
            )
            assert "webhook-idempotency.md" in said, said

        for context in ("false", "true"):
            (place / context).mkdir()
            settings = f"context = {context}\nmemory = 'notes'\njudge = 'none'\nembedder = '{embedder}'\n"
            (place / context / "config.toml").write_text(settings)
            print(f"index with context = {context}: {seconds_of(partial(memhint, context, 'index')):.1f} s")

        def work() -> None:
            add_commits(project, notes, 1, parent="refs/heads/main^0")
            add_transcript(folder, project, notes, 0)

        hooks = {context: partial(hook, context) for context in ("false", "true")}
        for label, more in (("nothing new", {}), ("a new session and commit", {"work": work})):
            # The methods take turns in both directions, so there is work at both ends of a round.
            seconds = side_by_side(more | hooks | {f"{name} again": one for name, one in more.items()}, ROUNDS)
            off, on = seconds["false"], seconds["true"]
            print(f"hook with {label}: {off:.3f} s without context and {on:.3f} s with, {on / off:.2f} times as long")


if __name__ == "__main__":
    main()
