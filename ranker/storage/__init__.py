"""Where memhint keeps its files, and how it writes them."""

import hashlib
import json
import math
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import platformdirs

from memory_index.base import MemhintError
from memory_index.base.damage import SQL_ERRORS, is_damage
from memory_index.base.text import expand_home

_MEMO_VERSION = 2
_MEMO_ENTRIES = 200_000
_REMEMBERED_TROUBLES = 50


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return expand_home(value).absolute() if value else None


def home() -> Path:
    """Find the folder for what the user would miss: the config, descriptions, history and tuning."""
    return _from_environment("MEMHINT_HOME") or platformdirs.user_data_path("memhint", appauthor=False)


def overrides_file() -> Path:
    return home() / "descriptions.json"


def cache() -> Path:
    """Find the folder for what can be rebuilt."""
    moved = _from_environment("MEMHINT_HOME")
    return moved / "cache" if moved else platformdirs.user_cache_path("memhint", appauthor=False)


def indexes() -> Path:
    return cache() / "indexes"


def models() -> Path:
    return _from_environment("MEMHINT_MODELS") or cache() / "models"


def time_name() -> str:
    """Make a name that sorts after earlier ones, and that no other process makes."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{os.getpid() % 1000:03}"


def name_for(value: object) -> str:
    """Make a file's name that stands for this value."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def private_folder(path: Path) -> None:
    """Make it, and any missing parent, for the owner alone."""
    for folder in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Let one process at a time read, change and write this file."""
    from filelock import FileLock

    private_folder(path.parent)
    with FileLock(path.with_suffix(".lock"), timeout, mode=0o600):
        yield


def require_writable(path: Path) -> None:
    """Refuse a read-only file, which `write_atomically` would replace all the same. So would root."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise MemhintError(f"{path} is read-only, so it was left as it is.")


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    """Replace a file in one step. A link stays a link, and a new file is its owner's alone."""
    path = Path(os.path.realpath(path))  # `resolve` raises no OSError for a loop
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content if isinstance(content, bytes) else content.encode(errors="backslashreplace"))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            Path(temporary).chmod(path.stat().st_mode)
        Path(temporary).replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        Path(temporary).unlink(missing_ok=True)


def delete_folder(folder: Path) -> None:
    """Delete all of it that can be deleted, and then raise if anything is left."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if os.path.lexists(folder):
            shutil.rmtree(folder)
    except OSError as error:
        raise MemhintError(f"Cannot delete all of {folder}: {error.strerror or 'it is a link'}.") from error


def keep_newest(folder: Path, count: int) -> None:
    """Delete the older files or folders in one of memhint's own folders."""
    dated = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # another process may be pruning too
            dated.append((entry.stat().st_mtime_ns, entry.path))
    for _, path in sorted(dated)[:-count]:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            Path(path).unlink()


def fingerprint(path: Path) -> str:
    """Name a file's version without reading gigabytes."""
    status = path.stat()
    return hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode()).hexdigest()[:24]


class Memo:
    """Facts that are slow to find out again. Losing one costs only time, so no failure here is an error."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}-v{_MEMO_VERSION}.sqlite"

    def get(self, key: object, max_seconds: float = math.inf) -> Any:
        """Return None for a fact that is unknown, or older than `max_seconds`."""
        for value, at in self._execute("SELECT value, at FROM facts WHERE key = ?", _digest(key)):
            with suppress(ValueError, TypeError, RecursionError):
                return json.loads(value) if abs(time.time() - at) < max_seconds else None
        return None

    def set(self, key: object, value: object) -> None:
        self._execute("REPLACE INTO facts VALUES (?, ?, ?)", _digest(key), json.dumps(value), time.time())
        self._execute("DELETE FROM facts WHERE rowid <= (SELECT max(rowid) FROM facts) - ?", _MEMO_ENTRIES)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with closing(sqlite3.connect(self._path, timeout=0.2, isolation_level=None)) as db:
                    db.execute("PRAGMA synchronous = OFF")
                    db.execute("CREATE TABLE IF NOT EXISTS facts (key BLOB UNIQUE, value TEXT, at REAL)")
                    return db.execute(statement, values).fetchall()
            except SQL_ERRORS as error:
                if is_damage(error):
                    self._path.unlink()
        return []


def about_models(topic: str) -> Memo:
    """Open a memo that lies beside the models, and so is shared by every home that uses them."""
    return Memo(models(), topic)


def untold(audience: object, troubles: list[str], is_all: bool = False) -> list[str]:
    """Pick the troubles that are news, and remember them. If these are all, any other is news when it comes back."""
    memo = Memo(cache(), "told")
    known = memo.get(audience)
    told = known if isinstance(known, list) else []
    news = [trouble for trouble in troubles if trouble not in told]
    now = troubles if is_all else [*told, *news][-_REMEMBERED_TROUBLES:]
    if now != told:
        memo.set(audience, now)
    return news


def _digest(key: object) -> bytes:
    return hashlib.sha256(json.dumps(key).encode()).digest()[:16]
