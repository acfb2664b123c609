"""A workspace for a process that lives long: its models stay loaded between calls, and are freed when it is idle."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from memory_index.base.deadline import Share
from memory_index.base.run import Code, Run
from ranker.hub.spec import Keyword
from ranker.settings.config import Config
from ranker.workspace import Workspace

IDLE_SECONDS = 300


class Resident:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workspace: Workspace | None = None
        self._timer: threading.Timer | None = None

    @contextmanager
    def use(self, config: Config, run: Run) -> Iterator[Workspace]:
        """Lend the workspace to one caller at a time. One that cannot wait gets a workspace without models."""
        if not self._lock.acquire(timeout=run.deadline.share(Share.WAIT_FOR_MODELS).lock_timeout):
            run.notify(
                "Another call held the models for too long, so this ranking is by keywords alone.", Code.CUT_SHORT
            )
            with Workspace(config.model_copy(update={"embedder": Keyword.NONE, "judge": Keyword.NONE})) as bare:
                yield bare
            return
        try:
            if self._workspace is None or self._workspace.config != config:
                self._free()
                self._workspace = Workspace(config)
            yield self._workspace
        finally:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self._on_idle)
            self._timer.daemon = True
            self._timer.start()
            self._lock.release()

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
