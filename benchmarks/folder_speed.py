"""What share of a warm hook's time goes into finding the folders, in a repository of 100,000 files?

    python benchmarks/folder_speed.py [--embedder none]

It has 500 packages with a README each, rules, and the example notes as its documentation. 300 past sessions have read
from that, and from 20 of the READMEs.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from context_speed import add_transcript, numbers
from workload import EXAMPLES, side_by_side

from ranker import storage
from ranker.folders import find_sources
from ranker.settings.config import load_settings

PACKAGES, FILES, SESSIONS = 500, 200, 300
ROUNDS = 21


def write_repository(project: Path) -> list[Path]:
    """Return the notes that agents read."""
    notes = sorted(Path(shutil.copytree(EXAMPLES, project / "docs")).rglob("*.md"))
    files = {f"packages/p{at // FILES}/src/m{at % 10}/f{at}.py": "" for at in range(PACKAGES * FILES)}
    files |= {f"packages/p{at}/README.md": f"# Package {at}\nIt does job {at}.\n" for at in range(PACKAGES)}
    files |= {".cursor/rules/style.mdc": "Indent with four spaces.\n", ".gitignore": "*.pyc\nbuild/\n"}
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(
            ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *command], cwd=project, check=True
        )
    return [*notes, *(project / f"packages/p{at}/README.md" for at in range(20))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--embedder", default="default")
    embedder = parser.parse_args().embedder
    with tempfile.TemporaryDirectory() as name:
        place = Path(name).resolve()
        os.environ.update(MEMHINT_MODELS=str(storage.models()), MEMHINT_HOME=name, HOME=name)
        os.environ["CLAUDE_CONFIG_DIR"] = str(place / "claude")
        (place / "config.toml").write_text(f"judge = 'none'\nembedder = '{embedder}'\n")
        notes = write_repository(project := place / "project")
        (folder := place / "claude/projects" / re.sub(r"\W|_", "-", str(project))).mkdir(parents=True)
        for hours_ago in range(SESSIONS, 0, -1):
            add_transcript(folder, project, notes, hours_ago)
        subprocess.run([sys.executable, "-m", "ranker", "index"], cwd=project, check=True)

        def hook() -> None:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": next(numbers), "cwd": str(project)}
            given = json.dumps(event | {"prompt": "The webhook fires twice"})
            said = subprocess.check_output(
                [sys.executable, "-m", "ranker", "hook", "claude-code"], input=given, text=True
            )
            assert "webhook-idempotency.md" in said, said

        seconds = side_by_side({"hook": hook, "find": lambda: find_sources(load_settings(project))}, ROUNDS)
        folders = len(find_sources(load_settings(project)).folders)
        print(f"{folders} folders in {seconds['find']:.3f} s, of a hook's {seconds['hook']:.3f} s", end="")
        print(f": {seconds['find'] / seconds['hook']:.1%}")


if __name__ == "__main__":
    main()
