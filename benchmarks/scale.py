"""How memhint grows from 1,000 to 10,000 notes, through the real command.

    python benchmarks/scale.py [--embedder none]

The notes are made of sentences from the examples, each with two words of its own. Needs a POSIX system.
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
from functools import partial
from pathlib import Path
from typing import Any

from workload import EXAMPLES, seconds_of, side_by_side

from ranker import storage

STATE = "The airship's mooring winch slips in a gale. How do I tension its brake?"
PLANTED = "# Mooring winch\nWhen the airship's winch slips in a gale, tension the brake band by a quarter turn.\n"
SIZES = (1000, 10_000)
ROUNDS = 9


def write_notes(folder: Path, count: int) -> Path:
    text = " ".join(path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.rglob("*.md")))
    sentences = re.findall(r"[A-Z][\w ,]{30,110}\.", text)
    for number in range(count):
        chance = random.Random(f"{number} of {count}")  # folders that shared notes would share their vectors too
        own = ["".join(chance.choices("bdfgklmnprstaeiou", k=7)) for _ in range(2)]
        first, second = (" ".join(chance.sample(sentences, size)) for size in (2, 1))
        body = f"# {own[0].title()}\n{first}\n\n## {own[1].title()}\n{second}\n"
        (folder / f"{number % 40}").mkdir(parents=True, exist_ok=True)
        name = "planted" if number == count // 2 else own[0]
        (folder / f"{number % 40}" / f"{name}.md").write_text(PLANTED if name == "planted" else body, encoding="utf-8")
    time.sleep(0.1)  # a note that is only just written is read again, whatever its dates say
    return folder


def run(*arguments: object) -> tuple[Any, float]:
    """What a Python process prints, and its peak memory in MB."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return json.loads(printed or "null"), usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def index(folder: Path) -> Any:
    return run("-m", "ranker", "index", "--memory", folder, "--json")[0]


def hint(folder: Path, *flags: str) -> tuple[Any, float]:
    return run("-m", "ranker", "hint", STATE, "--memory", folder, "--judge", "none", "--json", *flags)


def index_bytes() -> int:
    return sum(path.stat().st_size for path in (storage.cache() / "indexes").iterdir())


def report_deadline(label: str, folder: Path) -> None:
    began = time.perf_counter()
    ranking, _ = hint(folder, "--deadline", "2")
    found = "planted.md" in (ranking["hint"] or "")
    print(f"--deadline 2, {label}: {time.perf_counter() - began:.2f} s; planted note hinted: {found}")
    print(*(f"  {warning}\n" for warning in ranking["warnings"]), sep="", end="", flush=True)


def report_ratio(label: str, small: float, large: float, unit: str) -> None:
    print(f"{label}: {small:.2f} {unit} and {large:.2f} {unit}, ratio {large / small:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--embedder", default="default")
    embedder = parser.parse_args().embedder
    with tempfile.TemporaryDirectory() as work:
        os.environ.update(MEMHINT_MODELS=str(storage.models()), MEMHINT_HOME=work)
        Path(work, "config.toml").write_text(f"embedder = {embedder!r}\n")
        index(write_notes(Path(work, "few"), 100))  # so that the databases exist
        folders = [write_notes(Path(work, str(size)), size) for size in SIZES]
        times, sizes = [], [index_bytes()]
        for folder in folders:
            times.append(seconds_of(partial(index, folder)))
            sizes.append(index_bytes())
        report_ratio("Index time", times[0], times[1], "s")
        report_ratio("Index size", (sizes[1] - sizes[0]) / 2**20, (sizes[2] - sizes[1]) / 2**20, "MB")
        small, large = side_by_side({folder.name: partial(hint, folder) for folder in folders}, ROUNDS).values()
        report_ratio("A warm query", small, large, "s")

        report_deadline("10,000 indexed notes", folders[1])
        with next(folders[1].rglob("planted.md")).open("a") as note:
            note.write("\n## Oil\nGrease the drum twice a year.\n")
        edited = index(folders[1])
        print(f"After adding a section: {edited['changed']} file indexed, {edited['embedded']} passage embedded")
        shutil.rmtree(storage.cache() / "indexes")
        report_deadline("10,000 notes never seen", folders[1])


if __name__ == "__main__":
    main()
