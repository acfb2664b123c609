"""Model outputs that are slow to compute again. A cache that cannot be used is simply empty."""

import hashlib
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

_VERSION = 1
_MAX_ENTRIES = 200_000


class ScoreCache:
    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}-v{_VERSION}.sqlite"

    def get(self, *key: object) -> Any:
        rows = self._execute("SELECT value FROM scores WHERE key = ?", _digest(key))
        with suppress(ValueError, IndexError):
            return json.loads(rows[0][0])
        return None

    def put(self, value: object, *key: object) -> None:
        self._execute("REPLACE INTO scores VALUES (?, ?)", _digest(key), json.dumps(value))
        self._execute("DELETE FROM scores WHERE rowid <= (SELECT max(rowid) FROM scores) - ?", _MAX_ENTRIES)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with suppress(OSError, sqlite3.OperationalError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with closing(sqlite3.connect(self._path, timeout=0.2, isolation_level=None)) as db:
                    db.execute("PRAGMA synchronous = OFF")
                    db.execute("CREATE TABLE IF NOT EXISTS scores (key BLOB UNIQUE, value TEXT)")
                    return db.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                if type(error) is sqlite3.DatabaseError:  # damage, where the subclasses mean busy or read-only
                    self._path.unlink()
        return []


def _digest(key: tuple[object, ...]) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()[:16]
