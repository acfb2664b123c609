"""An SQLite file that is only a cache: started afresh if damaged, and kept in memory if the disk refuses it."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

from memory_index.base import Code, Deadline, Run
from memory_index.base.damage import SQL_ERRORS, is_damage

T = TypeVar("T")

UNUSED_SECONDS = 60 * 24 * 3600  # after which a cache file, or a vector in one, is deleted


class Database:
    def __init__(self, path: Path, schema: str, version: int, run: Run) -> None:
        self.path, self.run = path, run
        self._schema, self._version = schema, version
        self._connection: sqlite3.Connection | None = None
        self._is_on_disk = True

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @property
    def sql(self) -> sqlite3.Connection:
        """Give the connection. Use it only inside `guarded`."""
        self._connection = self._connection or self._open()
        return self._connection

    def guarded(self, job: Callable[[], T], refill: Callable[[], object] = lambda: None) -> T:
        """Run a job that touches no other file. If this one fails, refill an empty database and run the job again."""
        try:
            try:
                return job()
            except SQL_ERRORS as error:
                if not is_damage(error):
                    raise
            self.close()
            self._connection = self._open(afresh=True)
            refill()
            return job()
        except (OSError, sqlite3.OperationalError) as error:
            message = f"The index at {self.path} cannot be used ({error}), so this run keeps its own in memory."
            self.run.notify(message, Code.NOT_SAVED)
        self.close()
        self._connection, self._is_on_disk = self._connect(":memory:", is_new=True), False
        refill()
        return job()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.sql.execute("BEGIN IMMEDIATE")
        with self.sql:
            yield

    def alone(self, work: Callable[[], None], deadline: Deadline, suffix: str = ".lock") -> bool:
        """Do slow work one process at a time, so that the others find it done. False if the deadline came first."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path.with_suffix(suffix), timeout=deadline.lock_timeout)
        with suppress(Timeout), lock if self._is_on_disk else nullcontext():
            work()
            return True
        return False

    def go_on_in_memory(self) -> None:
        """Work on a copy from now on, which no other process can hold up."""
        copy = self._connect(":memory:", is_new=True)
        self.sql.backup(copy)
        self.close()
        self._connection, self._is_on_disk = copy, False

    @property
    def _busy_seconds(self) -> float:
        return min(60, self.run.deadline.remaining / 2)

    def _open(self, afresh: bool = False) -> sqlite3.Connection:
        # Nearly always the file is there and sound. Then no lock is needed, whose library is slow to import.
        with suppress(OSError, *SQL_ERRORS):
            if not afresh:
                return self._connect(self.path, is_new=False)
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.path.with_suffix(".open.lock"), timeout=self._busy_seconds):
            if self.path.exists():
                try:
                    if not afresh:
                        return self._connect(self.path, is_new=False)
                except SQL_ERRORS as error:
                    if not is_damage(error):
                        raise
                self.run.notify("The index was damaged or from another version, and is rebuilt from the notes.")
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            self.path.touch(mode=0o600)
            return self._connect(self.path, is_new=True)

    def _connect(self, path: Path | str, is_new: bool) -> sqlite3.Connection:
        if not is_new:
            os.utime(path)  # which marks it as in use
        sql = sqlite3.connect(path, self._busy_seconds, isolation_level=None, check_same_thread=False)
        try:
            if is_new:
                sql.execute("PRAGMA journal_mode = WAL")
                sql.executescript(f"BEGIN IMMEDIATE; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")
            elif sql.execute("PRAGMA user_version").fetchone()[0] != self._version:
                raise sqlite3.DatabaseError("another version")
            sql.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        except BaseException:
            sql.close()
            raise
        return sql


@contextmanager
def decoding() -> Iterator[None]:
    """Report unreadable values as damage: SQLite checks its own pages, but not the bytes that we keep in them."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        raise sqlite3.DatabaseError("unreadable values") from error


def delete_unused(folder: Path) -> None:
    """Delete the databases that nobody has opened for long."""
    for path in folder.glob("*.sqlite"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                _delete(path)


def record_origin(index: Path, folders: list[str], rules: dict[str, str]) -> None:
    """Note what an index is made from: its folders, and the digest of what each layer of the settings hides."""
    if _origin_of(index) != (origin := {"folders": folders, "rules": rules}):
        with suppress(OSError):
            index.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with NamedTemporaryFile("w", dir=index.parent, prefix=f"{index.stem}.", delete=False) as whole:
                json.dump(origin, whole)
            Path(whole.name).replace(index.with_suffix(".origin"))


def delete_outdated(folder: Path, rules: dict[str, str]) -> None:
    """Delete each index that may hold text which is gone or hidden: a folder of it is, or a layer's rules changed."""
    for path in set(folder.glob("*.sqlite")).difference(folder.glob("vectors-*")):
        with suppress(LookupError, TypeError):
            origin = _origin_of(path)
            has_same_rules = all(origin["rules"][layer] == rules[layer] for layer in rules if layer in origin["rules"])
            if has_same_rules and all(map(os.path.exists, origin["folders"])):
                continue
        with suppress(OSError):
            _delete(path)


def _origin_of(index: Path) -> Any:
    with suppress(OSError, ValueError, RecursionError):
        return json.loads(index.with_suffix(".origin").read_bytes())
    return None


def _delete(database: Path) -> None:
    for part in database.parent.glob(f"{database.stem}.*"):
        part.unlink()
