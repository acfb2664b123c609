"""What a process that lives long keeps between rankings: its models, and the snapshot of a large memory."""

import atexit
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace

from memory_index.base import Code, Notice, Run, Share
from memory_index.index import Snapshot
from memory_index.sources import Sources, scan
from ranker import pipeline, storage
from ranker.hub.spec import Keyword
from ranker.request import Request
from ranker.results import Ranking
from ranker.settings.config import Config
from ranker.workspace import Workspace

IDLE_SECONDS = 300
_EXIT_SECONDS = 2
FEWEST_KEPT = 300  # notes; loading fewer from the index takes less than the ranking does


class _CachingWorkspace(Workspace):
    """A workspace that keeps its snapshot for as long as the notes on disk are the same."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._kept: tuple[object, Snapshot, list[Notice]] | None = None  # what it was taken of, and what that said
        self._open = ExitStack()

    def close(self) -> None:
        self._open.close()
        super().close()

    def snapshot(
        self, sources: Sources, run: Run, wanted: dict[str, float] | None = None, is_own: bool = True
    ) -> AbstractContextManager[Snapshot]:
        with run.timing("index"):
            scanning = Run()
            files = scan(sources, scanning)
        on_disk = sources, files, scanning.notices, _descriptions_version()
        if self._kept and self._kept[0] == on_disk:
            run.notices.extend(self._kept[2])
            return nullcontext(self._kept[1].resumed(run))
        self._kept = None
        self._open.close()
        if len(files) < FEWEST_KEPT or not all(file.signature for file in files):
            return super().snapshot(sources, run, wanted)
        before = len(run.notices)
        snapshot = self._open.enter_context(super().snapshot(sources, run, wanted))
        if not run.noticed(Code.NOTES_PENDING):
            self._kept = on_disk, snapshot, run.notices[before:]
        return nullcontext(snapshot)


def _descriptions_version() -> str:
    with suppress(OSError):
        return storage.fingerprint(storage.overrides_file())
    return ""


class Resident:
    """Ranks for one caller at a time, and frees all that it keeps when it is idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workspace: _CachingWorkspace | None = None
        self._timer: threading.Timer | None = None

    def rank(self, config: Config, request: Request, run: Run) -> Ranking:
        if not self._lock.acquire(timeout=run.deadline.share(Share.WAIT_FOR_MODELS).lock_timeout):
            run.notify("Another call had the models, so this ranking is by keywords alone.", Code.CUT_SHORT)
            with Workspace(replace(config, embedder=Keyword.NONE, judge=Keyword.NONE)) as bare:
                return pipeline.rank(bare, request, run).ranking
        try:
            if self._workspace is None or self._workspace.config != config:
                self._free()
                self._workspace = _CachingWorkspace(config)
                atexit.register(self._on_exit)
            return pipeline.rank(self._workspace, request, run).ranking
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

    def _on_exit(self) -> None:
        """Free the models, since Metal aborts a process that ends with one loaded."""
        if self._lock.acquire(timeout=_EXIT_SECONDS):  # a daemon thread may still be ranking
            self._free()
            self._lock.release()

    def _free(self) -> None:
        atexit.unregister(self._on_exit)
        if self._timer:
            self._timer.cancel()
        if self._workspace:
            self._workspace.close()
        self._workspace = self._timer = None
