"""A transcript file as a stream of steps, along the branch that the session ended on and in bounded memory."""

import json
import math
import sqlite3
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError, Run
from ranker.transcripts.events import Event, Step, Subagent

MAX_LINE_BYTES = 32 * 2**20
ODD_ENTRY = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
_HEADER_ENTRIES = 50
_BLOCK_BYTES = 2**16
_TAIL_BYTES = 8 * 2**20
_TAIL_STRETCH = 8  # times its size, to which long lines may stretch a tail

RawEntry = dict[str, Any]


class NoTranscriptError(MemhintError):
    pass


@dataclass(frozen=True)
class Link:
    """An entry's place in the session's tree."""

    id: str
    parent: str | None  # empty where it names none, and None for a root
    step: str  # the id of its step
    session: str = ""
    is_header: bool = False  # of the whole file, outside the tree
    is_aside: bool = False  # it belongs to a subagent
    follows_parent: bool = False  # it is live whenever its parent is, as a parallel call is
    cwd: str = ""  # where it tells one


@dataclass(frozen=True)
class Format:
    """How one host writes its transcripts. Each function may raise on an entry of an unknown shape."""

    title: str
    types: tuple[str, ...]  # of its entries
    events: Callable[[RawEntry], Iterable[Event]]
    link: Callable[[RawEntry], Link]
    # The file that a transcript goes on from, and how many of its bytes count, by the transcript's first entry.
    base: Callable[[Path, RawEntry], tuple[Path, int] | None] = lambda path, header: None
    # Whose transcript it is, by its first entries, unless it is a session's own.
    subagent: Callable[[Path, Iterator[RawEntry]], Subagent | None] = lambda path, entries: None

    def events_of(self, entry: RawEntry) -> list[Event]:
        events: list[Event] = []
        with suppress(*ODD_ENTRY):
            events.extend(self.events(entry))
        return events


def first_cwd(path: Path, form: Format) -> str | None:
    """Find the folder in which a session or a subagent began, unless that is a helper of the host's own."""
    with suppress(MemhintError):
        for link in map(form.link, islice(_entries(path, Run()), _HEADER_ENTRIES)):
            if link.cwd:
                return None if link.is_aside and not subagent_of(path, form) else link.cwd
    return None


def subagent_of(path: Path, form: Format) -> Subagent | None:
    with suppress(MemhintError, StopIteration, *ODD_ENTRY):
        return form.subagent(path, islice(_entries(path, Run()), _HEADER_ENTRIES))
    return None


def read_steps(path: Path, formats: Sequence[Format], run: Run, last_bytes: int | None = None) -> Iterator[Step]:
    """Yield the live steps of the whole file, or of its end. Entries of unknown types or shapes have no events."""
    if not path.is_file():
        raise NoTranscriptError(f"{path} is not a file.")
    size = path.stat().st_size
    start, room = _tail(path, size, last_bytes)
    types = {name for one in formats for name in one.types}
    known = list(islice((one for one in _entries(path, Run(), start) if one["type"] in types), _HEADER_ENTRIES))
    if size and not known:
        hosts = " or ".join(one.title for one in formats).replace(" or ", ", ", max(len(formats) - 2, 0))
        raise NoTranscriptError(f"{path} is not a {hosts} transcript, which has one JSON entry on each line, in UTF-8.")
    form = max(formats, key=lambda one: sum(len(one.events_of(entry)) for entry in known))

    at, cwd, session, subagent = path.stat().st_mtime, "", "", subagent_of(path, form)
    pieces = [*_bases(path, form, room), (path, start, math.inf)]

    def entries(run: Run) -> Iterator[RawEntry]:
        return (entry for file, first, end in pieces for entry in _entries(file, run, first, end))

    for entry, is_live in zip(entries(run), _live(entries(Run()), form, bool(subagent)), strict=False):
        if is_live:
            link = form.link(entry)
            at = time_of(entry) or at
            cwd, session = link.cwd or cwd, link.session or session
            yield Step(form.events_of(entry), cwd, link.step, at, subagent.session if subagent else session, subagent)


def last_steps(transcript: Path | None, form: Format) -> Iterator[Step]:
    with suppress(MemhintError, OSError):  # there may be no transcript yet
        yield from read_steps(transcript, [form], Run(), _TAIL_BYTES) if transcript else ()


