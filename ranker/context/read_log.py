"""Which notes a project's past sessions read, and when. Each transcript is read on from where the last run stopped."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from memory_index.base import Code, Deadline, MemhintError, Run
from memory_index.base.text import counted, real_path
from memory_index.database import Database, decoding
from memory_index.parse.hint_text import pointed_at
from ranker.hosts.discovery import DATABASE, began_in, session_folders, stored_sessions
from ranker.state.past import PastRead
from ranker.transcripts.branches import Format, entry_of, lines_from, subagent_of, time_of
from ranker.transcripts.events import Call, Injected, Output, Step
from ranker.transcripts.reads import has_failed, notes_read

VERSION = 4  # which also goes up when more counts as a read, so that the transcripts are read again
_SCHEMA = """
CREATE TABLE transcripts (path BLOB PRIMARY KEY, signature TEXT, bookmark TEXT);
CREATE TABLE reads (
    transcript BLOB REFERENCES transcripts ON DELETE CASCADE, at REAL, session TEXT, note BLOB, was_hinted INTEGER,
    subagent TEXT, UNIQUE (transcript, at, note)
)
"""
# Only a line with one of these holds a read of a note, its failure, a hint or a new folder, so no other is parsed.
_WORTH_PARSING = re.compile(rb'\.[mM](?:[dD]|arkdown)|read_memory|[/\\]\*|rror": ?true|No such file|"turn_context"')
_COMMIT_SECONDS = 0.3


@dataclass
class _Bookmark:
    """What reading on from the middle of a transcript needs to know of its beginning."""

    inode: int
    offset: int = 0  # in bytes; for a session in a database, a time in milliseconds
    cwd: str = ""
    session: str = ""
    subagent: str = ""
    hinted: list[str] = field(default_factory=list)


def past_reads(project: Path, cache: Path, run: Run) -> tuple[PastRead, ...]:
    """List them, oldest first. Short of time, the newest transcripts are read first."""
    transcripts = _transcripts(project)
    if not transcripts and not cache.exists():
        return ()
    with closing(Database(cache, _SCHEMA, VERSION, run)) as store:
        return store.guarded(lambda: _Log(store, project).update(transcripts, run))


def logged_agents(cache: Path, run: Run) -> set[tuple[str, str]]:
    """List each session, and each of its subagents, whose transcript the log has read."""
    if not cache.exists():
        return set()
    with closing(Database(cache, _SCHEMA, VERSION, run)) as store:
        return store.guarded(lambda: _agents(store))


def _agents(store: Database) -> set[tuple[str, str]]:
    with decoding():
        bookmarks = [_Bookmark(**json.loads(text)) for (text,) in store.sql.execute("SELECT bookmark FROM transcripts")]
    return {(bookmark.session, bookmark.subagent) for bookmark in bookmarks if bookmark.offset}


@dataclass(frozen=True)
class _Transcript:
    signature: str
    form: Format | None = None  # a session in a database has none
    modified: float = math.inf  # unknown for such a session, which then comes first
    inode: int = 0
    size: float = math.inf


def _transcripts(project: Path) -> dict[bytes, _Transcript]:
    found = {os.fsencode(path): _Transcript(signature) for path, signature in stored_sessions(project).items()}
    for folder, form in session_folders(project):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".jsonl") and entry.is_file():
                    status = entry.stat()
                    size, at = status.st_size, status.st_mtime_ns
                    found[os.fsencode(entry.path)] = _Transcript(f"{size} {at}", form, at, status.st_ino, size)
    return found


@dataclass
class _Log:
    store: Database
    project: Path

    def update(self, transcripts: dict[bytes, _Transcript], run: Run) -> tuple[PastRead, ...]:
        sql = self.store.sql
        known = dict(sql.execute("SELECT path, signature FROM transcripts"))
        if gone := known.keys() - transcripts.keys():
            with self.store.transaction():
                sql.executemany("DELETE FROM transcripts WHERE path = ?", [(path,) for path in gone])
        stale = [path for path, one in transcripts.items() if known.get(path) != one.signature]
        stale.sort(key=lambda path: transcripts[path].modified)
        total = len(stale)
        while stale and not run.deadline.passed:
            # Short transactions, so that a hook never waits long for `memhint index`.
            turn = replace(run.deadline, ends_at=min(run.deadline.ends_at, run.deadline.clock() + _COMMIT_SECONDS))
            with self.store.transaction():
                while stale and not turn.passed:
                    if self._read_on(stale[-1], transcripts[stale[-1]], turn):
                        stale.pop()
            run.progress("Reading past sessions", total - len(stale), total)
        if stale:
            unread = f"{counted(len(stale), 'past session')} not read yet"
            run.notify(f"{unread}. The next run goes on, and `memhint index` finishes.", Code.PAST_PENDING)
        # A fork repeats its parent's entries.
        columns = "at, min(session), note, max(was_hinted), subagent"
        rows = sql.execute(f"SELECT {columns} FROM reads GROUP BY at, note, subagent ORDER BY at")
        with decoding():
            return tuple(
                PastRead(float(at), session, os.fsdecode(note), bool(hinted), subagent)
                for at, session, note, hinted, subagent in rows
            )

    def _read_on(self, path: bytes, transcript: _Transcript, deadline: Deadline) -> bool:
        """Log a transcript's new reads. Return False if the deadline came before its end."""
        sql, file = self.store.sql, Path(os.fsdecode(path))
        row = sql.execute("SELECT bookmark FROM transcripts WHERE path = ?", (path,)).fetchone()
        with decoding():
            bookmark = _Bookmark(**json.loads(row[0])) if row else None
        # A transcript that was written anew is read from its start.
        if not bookmark or bookmark.inode != transcript.inode or bookmark.offset > transcript.size:
            sql.execute("DELETE FROM transcripts WHERE path = ?", (path,))
            bookmark = _Bookmark(transcript.inode, session=file.stem)
        reads: list[PastRead] = []
        is_done = True
        if not (form := transcript.form) or bookmark.offset or began_in(file, form, self.project):
            steps = _steps_in_file(file, form, bookmark) if form else _steps_in_database(file, bookmark)
            with suppress(MemhintError):  # an unreadable transcript has no reads
                is_done = _scan(steps, bookmark.hinted, reads, deadline)
        kept = (path, transcript.signature if is_done else "", json.dumps(asdict(bookmark)))
        update = "ON CONFLICT (path) DO UPDATE SET signature = excluded.signature, bookmark = excluded.bookmark"
        sql.execute(f"INSERT INTO transcripts VALUES (?, ?, ?) {update}", kept)
        subagent = ascii(bookmark.subagent)[1:-1]
        rows = [
            (path, read.at, ascii(read.session)[1:-1], os.fsencode(read.note), read.was_hinted, subagent)
            for read in reads
        ]
        sql.executemany("INSERT OR IGNORE INTO reads VALUES (?, ?, ?, ?, ?, ?)", rows)
        return is_done


