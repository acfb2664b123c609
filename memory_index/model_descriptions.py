"""Descriptions that a model wrote. They take long to make, so they are kept apart from the index."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memory_index.base import MemhintError
from memory_index.base.damage import SQL_ERRORS, is_damage
from memory_index.redaction import without_login

# Each raises the file's version by one. Version 1 named a describer with the login in its URL.
_MIGRATIONS = [
    "CREATE TABLE IF NOT EXISTS descriptions"
    " (block TEXT, describer TEXT, description TEXT NOT NULL, PRIMARY KEY (block, describer))",
    "UPDATE OR REPLACE descriptions SET describer = replace(rtrim(without_login(describer), '/'), '/#', '#')"
    " WHERE describer != without_login(describer)",
]
VERSION = len(_MIGRATIONS)


class ModelDescriptions:
    """Keyed by a block's content, so they survive renames, moves and a rebuilt index."""

    def __init__(self, path: Path, describer: str) -> None:
        self.describer = describer
        self._path = path
        with self._reporting():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                self._db.close()
                raise MemhintError(f"{path} is from a newer memhint (format {version}). Upgrade to use it.")
            if version < VERSION and (os.access(path, os.W_OK) or not version):  # a read-only file serves as it is
                self._db.create_function("without_login", 1, without_login)
                steps = "; ".join(_MIGRATIONS[version:])
                self._db.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {VERSION}; COMMIT; VACUUM")

    def close(self) -> None:
        self._db.close()

    def get(self, block_digest: str) -> str | None:
        rows = self._sql("SELECT description FROM descriptions WHERE describer = ? AND block = ?", block_digest)
        return rows[0][0] if rows and isinstance(rows[0][0], str) else None

    def put(self, block_digest: str, description: str) -> None:
        self._sql(
            "REPLACE INTO descriptions (describer, block, description) VALUES (?, ?, ?)", block_digest, description
        )

    def _sql(self, statement: str, *values: str) -> list[tuple[str]]:
        """Run a statement whose first parameter is the describer."""
        with self._reporting():
            return self._db.execute(statement, (self.describer, *values)).fetchall()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        # Unlike the index, this file is never rebuilt, so its errors must not pass for the index's.
        try:
            yield
        except (OSError, *SQL_ERRORS) as error:
            fix = " Restore it, or move it away and have them written again: memhint index"
            message = f"Cannot use the written descriptions in {self._path}: {error}."
            raise MemhintError(message + fix * is_damage(error)) from error
