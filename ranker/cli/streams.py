"""Input, results and messages, on the three standard streams. Nothing from a note reaches a terminal raw."""

import io
import json
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from memory_index.base import Closing
from memory_index.base.text import UNPRINTABLE, expand_home, printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LEFT_RAW = re.compile(f"(?!\n){UNPRINTABLE.pattern}")  # by JSON: C1 controls and direction overrides
_TO_PASTE = re.compile(r'(?<=:) (?=memhint \w|"\w+": )')
USUAL_WIDTH = 80
_NARROWEST = 20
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


def print_result(value: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(text)


def terminal_width() -> int | None:
    """Return None for a pipe, whose reader wants each line whole."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def wrapped(text: str, width: int | None, most_lines: int | None = None) -> list[str]:
    """Break text at spaces. Only the limit on its lines splits a word, so a path can still be copied."""
    if width is None:
        return [printable(text)]
    from rich.cells import cell_len, set_cell_size

    width = max(width, _NARROWEST)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False) or [""]
    if most_lines is None:
        return lines
    kept = [*lines[: most_lines - 1], " ".join(lines[most_lines - 1 :])][: len(lines)]
    return [line if cell_len(line) <= width else set_cell_size(line, width - 1).rstrip() + "…" for line in kept]


def print_text(text: str, width: int | None) -> None:
    for line in text.split("\n"):
        print(*wrapped(line, width), sep="\n")


def print_indented(lines: Iterable[str], indent: int) -> None:
    """Fit the lines to the terminal, with the rest of a wrapped one further in."""
    width = terminal_width()
    for line in lines:
        for at, part in enumerate(wrapped(line, width and width - indent - 2)):
            print(" " * (indent + 2 * bool(at)) + part)


def tell(text: str) -> None:
    """Print prose to fit the terminal. What it ends with for pasting gets a line of its own, and is never broken."""
    width, (prose, *pasted) = terminal_width(), _TO_PASTE.split(text, 1)
    if width is None or len(text) <= width:
        print(printable(text))
    else:
        print(*wrapped(prose, width), *(f"  {printable(one)}" for one in pasted), sep="\n")


def table(
    rows: Sequence[Sequence[str]], numbers_from: int = 99, width: int | None = None, is_cut: bool = False
) -> list[str]:
    """Align the columns, those from `numbers_from` on to the right. The last is wrapped or cut to any `width`."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        return []
    grid = Table.grid(padding=(0, 2, 0, 0))
    for at in range(len(rows[0])):
        grid.add_column(justify="right" if at >= numbers_from else "left", no_wrap=at < len(rows[0]) - 1)
    for *cells, last in rows:
        end = Text(printable(last), no_wrap=is_cut, overflow="ellipsis" if is_cut else "fold")
        grid.add_row(*(Text(printable(cell)) for cell in cells), end)
    text = io.StringIO()
    console = Console(file=text, width=width or sys.maxsize, height=1, color_system=None, legacy_windows=False)
    console.print(grid)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def print_table(rows: Sequence[Sequence[str]], numbers_from: int = 99, width: int | None = None) -> None:
    for line in table(rows, numbers_from, width):
        print(line)


def short_path(path: str, room: int | None = None) -> str:
    """Spell a path from here, or else from the user's home. Short of room, its end tells most."""
    for start, folder in (("", Path.cwd()), ("~/", expand_home("~"))):
        if folder in Path(path).parents:
            path = f"{start}{Path(path).relative_to(folder)}"
            break
    if room is None or len(path) <= (room := max(room, _NARROWEST)):
        return path
    return f"…{path[1 - room :]}"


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
