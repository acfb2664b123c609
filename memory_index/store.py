"""The index file. It is only a cache: any other version of it, or any damage, and it is rebuilt."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from memory_index.corpus import Corpus, pack_note
from memory_index.parse.notes import Block, Note, Passage
from memory_index.parse.toc import Entry
from memory_index.sources import NoteFile

# Raise this whenever the schema changes, or the blocks, passages, terms or vectors that a note gives.
VERSION = 2

_SCHEMA = f"""
BEGIN IMMEDIATE;
-- Ids are never reused, so a reader cannot take another process's newer note for the one that it ranked.
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, signature TEXT, digest TEXT,
                    context TEXT, entries TEXT);
CREATE TABLE bodies (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, body TEXT);
CREATE TABLE terms (note INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE, passages BLOB, postings BLOB);
-- Keyed by a passage's text, so an edit or a rename keeps the vectors of everything that it left alone.
CREATE TABLE vectors (passage INTEGER, embedder TEXT, vector BLOB, UNIQUE (passage, embedder));
PRAGMA user_version = {VERSION};
COMMIT;
"""


class DamagedIndexError(Exception):
    pass


@dataclass(frozen=True)
class Stored:
    id: int
    signature: str
    digest: str
    context: str
    entries: list[Entry]


class Store:
    def __init__(self, path: Path | None, busy_seconds: float) -> None:
        """Open the file, or an index in memory for None. The caller holds the index's lock if the file is new."""
        is_new = path is None or not path.exists()
        if path and is_new:
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path or ":memory:", busy_seconds, isolation_level=None, check_same_thread=False)
        try:
            if is_new:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
            elif self._db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
                raise DamagedIndexError
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def stored(self) -> dict[str, Stored]:
        rows = self._db.execute("SELECT path, id, signature, digest, context, entries FROM notes")
        with decoding():
            return {os.fsdecode(row[0]): Stored(row[1], row[2], row[3], row[4], _entries(row[5])) for row in rows}

    def put(self, file: NoteFile, digest: str, context: str, entries: list[Entry], note: Note) -> None:
        self.delete(file.path)
        listed = json.dumps([astuple(entry) for entry in entries]) if entries else None
        note_id = self._db.execute(
            "INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?)",
            (os.fsencode(file.path), file.signature, digest, context, listed),
        ).lastrowid
        body = [[list(vars(item).values()) for item in items] for items in (note.blocks, note.passages)]
        self._db.execute("INSERT INTO bodies VALUES (?, ?)", (note_id, json.dumps(body)))
        self._db.execute("INSERT INTO terms VALUES (?, ?, ?)", (note_id, *pack_note(note)))

    def set_signature(self, file: NoteFile) -> None:
        self._db.execute("UPDATE notes SET signature = ? WHERE path = ?", (file.signature, os.fsencode(file.path)))

    def mark_stale(self, note_id: int) -> None:
        self._db.execute("UPDATE notes SET context = 'stale' WHERE id = ?", (note_id,))

    def delete(self, path: str) -> None:
        self._db.execute("DELETE FROM notes WHERE path = ?", (os.fsencode(path),))

    def note(self, note_id: int) -> Note | None:
        """None if another process has replaced it meanwhile."""
        row = self._db.execute("SELECT body FROM bodies WHERE note = ?", (note_id,)).fetchone()
        if row is None:
            return None
        with decoding():
            blocks, passages = json.loads(row[0])
            return Note([Block(*block) for block in blocks], [Passage(*passage) for passage in passages])

    def corpus(self, files: Iterable[NoteFile]) -> Corpus:
        rows = self._db.execute("SELECT path, id, passages, postings FROM notes JOIN terms ON note = id")
        with decoding():
            packed = {os.fsdecode(row[0]): (row[1], row[2], row[3]) for row in rows if row[2]}
            return Corpus.unpack([(file, *packed[file.path]) for file in files if file.path in packed])

    def embedded(self, embedder: str | None = None) -> set[int]:
        """The passages that have vectors from this embedder, or from any."""
        rows = self._db.execute("SELECT passage FROM vectors WHERE embedder = coalesce(?, embedder)", (embedder,))
        return {key for (key,) in rows}

    def vectors(self, embedder: str) -> dict[int, bytes]:
        return dict(self._db.execute("SELECT passage, vector FROM vectors WHERE embedder = ?", (embedder,)))

    def put_vectors(self, embedder: str, rows: dict[int, bytes]) -> None:
        with self.transaction():
            for key, vector in rows.items():
                self._db.execute("REPLACE INTO vectors VALUES (?, ?, ?)", (key, embedder, vector))

    def delete_vectors(self, keys: Iterable[int]) -> None:
        rows = [(key,) for key in keys]
        with self.transaction():
            self._db.executemany("DELETE FROM vectors WHERE passage = ?", rows)


def _entries(stored: str | None) -> list[Entry]:
    return [Entry(*entry) for entry in json.loads(stored)] if stored else []


@contextmanager
def decoding() -> Iterator[None]:
    """SQLite checks its own pages, but not the bytes that we keep in them."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        raise DamagedIndexError from error