def _steps_in_file(path: Path, form: Format, bookmark: _Bookmark) -> Iterator[Step | None]:
    """Yield something for each line after the bookmark, and move that."""
    if not bookmark.offset and (subagent := subagent_of(path, form)):
        bookmark.session, bookmark.subagent = subagent.session, subagent.id
    for line, end in lines_from(path, bookmark.offset):
        step = None
        if (not bookmark.cwd or _WORTH_PARSING.search(line)) and (entry := entry_of(line)):
            link = form.link(entry)
            bookmark.cwd = link.cwd or bookmark.cwd
            bookmark.session = link.session if link.session and not bookmark.subagent else bookmark.session
            step = Step(
                form.events_of(entry), bookmark.cwd, "", time_of(entry) or path.stat().st_mtime, bookmark.session
            )
        bookmark.offset = end
        yield step


def _steps_in_database(path: Path, bookmark: _Bookmark) -> Iterator[Step]:
    """Likewise. The last message is read again the next time, as it may not be finished."""
    for step in DATABASE.steps(path, bookmark.offset / 1000):
        bookmark.offset, bookmark.session = round(step.at * 1000), step.session
        bookmark.subagent = step.subagent.id if step.subagent else ""
        yield step


def _scan(steps: Iterable[Step | None], hinted: list[str], reads: list[PastRead], deadline: Deadline) -> bool:
    """Add the reads and the hinted notes. A read on a rewound branch counts: the agent did want it."""
    open_calls: dict[str, tuple[Call, list[PastRead]]] = {}
    for step in steps:
        for event in step.events if step else ():
            if isinstance(event, Injected):
                hinted += pointed_at(event.text)
            elif step and isinstance(event, Call) and (notes := list(map(real_path, notes_read(event, step.cwd)))):
                own = [PastRead(step.at, step.session, note, note in hinted) for note in notes]
                open_calls[event.id] = event, own
                reads += own
            elif (
                isinstance(event, Output) and (opened := open_calls.get(event.call_id)) and has_failed(opened[0], event)
            ):
                reads[:] = [read for read in reads if read not in opened[1]]
        if deadline.passed:
            return False
    return True
