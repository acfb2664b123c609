"""Where memhint keeps its files, and how it writes them."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from memory_index.base.paths import expand_home


def _from_environment(name: str) -> Path | None:
    value = os.environ.get(name)
    return expand_home(value).absolute() if value else None


def home() -> Path:
    """What the user would miss: the config, descriptions, history and tuning."""
    return _from_environment("MEMHINT_HOME") or platformdirs.user_data_path("memhint", appauthor=False)


def overrides_file() -> Path:
    return home() / "descriptions.json"


def cache() -> Path:
    """What can be rebuilt."""
    moved = _from_environment("MEMHINT_HOME")
    return moved / "cache" if moved else platformdirs.user_cache_path("memhint", appauthor=False)


def models() -> Path:
    return _from_environment("MEMHINT_MODELS") or cache() / "models"


def time_name() -> str:
    """Names made later sort later, and two processes never make the same."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{os.getpid() % 1000:03}"


def private_folder(path: Path) -> None:
    """Make it, and any missing parent, for the owner alone."""
    for folder in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time reads, changes and writes this file."""
    from filelock import FileLock

    private_folder(path.parent)
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        yield


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    """Readers see the old file or the new one. A link stays a link, and a new file is its owner's alone."""
    path = path.resolve()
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
