"""An agent's `HintBudget` between the runs of a command hook: its tries, and the notes hinted."""

import hashlib
import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

ONLY_LATER_HINTS = -1  # in place of a count: only the setting `later_hints` could give this context another hint
_KEPT_FILES = 3000  # three for each session or subagent


class SessionState:
    def __init__(self, session: str | None, subagent: str = "", is_kept: bool = True) -> None:
        name = hashlib.sha256((ascii(session) + subagent).encode(errors="replace")).hexdigest()[:24]
        self._path = cache_folder() / "sessions" / f"{name}.v1" if is_kept else None

    def get(self) -> int | None:
        with suppress(ValueError):
            return int(lines[0] or 0) if (lines := self._lines()) else None
        return None

    def hinted(self) -> set[str]:
        return set(self._lines()[1:])

    def set(self, left: int, hinted: Collection[str] = ()) -> None:
        from ranker import storage

        if not self._path:
            return
        content = os.fsencode("\n".join([str(left), *hinted]))
        try:
            storage.write_atomically(self._path, content, durable=False)
            storage.keep_newest(self._path.parent, _KEPT_FILES)
        except OSError:
            # A full disk has no room for a second file. At worst this leaves the file empty, which counts as 0.
            with suppress(OSError):
                self._path.write_bytes(content)
            with suppress(OSError):
                if left > 0 and not hinted and self.get() != left:
                    self._path.unlink()  # no hint was given yet, so the transcript decides

    @contextmanager
    def claim(self, started: float) -> Iterator[bool]:
        """Tell whether the event is this hook's to handle.

        A host starts the hooks of two installs together and waits for both. So one that is at work, or has ended since
        this one `started`, had the same event.
        """
        if not self._path:
            yield True
            return
        ended = self._path.with_suffix(".ended")
        with _lock(self._path.with_suffix(".lock")) as is_first:
            with suppress(OSError, ValueError):
                # The clock is the same in every process. A time that is still to come is from before a reboot.
                is_first = is_first and not started < float(ended.read_bytes()) <= time.perf_counter()
            yield is_first
            if is_first:
                with suppress(OSError):
                    ended.touch(mode=0o600)
                    ended.write_text(str(time.perf_counter()))

    def _lines(self) -> list[str]:
        with suppress(OSError):
            return os.fsdecode(self._path.read_bytes()).split("\n") if self._path else []
        return []


@contextmanager
def _lock(path: Path) -> Iterator[bool]:
    """Hold it, or yield False if another process does. A lock that cannot be made stops no hook."""
    import sqlite3  # the hook has it loaded anyway, where importing filelock would add 18 ms to its 250

    with ExitStack() as stack:
        is_free = True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            held = stack.enter_context(closing(sqlite3.connect(path, timeout=0)))
            held.executescript("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE")
        except (OSError, sqlite3.Error) as error:
            is_free = getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY
        yield is_free


def cache_folder() -> Path:
    """Find `storage.cache()` without platformdirs, whose import would cost more than all else that a prompt needs."""
    if home := os.environ.get("MEMHINT_HOME"):
        place = f"{home}/cache"
    elif sys.platform == "win32":
        place = f"{os.environ.get('LOCALAPPDATA') or '~/AppData/Local'}/memhint/Cache"
    else:
        usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        place = f"{os.environ.get('XDG_CACHE_HOME', '').strip() or usual}/memhint"
    return Path(os.path.expanduser(place))  # noqa: PTH111 - never raises
