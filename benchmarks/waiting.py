"""All that a user waits for, as ratios from one run. Needs a quiet POSIX machine.

    git worktree add /tmp/before COMMIT
    python benchmarks/waiting.py NOTES --before /tmp/before [--only NAME]...

NOTES is a folder to index, and --before a checkout to compare with. The indexing times are those of the whole command.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

from scale import STATE, hint, run, write_notes
from workload import EXAMPLES, side_by_side

from ranker import Ranker, storage

ROOT = Path(__file__).resolve().parents[1]
QUICK_ROUNDS, SLOW_ROUNDS = 31, 3
PROMPT = "The payment webhook fires twice when the provider retries"
TASK = f"{PROMPT}. Find out why, and report the files and lines that matter. " * 20  # as long as real ones
FLAGS = ("--memory", EXAMPLES.resolve(), "--judge", "none")
Row = tuple[str, float, float, float]  # what is compared, the two times, and the target for their ratio
numbers = count()


def python(*arguments: object, given: str = "", **environment: str) -> str:
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(
        command, input=given, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


def hook(session: object, *flags: object, prompt: str = PROMPT) -> str:
    event = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": str(Path.cwd()), "prompt": prompt}
    return python("-m", "ranker", "hook", "claude-code", *flags, given=json.dumps(event))


def index(notes: Path, home: Path | None = None, **environment: str) -> None:
    with tempfile.TemporaryDirectory() as fresh:
        python("-m", "ranker", "index", "--memory", notes, MEMHINT_HOME=str(home or fresh), **environment)


def compared(rounds: int, one: Callable[[], object], other: Callable[[], object]) -> tuple[float, float]:
    seconds = side_by_side({"one": one, "other": other}, rounds)
    return seconds["one"], seconds["other"]


def hooks(notes: Path, before: Path) -> Iterator[Row]:
    def first(*flags: object) -> None:
        assert "webhook-idempotency.md" in hook(next(numbers), *flags)

    def later(*flags: object) -> None:
        assert not hook("old", *flags)

    python("-m", "ranker", "index")
    hook("old", *FLAGS)
    floor = partial(python, "-c", "import json, hashlib, pathlib")
    seconds = compared(QUICK_ROUNDS, partial(later, *FLAGS), floor)
    yield "A prompt that needs no hint, with flags, over three imports", *seconds, 1.5
    floor = partial(python, "-c", "import numpy, llama_cpp")
    yield "A first prompt's hook, over importing numpy and llama_cpp", *compared(QUICK_ROUNDS, first, floor), 1.4
    yield "The same with flags, over without", *compared(QUICK_ROUNDS, partial(first, *FLAGS), first), 1.1
    print(f"A hint's peak memory: {run('-m', 'ranker', 'hint', PROMPT, '--json')[1]:.0f} MB")


def burst(notes: Path, before: Path) -> Iterator[Row]:
    def spawn(_: int) -> str:
        call = {"tool_name": "Agent", "tool_use_id": next(numbers), "tool_input": {"prompt": TASK}}
        event = {"hook_event_name": "PreToolUse", "session_id": "parent", "cwd": str(Path.cwd())} | call
        return python("-m", "ranker", "hook", "claude-code", given=json.dumps(event))

    def together(count: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            assert all("<memhint>" in reply for reply in pool.map(spawn, range(count)))

    python("-m", "ranker", "index")
    yield "Eight subagents at once, over one", *compared(SLOW_ROUNDS, partial(together, 8), partial(together, 1)), 5


def indexing(notes: Path, before: Path) -> Iterator[Row]:
    earlier = partial(index, notes, PYTHONPATH=str(before))
    yield "Indexing before, over now", *compared(SLOW_ROUNDS, earlier, partial(index, notes)), 2
    index(notes, storage.home())
    copies = [shutil.copytree(notes, Path(f"copy-{at}")) for at in range(SLOW_ROUNDS)]
    seconds = compared(SLOW_ROUNDS, lambda: index(copies.pop(), storage.home()), partial(index, notes))
    yield "Indexing a second copy, over the first", *seconds, 0.3


def busy(notes: Path, before: Path) -> Iterator[Row]:
    with ExitStack() as loops:
        for _ in range(2 * (os.cpu_count() or 1)):
            loops.callback(loops.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"])).kill)
        seconds = compared(SLOW_ROUNDS, partial(index, notes), partial(index, notes, OMP_NUM_THREADS="1"))
    yield "Indexing beside two busy loops a core, over one thread there", *seconds, 1.3


def sizes(notes: Path, before: Path) -> Iterator[Row]:
    def by_hook(folder: Path) -> None:
        assert "planted.md" in hook(next(numbers), "--memory", folder, prompt=STATE)

    large, small, tiny = (write_notes(Path(str(size)), size) for size in (10_000, 1000, 100))
    for folder in (large, tiny):
        index(folder, storage.home())
    for name, way in (("`hint`", hint), ("A hook", by_hook)):
        seconds = compared(QUICK_ROUNDS, partial(way, large), partial(way, tiny))
        yield f"{name}, 10,000 notes over 100", *seconds, 1.5
    print(f"A hint's peak memory at 10,000 notes: {hint(large)[1]:.0f} MB")
    with Ranker(large) as one, Ranker(small) as other:
        for ranker in (one, other, one, other):
            assert "planted.md" in (ranker.rank(STATE).hint or "")
        seconds = compared(QUICK_ROUNDS, partial(one.rank, STATE), partial(other.rank, STATE))
    yield "A resident query, 10,000 notes over 1,000", *seconds, 2


PARTS = {part.__name__: part for part in (hooks, burst, indexing, busy, sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notes", type=Path)
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--only", action="append", choices=PARTS)
    arguments = parser.parse_args()
    notes, before = arguments.notes.resolve(), arguments.before.resolve()
    for checkout in (ROOT, before):  # as pip does, and as a first run would
        for package in ("ranker", "memory_index"):
            compileall.compile_dir(checkout / package, quiet=1)
    with tempfile.TemporaryDirectory() as work:
        os.environ.update(MEMHINT_MODELS=str(storage.models()), MEMHINT_HOME=work, HOME=work)
        Path(work, "config.toml").write_text(f"judge = 'none'\nmemory = '{EXAMPLES.resolve()}'\n")
        os.chdir(work)
        for name in arguments.only or PARTS:
            for label, one, other, target in PARTS[name](notes, before):
                print(f"{label}: {one / other:.2f} ({one:.3f} s and {other:.3f} s; the aim is {target})", flush=True)
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
