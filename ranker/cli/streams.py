"""Input, results and messages, on the three standard streams. Nothing from a note reaches a terminal raw."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from memory_index.base import Closing
from memory_index.base.text import UNPRINTABLE, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LEFT_RAW = re.compile(f"(?!\n){UNPRINTABLE.pattern}")  # by JSON: C1 controls and direction overrides
_QUIET_SECONDS = 0.5
_PLAIN_INTERVAL_SECONDS = 10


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
