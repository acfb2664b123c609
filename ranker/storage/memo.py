"""Facts that are slow to find out again. Losing one costs only time, so no failure here is an error."""

import hashlib
import json
import math
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ranker import storage

_VERSION = 2
_MAX_ENTRIES = 200_000


class Memo:
    """JSON values by JSON keys, in one SQLite file."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}-v{_VERSION}.sqlite"

    def get(self, key: object, max_seconds: float = math.inf) -> Any:
        """Return None for a fact that is unknown, or older than `max_seconds`."""
        for value, at in self._execute("SELECT value, at FROM facts WHERE key = ?", _digest(key)):
            with suppress(ValueError, TypeError):
                return json.loads(value) if abs(time.time() - at) < max_seconds else None
        return None

    def set(self, key: object, value: object) -> None:
        self._execute("REPLACE INTO facts VALUES (?, ?, ?)", _digest(key), json.dumps(value), time.time())
        self._execute("DELETE FROM facts WHERE rowid <= (SELECT max(rowid) FROM facts) - ?", _MAX_ENTRIES)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with suppress(OSError, sqlite3.OperationalError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with closing(sqlite3.connect(self._path, timeout=0.2, isolation_level=None)) as db:
                    db.execute("PRAGMA synchronous = OFF")
                    db.execute("CREATE TABLE IF NOT EXISTS facts (key BLOB UNIQUE, value TEXT, at REAL)")
                    return db.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                if type(error) is sqlite3.DatabaseError:  # damage, where the subclasses mean busy or read-only
                    self._path.unlink()
        return []


def about_models(topic: str) -> Memo:
    """Open a memo that lies beside the models, and so is shared by every home that uses them."""
    return Memo(storage.models(), topic)


def _digest(key: object) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()[:16]
