"""`memhint check` beside a warm `index`, in a repository with 50,000 commits. Needs git.

    python benchmarks/check_speed.py

Each commit adds a file and deletes an older one.
Each note cites three files, half of them gone, and links to two notes.
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scale import write_notes
from workload import seconds_of, side_by_side

from ranker import storage

COMMITS, LIVE_FILES, ROUNDS = 50_000, 2000, 5


def source(number: int) -> str:
    return f"src/part{number % 50}/file{number}.py"


def commits() -> Iterator[str]:
    for number in range(COMMITS):
        yield f"commit refs/heads/main\ncommitter A <a@example.com> {10**9 + number} +0000\ndata 0\n"
        yield f"M 100644 inline {source(number)}\ndata 8\n{number:8}\n"
        yield f"D {source(number - LIVE_FILES)}\n" * (number >= LIVE_FILES)


def add_references(folder: Path) -> None:
    chance, notes = random.Random(0), sorted(folder.rglob("*.md"))
    for note in notes:
        files = ", ".join(f"`{source(chance.randrange(COMMITS - 2 * LIVE_FILES, COMMITS))}`" for _ in range(3))
        linked = chance.choice(notes).relative_to(folder).as_posix()
        note.write_text(f"{note.read_text()}\nSee {files}, [this](../{linked}) and [[{chance.choice(notes).stem}]].\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (project := Path(name, "project").resolve()).mkdir()
        git = partial(subprocess.run, cwd=project, check=True)
        git(["git", "init", "-qb", "main"])
        git(["git", "fast-import", "--quiet"], input="".join(commits()).encode())
        git(["git", "checkout", "-qf", "main"])

        def memhint(command: str, notes: int) -> None:
            homes = {"MEMHINT_HOME": f"{name}/{notes}", "MEMHINT_MODELS": str(storage.models())}
            words = [sys.executable, "-m", "ranker", command, "--memory", f"notes-{notes}"]
            subprocess.run(words, cwd=project, env=os.environ | homes, check=True, capture_output=True)

        for notes in (1000, 10_000):
            add_references(write_notes(project / f"notes-{notes}", notes))
        index, first = (seconds_of(partial(memhint, command, 1000)) for command in ("index", "check"))
        print(f"The first check of 1,000 notes, over their first index: {first / index:.2f}")
        memhint("check", 10_000)
        runs = (("index", 1000), ("check", 1000), ("check", 10_000))
        index, small, large = side_by_side({str(run): partial(memhint, *run) for run in runs}, ROUNDS).values()
        print(f"check over a warm index: {small / index:.2f} ({small:.2f} s and {index:.2f} s; the aim is 2)")
        print(f"check at 10,000 notes over 1,000: {large / small:.1f} ({large:.2f} s; the aim is 10)")


if __name__ == "__main__":
    main()
