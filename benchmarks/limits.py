"""Is the cost of awkward input linear, and does it stay within a cap on memory and time?

    python benchmarks/limits.py [--transcript-megabytes 1024]

Each shape is ranked by the real command, with keywords alone, at one size and at ten times that. Needs Linux.
"""

import argparse
import json
import os
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

from scale import run
from workload import seconds_of

MEMORY_CAP = 2 * 2**30
SECONDS_CAP = 300
ALIASES = "".join(f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]\n" for at in range(1, 30))
# Each takes a count, and gives about ten times as many bytes.
NOTES: dict[str, Callable[[int], str]] = {
    "ordinary prose": lambda count: "".join(f"Word{at} is. " + "\n\n" * (at % 30 == 0) for at in range(count)),
    "one huge line": lambda count: "".join(f"word{at} " for at in range(count)),
    "one huge word": lambda count: "abcdefghij" * count,
    "headings": lambda count: "".join(
        f"## Part {at}\nSome text of part {at}, in a sentence.\n" for at in range(count // 5)
    ),
    "short sections": lambda count: "## Part\nSome text.\n" * (count // 5),
    "quoted fences": lambda count: "> ```\n> a\n> ```\nanswer\n" * (count // 4),
    "quoted headings": lambda count: "> ## Q\nanswer\n" * (count // 2),
    "open comments": lambda count: "a <!-- b %% c {/* d\n" * (count // 2),
    "deep lists": lambda count: "".join("  " * (at % 200) + "- item\n" for at in range(count // 20)),
    "deep quotes": lambda count: "".join(">" * (at % 200) + " said\n" for at in range(count // 10)),
    "brackets": lambda count: "".join("[[a](<*_`" * 9 + "\n" for _ in range(count // 8)),
    "YAML aliases": lambda count: f"---\na0: &a0 [x]\n{ALIASES}---\n" * (count // 200),
    "links to notes": lambda count: "".join(f"- [Note {at}](n{at}.md) — about it\n" for at in range(count // 4)),
    "open hints": lambda count: "<memhint> Automatic " * (count // 2),
}
STATES: dict[str, Callable[[int], str]] = {
    "prose": NOTES["ordinary prose"],
    "one huge word": NOTES["one huge word"],
    "open tags": lambda count: "<system-reminder><read-files>[user] " * (count // 4),
    "open hints": NOTES["open hints"],
    "spaces": lambda count: "a" + " " * 10 * count + "b",
}
_STDIN = "import os, sys, ranker.cli; os.dup2(os.open(sys.argv.pop(1), os.O_RDONLY), 0); ranker.cli.main()"


def rank(work: Path, note: str, state: str) -> tuple[float, float]:
    """Seconds without the start-up, and peak MB."""
    folder = Path(tempfile.mkdtemp(dir=work))
    (folder / "note.md").write_text(note, encoding="utf-8")
    (folder / "state").write_text(state, encoding="utf-8")
    ranking, megabytes = run(
        "-c", _STDIN, folder / "state", "rank", "--kind", "compaction", "--memory", folder, "--json"
    )
    if any("Skipped" in warning for warning in ranking["warnings"]):
        raise RuntimeError(ranking["warnings"])
    return ranking["timings"]["total"], megabytes


def report(name: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    print(
        f"{name:24} {small[0]:5.2f} s, then {large[0]:6.2f} s: {large[0] / small[0]:4.1f} times; {large[1]:.0f} MB",
        flush=True,
    )


def stream_transcript(work: Path, megabytes: int) -> None:
    (work / "notes").mkdir()
    (note := work / "notes" / "a.md").write_text("# Builds\nHow the build is run.\n")
    path, number = work / "session.jsonl", 0
    with path.open("w") as file:
        while file.tell() < megabytes * 2**20:
            call = {"type": "toolCall", "id": f"c{number}", "name": "read", "arguments": {"path": f"{number}.py"}}
            call |= {"arguments": {"path": str(note)}} if number % 900 == 0 else {}
            output = {"role": "toolResult", "toolCallId": f"c{number}", "content": "some output\n" * (number % 500)}
            messages = [{"role": "user", "content": "Run the build"}, {"role": "assistant", "content": [call]}, output]
            entries: list[dict[str, object]] = [{"type": "message", "message": message} for message in messages]
            entries += [{"type": "compaction", "summary": f"Build {number}. " * 300}] * (number % 1500 < 3)
            for entry in entries:
                file.write(json.dumps(entry | {"id": f"{number}", "parentId": f"{number - 1}"}) + "\n")
                number += 1
    for command in (["replay", path, "--memory", note.parent], ["evidence", path]):
        found: list[tuple[dict[str, list[object]], float]] = []
        seconds = seconds_of(lambda: found.append(run("-m", "ranker", *command, "--json")))  # noqa: B023 - called at once
        count = len(found[0][0].get("checkpoints") or found[0][0]["decisions"])
        print(f"{command[0]} on {megabytes} MB, {number} entries: {count} found, {seconds:.0f} s, {found[0][1]:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--transcript-megabytes", type=int, default=1024)
    megabytes = parser.parse_args().transcript_megabytes
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    with tempfile.TemporaryDirectory() as name:
        os.environ["MEMHINT_HOME"] = name
        (work := Path(name)).joinpath("config.toml").write_text("embedder = 'none'\njudge = 'none'\n")
        for shape, note in NOTES.items():
            report(f"note: {shape}", *(rank(work, note(count), "some word") for count in (20_000, 200_000)))
        for shape, state in STATES.items():
            report(f"state: {shape}", *(rank(work, "Some word.", state(count)) for count in (3000, 30_000)))
        if megabytes:
            stream_transcript(work, megabytes)


if __name__ == "__main__":
    main()
