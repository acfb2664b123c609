"""The tables of the index: each note's blocks, passages and postings."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from memory_index.base import Deadline, Run
from memory_index.corpus import Corpus, content_key, pack_note, postings_by_key
from memory_index.database import Database, decoding
from memory_index.note import Block, Entry, Note, Parsed, Passage, Reference, Status, Succession
from memory_index.sources import NoteFile

# Raise this whenever the schema changes, or the blocks, passages or terms that a note gives.
VERSION = 11
_STALE = "stale"
T = TypeVar("T")

_SCHEMA = """
-- An id is a hash of the path and the body, so a reader cannot take another process's newer note for the one that it
-- ranked, and finds the same note again in a rebuilt index.
CREATE TABLE notes (
    id INTEGER PRIMARY KEY, path BLOB UNIQUE, signature TEXT, digest TEXT, context TEXT, title TEXT,
    entries TEXT, successions TEXT, scope TEXT
);
CREATE TABLE bodies (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, body TEXT);
CREATE TABLE terms (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, passages BLOB, postings BLOB)
"""


class Stored(NamedTuple):
    signature: str
    digest: str
    context: str
    title: str
    entries: list[Entry]
    successions: list[Succession]


class Store(Database):
    def __init__(self, path: Path, run: Run) -> None:
        super().__init__(path, _SCHEMA, VERSION, run)

    def stored(self) -> dict[str, Stored]:
        rows = self.sql.execute("SELECT path, signature, digest, context, title, entries, successions FROM notes")
        with decoding():
            return {
                os.fsdecode(path): Stored(
                    signature, digest, context, title, _list(Entry, listed), _list(Succession, others)
                )
                for path, signature, digest, context, title, listed, others in rows
            }

    def put(
        self,
        file: NoteFile,
        digest: str,
        context: str,
        entries: list[Entry],
        parsed: Parsed,
        secrets: str,
        deadline: Deadline,
    ) -> bool:
        """Store a note. If time runs out before all of it can be searched, leave it stale and return False."""
        note = parsed.note
        packed = "SELECT passages, postings FROM terms JOIN notes ON note = id WHERE path = ?"
        earlier = self.sql.execute(packed, (os.fsencode(file.path),)).fetchone() or (b"", b"")
        with decoding():
            known = postings_by_key(*earlier)
        passages, postings, is_whole = pack_note(note, secrets, known, deadline)
        self.delete(file.path)
        scope = [parsed.globs, list(parsed.folders.items())] if parsed.globs or parsed.folders else None
        facts = (json.dumps(one) if one else None for one in (entries, parsed.successions, scope))
        body = json.dumps(note, default=lambda part: list(vars(part).values()))
        note_id = content_key(file.path + body)
        row = (
            note_id,
            os.fsencode(file.path),
            file.signature,
            digest,
            context if is_whole else _STALE,
            note.title,
            *facts,
        )
        self.sql.execute("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.sql.execute("INSERT INTO bodies VALUES (?, ?)", (note_id, body))
        self.sql.execute("INSERT INTO terms VALUES (?, ?, ?)", (note_id, passages, postings))
        return is_whole

    def set_signature(self, file: NoteFile) -> None:
        self.sql.execute("UPDATE notes SET signature = ? WHERE path = ?", (file.signature, os.fsencode(file.path)))

    def mark_stale(self, note_id: int) -> None:
        self.sql.execute("UPDATE notes SET context = ? WHERE id = ?", (_STALE, note_id))

    def delete(self, path: str) -> None:
        self.sql.execute("DELETE FROM notes WHERE path = ?", (os.fsencode(path),))

    def note(self, note_id: int) -> Note | None:
        """Return None if another process has replaced it meanwhile."""
        query = "SELECT body, path FROM notes LEFT JOIN bodies ON note = id WHERE id = ?"
        row = self.sql.execute(query, (note_id,)).fetchone()
        if row is None:
            return None
        with decoding():
            if content_key(os.fsdecode(row[1]) + row[0]) != note_id:
                raise ValueError("this is not the body that was stored")
            return _note_of(row[0])

    def every_note(self) -> dict[str, Note]:
        """Load them by path, also those that have no passage, such as a table of contents."""
        rows = self.sql.execute("SELECT path, body FROM notes LEFT JOIN bodies ON note = id")
        with decoding():
            return {os.fsdecode(path): _note_of(body) for path, body in rows}

    def corpus(self, files: Iterable[NoteFile]) -> Corpus:
        rows = self.sql.execute("SELECT path, id, passages, postings, scope FROM notes LEFT JOIN terms ON note = id")
        with decoding():  # which fails for a note whose terms are lost, as `len` takes no NULL
            packed = {os.fsdecode(row[0]): (row[1], row[2], row[3], row[4]) for row in rows if len(row[2])}
            return Corpus.unpack([(file, *packed[file.path]) for file in files if file.path in packed])


def _note_of(body: str) -> Note:
    fields = json.loads(body)
    note = Note(*fields)
    blocks, passages, whole, _, status, asides, *_ = fields
    return replace(
        note,
        blocks=[Block(*block) for block in blocks],
        passages=[Passage(*passage) for passage in passages],
        whole=whole and Block(*whole),
        status=Status(*status),
        asides=list(map(tuple, asides)),
        references=[Reference(*one) for one in note.references],
    )


def _list(kind: Callable[..., T], stored: str | None) -> list[T]:
    return [kind(*fields) for fields in json.loads(stored)] if stored else []
