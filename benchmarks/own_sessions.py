"""Build a real-session suite from your own transcripts, and measure memhint on it as docs/results.md does.

    python benchmarks/own_sessions.py SUITE PROJECT... [--judge SPEC]

SUITE is a new folder. It gets a copy of each project's notes, and text from your conversations.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ranker.evaluate.suite import CASES

MEMHINT = (sys.executable, "-P", "-m", "ranker")
MOST_READ = 5  # a checkpoint after which more were read is a survey of the notes, not a need
POPULAR_SHARE = 0.2


def labelled(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep the checkpoints at which the agent chose by itself, and mark the notes that it needed no hint for."""
    kept = [case for case in cases if case["session"] and not case["hinted"] and len(case["relevant"]) <= MOST_READ]
    reads = Counter(note for case in kept for note in case["relevant"])
    often = POPULAR_SHARE * sum(bool(case["relevant"]) for case in kept)
    for case in kept:
        case["named"] = [note for note in case["relevant"] if Path(note).name in case["query"]]
        case["popular"] = [note for note in case["relevant"] if reads[note] > often]
    return kept


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("projects", type=Path, nargs="+")
    parser.add_argument("--judge", default="none")
    options, total = parser.parse_args(), 0
    for number, project in enumerate(options.projects, 1):
        if not project.is_dir():
            parser.error(f"{project} is not a folder.")
        folder = options.suite.absolute() / f"{number}-{project.resolve().name}"
        export = [*MEMHINT, "replay", "--judge", "none", "--export", str(folder)]
        if subprocess.run(export, cwd=project, stdout=subprocess.DEVNULL, check=False).returncode:
            return 1
        cases = labelled([json.loads(line) for line in (folder / CASES).read_bytes().splitlines()])
        total += sum(bool(case["relevant"]) for case in cases)
        if cases:
            (folder / CASES).write_text("".join(json.dumps(case) + "\n" for case in cases))
        else:
            (folder / CASES).unlink()
    if not total:
        sys.exit("In these projects' sessions, the agent never read a note without a hint.")
    return subprocess.call([*MEMHINT, "eval", str(options.suite), "--judge", options.judge])


if __name__ == "__main__":
    sys.exit(main())
