"""Which notes a project's past sessions read, and when. Each transcript is read on from where the last run stopped."""

import json
import os
import re
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from memory_index.base import Code, Deadline, MemhintError, Run
from memory_index.base.text import real_path
from memory_index.database import Database, decoding
from memory_index.parse.hint_text import pointed_at
from ranker.hosts import HOSTS
from ranker.hosts.discovery import began_in
from ranker.state.past import PastRead
from ranker.transcripts.branches import Format, entry_of, lines_from, time_of
from ranker.transcripts.events import Call, Injected, Output
from ranker.transcripts.reads import has_failed, notes_read

VERSION = 2
_SCHEMA = """
CREATE TABLE transcripts (path BLOB PRIMARY KEY, signature TEXT, bookmark TEXT);
CREATE TABLE reads (
    transcript BLOB REFERENCES transcripts ON DELETE CASCADE, at REAL, session TEXT, note BLOB, was_hinted INTEGER,
    UNIQUE (transcript, at, note)
)
"""
# Only a line with one of these can hold a read of a note, its failure or a hint, so no other is parsed.
_WORTH_PARSING = re.compile(rb'\.[mM](?:[dD]|arkdown)|read_memory|/\*|rror": ?true')
_COMMIT_SECONDS = 0.3


@dataclass
class _Bookmark:
    """What reading on from the middle of a transcript needs to know of its beginning."""

    inode: int
    offset: int = 0
    cwd: str = ""
    session: str = ""
    hinted: list[str] = field(default_factory=list)


def past_reads(project: Path, cache: Path, run: Run) -> tuple[PastRead, ...]:
    """List them, oldest first. Short of time, the newest transcripts are read first."""
    transcripts = _transcripts(project)
    if not transcripts and not cache.exists():
        return ()
    with closing(Database(cache, _SCHEMA, VERSION, run)) as store:
        return store.guarded(lambda: _Log(store, project).update(transcripts, run))


def _transcripts(project: Path) -> dict[bytes, tuple[Format, os.stat_result]]:
    found = {}
    for host in HOSTS.values():
        for folder in host.session_folders(project):
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.endswith(".jsonl") and entry.is_file():
                        found[os.fsencode(entry.path)] = host.transcript, entry.stat()
    return found


def _signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


@dataclass
class _Log:
    store: Database
    project: Path

    def update(self, transcripts: dict[bytes, tuple[Format, os.stat_result]], run: Run) -> tuple[PastRead, ...]:
        sql = self.store.sql
        known = dict(sql.execute("SELECT path, signature FROM transcripts"))
        if gone := known.keys() - transcripts.keys():
            with self.store.transaction():
                sql.executemany("DELETE FROM transcripts WHERE path = ?", [(path,) for path in gone])
        stale = [path for path, (_, status) in transcripts.items() if known.get(path) != _signature(status)]
        stale.sort(key=lambda path: transcripts[path][1].st_mtime)
        total = len(stale)
        while stale and not run.deadline.passed:
            # Short transactions, so that a hook never waits long for `memhint index`.
            turn = replace(run.deadline, ends_at=min(run.deadline.ends_at, run.deadline.clock() + _COMMIT_SECONDS))
            with self.store.transaction():
                while stale and not turn.passed:
                    if self._read_on(stale[-1], *transcripts[stale[-1]], turn):
                        stale.pop()
            run.progress("Reading past sessions", total - len(stale), total)
        if stale:
            message = (
                f"{len(stale)} past sessions are not read yet. The next run goes on, and `memhint index` finishes."
            )
            run.notify(message, Code.PAST_PENDING)
        # A fork repeats its parent's entries.
        rows = sql.execute("SELECT at, min(session), note, max(was_hinted) FROM reads GROUP BY at, note ORDER BY at")
        with decoding():
            return tuple(PastRead(float(at), name, os.fsdecode(note), bool(hinted)) for at, name, note, hinted in rows)

    def _read_on(self, path: bytes, form: Format, status: os.stat_result, deadline: Deadline) -> bool:
        """Log a transcript's new reads. Return False if the deadline came before its end."""
        sql, file = self.store.sql, Path(os.fsdecode(path))
        row = sql.execute("SELECT bookmark FROM transcripts WHERE path = ?", (path,)).fetchone()
        with decoding():
            mark = _Bookmark(**json.loads(row[0])) if row else None
        if not mark or mark.inode != status.st_ino or mark.offset > status.st_size:  # it was written anew
            sql.execute("DELETE FROM transcripts WHERE path = ?", (path,))
            mark = _Bookmark(status.st_ino, session=file.stem)
        reads: list[PastRead] = []
        is_done = True
        if mark.offset or began_in(file, self.project):
            with suppress(MemhintError):  # an unreadable transcript has no reads
                is_done = _scan(file, form, mark, reads, deadline)
        kept = (path, _signature(status) if is_done else "", json.dumps(asdict(mark)))
        update = "ON CONFLICT (path) DO UPDATE SET signature = excluded.signature, bookmark = excluded.bookmark"
        sql.execute(f"INSERT INTO transcripts VALUES (?, ?, ?) {update}", kept)
        rows = [(path, read.at, ascii(read.session)[1:-1], os.fsencode(read.note), read.was_hinted) for read in reads]
        sql.executemany("INSERT OR IGNORE INTO reads VALUES (?, ?, ?, ?, ?)", rows)
        return is_done


def _scan(path: Path, form: Format, mark: _Bookmark, reads: list[PastRead], deadline: Deadline) -> bool:
    """Add the reads after the bookmark, and move that. A read on a rewound branch counts: the agent did want it."""
    open_calls: dict[str, tuple[Call, list[PastRead]]] = {}
    for line, end in lines_from(path, mark.offset):
        if (not mark.cwd or _WORTH_PARSING.search(line)) and (entry := entry_of(line)):
            mark.cwd, mark.session = str(entry.get("cwd") or mark.cwd), form.link(entry).session or mark.session
            for event in form.events_of(entry):
                if isinstance(event, Injected):
                    mark.hinted += pointed_at(event.text)
                elif isinstance(event, Call) and (notes := list(map(real_path, notes_read(event, mark.cwd)))):
                    at = time_of(entry) or path.stat().st_mtime
                    own = [PastRead(at, mark.session, note, note in mark.hinted) for note in notes]
                    open_calls[event.id] = event, own
                    reads += own
                elif (
                    isinstance(event, Output)
                    and (opened := open_calls.get(event.call_id))
                    and has_failed(opened[0], event)
                ):
                    reads[:] = [read for read in reads if read not in opened[1]]
        mark.offset = end
        if deadline.passed:
            return False
    return True
