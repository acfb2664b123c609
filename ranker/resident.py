"""A workspace for a process that lives long: its models stay loaded between calls, and are freed when it is idle."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ranker.settings.config import Config
from ranker.workspace import Workspace

IDLE_SECONDS = 300


class Resident:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workspace: Workspace | None = None
        self._timer: threading.Timer | None = None

    @contextmanager
    def use(self, config: Config) -> Iterator[Workspace]:
        """One caller at a time."""
        with self._lock:
            if self._workspace is None or self._workspace.config != config:
                self._free()
                self._workspace = Workspace(config)
            if self._timer:
                self._timer.cancel()
            try:
                yield self._workspace
            finally:
                self._timer = threading.Timer(IDLE_SECONDS, self._on_idle)
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        with self._lock:
            self._free()

    def _on_idle(self) -> None:
        with self._lock:
            if threading.current_thread() is self._timer:  # else a call came in while this one waited
                self._free()

    def _free(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._workspace:
            self._workspace.close()
        self._workspace = self._timer = None
