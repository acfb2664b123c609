"""Input, results and messages, on the three standard streams. Nothing from a note reaches a terminal raw."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from memory_index.base import Closing, Deadline, UsageError
from memory_index.base.text import UNPRINTABLE, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LEFT_RAW = re.compile(f"(?!\n){UNPRINTABLE.pattern}")  # by JSON: C1 controls and direction overrides
_QUIET_SECONDS = 0.5
_PLAIN_INTERVAL_SECONDS = 10
MAX_INPUT_BYTES = 64 * 2**20


def say(message: str) -> None:
    print("memhint:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"warning: {printable(warning)}")


def print_json(value: object) -> None:
    pieces = json.JSONEncoder(indent=2, ensure_ascii=False, allow_nan=False).iterencode(value)
    while text := "".join(islice(pieces, 10_000)):
        sys.stdout.write(_LEFT_RAW.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
    print()


def print_table(rows: Sequence[Sequence[str]], numbers_from: int = 99) -> None:
    """Print aligned columns that are never wrapped or cut. Those from `numbers_from` on align right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = ((cell.rjust if at >= numbers_from else cell.ljust)(widths[at]) for at, cell in enumerate(row))
        print("  ".join(padded).rstrip())


class ProgressDisplay(Closing):
    """A bar on a terminal, an occasional line elsewhere, and nothing for a step that is over at once."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._next_line = 0.0
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self._began.setdefault(label, now) < _QUIET_SECONDS:
            return
        if sys.stderr.isatty():
            self._draw(printable(label), done, total)
        elif now >= self._next_line:
            self._next_line = now + _PLAIN_INTERVAL_SECONDS
            say(f"{label}: {100 * done // max(total, 1)}%")

    def _draw(self, label: str, done: int, total: int) -> None:
        from rich import progress
        from rich.console import Console

        if self._bars is None:
            columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
            title = progress.TextColumn("{task.description}", markup=False)
            self._bars = progress.Progress(title, *columns, console=Console(stderr=True), transient=True)
            self._bars.start()
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label)
        self._bars.update(self._tasks[label], completed=done, total=total, visible=done < total)


def read_stdin(deadline: Deadline, is_whole: Callable[[bytes], bool] | None = None) -> bytes:
    """Read up to the end of input, or until a JSON object is whole, or what has arrived by the deadline."""
    chunks: list[bytes] = []

    def read() -> None:
        # Unbuffered, because a thread that is blocked inside sys.stdin would abort the interpreter's exit.
        with suppress(OSError):
            size = 0
            while size <= MAX_INPUT_BYTES and (chunk := os.read(0, 2**20)):
                chunks.append(chunk)
                size += len(chunk)
                if is_whole and b"}" in chunk[-16:] and is_whole(b"".join(chunks)):
                    return

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(max(deadline.remaining, 0.1) if deadline.is_set else None)
    if sum(map(len, chunks)) > MAX_INPUT_BYTES:
        raise UsageError(f"The input is over {MAX_INPUT_BYTES >> 20} MB. Give a message or a summary, not a whole log.")
    return b"".join(chunks)
