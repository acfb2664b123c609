"""The tables of the index: each note's blocks, passages and postings."""

import json
import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from memory_index.base import Deadline, Run
from memory_index.corpus import Corpus, content_key, pack_note, postings_by_key
from memory_index.database import Database, decoding
from memory_index.parse.notes import Block, Note, Passage
from memory_index.parse.toc import Entry
from memory_index.sources import NoteFile

# Raise this whenever the schema changes, or the blocks, passages or terms that a note gives.
VERSION = 8
_STALE = "stale"

_SCHEMA = """
-- An id is a hash of the path and the body, so a reader cannot take another process's newer note for the one that it
-- ranked, and finds the same note again in a rebuilt index.
CREATE TABLE notes (id INTEGER PRIMARY KEY, path BLOB UNIQUE, signature TEXT, digest TEXT, context TEXT, entries TEXT);
CREATE TABLE bodies (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, body TEXT);
CREATE TABLE terms (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, passages BLOB, postings BLOB)
"""


@dataclass(frozen=True)
class Stored:
    signature: str
    digest: str
    context: str
    entries: list[Entry]


class Store(Database):
    def __init__(self, path: Path, run: Run) -> None:
        super().__init__(path, _SCHEMA, VERSION, run)

    def stored(self) -> dict[str, Stored]:
        rows = self.sql.execute("SELECT path, signature, digest, context, entries FROM notes")
        with decoding():
            return {os.fsdecode(row[0]): Stored(row[1], row[2], row[3], _entries(row[4])) for row in rows}

    def put(
        self,
        file: NoteFile,
        digest: str,
        context: str,
        entries: list[Entry],
        note: Note,
        secrets: str,
        deadline: Deadline,
    ) -> bool:
        """Store a note. If time runs out before all of it can be searched, leave it stale and return False."""
        packed = "SELECT passages, postings FROM terms JOIN notes ON note = id WHERE path = ?"
        earlier = self.sql.execute(packed, (os.fsencode(file.path),)).fetchone() or (b"", b"")
        with decoding():
            known = postings_by_key(*earlier)
        passages, postings, is_whole = pack_note(note, secrets, known, deadline)
        self.delete(file.path)
        listed = json.dumps([astuple(entry) for entry in entries]) if entries else None
        lists = [[list(vars(item).values()) for item in items] for items in (note.blocks, note.passages)]
        whole = note.whole and list(vars(note.whole).values())
        body = json.dumps([*lists, whole, note.about, note.retired, note.asides, note.occasions])
        note_id = content_key(file.path + body)
        row = (note_id, os.fsencode(file.path), file.signature, digest, context if is_whole else _STALE, listed)
        self.sql.execute("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?)", row)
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
            blocks, passages, whole, about, retired, asides, occasions = json.loads(row[0])
            parts = [Block(*block) for block in blocks], [Passage(*passage) for passage in passages]
            return Note(*parts, whole and Block(*whole), about, retired, list(map(tuple, asides)), occasions)

    def corpus(self, files: Iterable[NoteFile]) -> Corpus:
        rows = self.sql.execute("SELECT path, id, passages, postings FROM notes LEFT JOIN terms ON note = id")
        with decoding():  # which fails for a note whose terms are lost, as `len` takes no NULL
            packed = {os.fsdecode(row[0]): (row[1], row[2], row[3]) for row in rows if len(row[2])}
            return Corpus.unpack([(file, *packed[file.path]) for file in files if file.path in packed])


def _entries(stored: str | None) -> list[Entry]:
    return [Entry(*entry) for entry in json.loads(stored)] if stored else []