def _bases(path: Path, form: Format, room: int | None) -> list[tuple[Path, int, float]]:
    """List the stretches of other files that come before this one, oldest first, as far as there is room."""
    pieces: list[tuple[Path, int, float]] = []
    with suppress(MemhintError, OSError, *ODD_ENTRY):
        while (room is None or room > 0) and (base := form.base(path, next(_entries(path, Run()), {}))):
            path, end = base
            if any(path == file for file, _, _ in pieces):
                break
            start, room = _tail(path, end, room)
            pieces.insert(0, (path, start, end))
    return pieces


def _tail(path: Path, end: int, room: int | None) -> tuple[int, int | None]:
    """Find where a tail begins, and how much room it leaves. The inside of a long line, an image say, takes none."""
    if room is None:
        return 0, None
    start, used = min(end, path.stat().st_size), 0
    with suppress(OSError), path.open("rb") as file:  # reading it reports the error
        while start and used < room and (end - start < room * _TAIL_STRETCH or used < room / _TAIL_STRETCH):
            size = min(start, _BLOCK_BYTES)
            start -= size
            file.seek(start)
            used += size * (b"\n" in file.read(size))
    return start, 0 if start else room - used


def _live(entries: Iterable[RawEntry], form: Format, is_aside: bool) -> bytearray:
    """Mark each entry that lies on the way from the first to the last."""
    parents, live, follows = array("i"), bytearray(), bytearray()
    last, last_id = -1, None
    # An unnamed database spills to disk, where a dict of millions of ids would fill the memory.
    with closing(sqlite3.connect("")) as ids:
        ids.execute("CREATE TABLE ids (hash INTEGER PRIMARY KEY, number INTEGER)")
        for number, entry in enumerate(entries):
            link = form.link(entry)
            counts = not link.is_header and (is_aside or not link.is_aside)
            if counts and link.id:  # an entry that is written twice counts once
                counts = ids.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (hash(link.id), number)).rowcount > 0
            found = None
            if counts and link.parent and link.parent != last_id:
                found = ids.execute("SELECT number FROM ids WHERE hash = ?", (hash(link.parent),)).fetchone()
            # Old formats have no links, and an excerpt has gaps: then the entry before is the parent.
            parents.append(-1 if link.parent is None else found[0] if found and found[0] < number else last)
            live.append(link.is_header)
            follows.append(counts and link.follows_parent)
            if counts and (link.id or form.events_of(entry)):
                last, last_id = number, link.id
    while last >= 0:
        live[last], last = True, parents[last]
    for number, parent in enumerate(parents):
        live[number] |= follows[number] and parent >= 0 and live[parent]
    return live


def time_of(entry: RawEntry) -> float | None:
    with suppress(*ODD_ENTRY):
        return datetime.fromisoformat(entry["timestamp"]).timestamp()
    return None


def entry_of(line: bytes) -> RawEntry | None:
    """Parse a line. Return an empty entry for JSON that is no entry, and None for what is not JSON."""
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("type"), str) else {}


def _entries(path: Path, run: Run, start: int = 0, end: float = math.inf) -> Iterator[RawEntry]:
    has_told = False
    for number, (line, offset) in enumerate(lines_from(path, start), 1):
        if offset > end:
            return
        if entry := entry_of(line):
            yield entry
        elif entry is None and len(line) == MAX_LINE_BYTES:
            run.notify(f"{path}, line {number}: skipped, as it is over {MAX_LINE_BYTES >> 20} MB.")
        # The last line may still be being written.
        elif entry is None and line.strip() and line.endswith(b"\n") and not has_told:
            run.notify(f"{path}, line {number}: skipped, as it is not JSON in UTF-8.")
            has_told = True


def lines_from(path: Path, start: int) -> Iterator[tuple[bytes, int]]:
    """Yield each line, or the opening of one that is too long, with the offset up to which the file is final."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            while line := file.readline(MAX_LINE_BYTES):
                rest = line
                while rest and not rest.endswith(b"\n"):
                    rest = file.readline(2**20)
                start = file.tell() if rest else start
                yield line, start
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
