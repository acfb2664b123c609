"""What a process that lives long keeps between rankings: its models, and the snapshot of a large memory."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace

from memory_index.base import Code, Notice, Run, Share
from memory_index.index import Snapshot
from memory_index.sources import Sources, has_changed
from memory_index.watch import Watcher
from ranker import pipeline, storage
from ranker.hub.spec import Keyword
from ranker.request import Request
from ranker.results import Ranking
from ranker.scoring.explain import Report
from ranker.settings.config import Config
from ranker.workspace import Workspace

IDLE_SECONDS = 300
_EXIT_SECONDS = 2
FEWEST_WATCHED = 300  # notes; comparing fewer with the index takes less than the ranking does


class _Keeping(Workspace):
    """A workspace that takes a new snapshot only when a watcher says that the notes have changed."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sources: Sources | None = None
        self._watcher: Watcher | None = None
        self._kept: tuple[Snapshot, list[Notice], str] | None = None  # what taking it said, and of which descriptions
        self._open = ExitStack()
        self._was_reused = False

    def close(self) -> None:
        self._turn_to(None)
        super().close()

    def snapshot(
        self, sources: Sources, run: Run, wanted: dict[str, float] | None = None, is_own: bool = True
    ) -> AbstractContextManager[Snapshot]:
        if sources != self._sources:
            self._turn_to(sources)
        watcher, described = self._watcher, _descriptions_version()
        self._was_reused = bool(watcher and self._kept and not watcher.has_news and self._kept[2] == described)
        if self._kept and self._was_reused:
            run.notices.extend(self._kept[1])
            return nullcontext(self._kept[0].resumed(run))
        self._drop()
        if watcher:
            watcher.forget()
        before = len(run.notices)
        snapshot = self._open.enter_context(super().snapshot(sources, run, wanted))
        if watcher and not run.noticed(Code.NOTES_PENDING) and watcher.expect(snapshot.files):
            self._kept = snapshot, run.notices[before:], described
        elif not watcher and len(snapshot.files) >= FEWEST_WATCHED:
            self._watcher = Watcher(sources)  # too late for this snapshot, so the next is the first to be kept
        return nullcontext(snapshot) if self._kept else _closed_after(snapshot, self._open.pop_all())

    def missed_a_change(self, report: Report) -> bool:
        """Tell whether a note changed so shortly before this ranking that its event was still on the way."""
        if not (self._was_reused and self._watcher):
            return False
        if self._watcher.has_news or any(has_changed(block.candidate.file) for block in report.blocks):
            self._drop()
        return not self._kept

    def _turn_to(self, sources: Sources | None) -> None:
        self._drop()
        if self._watcher:
            self._watcher.close()
        self._sources, self._watcher = sources, None

    def _drop(self) -> None:
        self._kept = None
        self._open.close()


@contextmanager
def _closed_after(snapshot: Snapshot, opened: ExitStack) -> Iterator[Snapshot]:
    with opened:
        yield snapshot


def _descriptions_version() -> str:
    with suppress(OSError):
        return storage.fingerprint(storage.overrides_file())
    return ""


class Resident:
    """Ranks for one caller at a time, and frees all that it keeps when it is idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workspace: _Keeping | None = None
        self._timer: threading.Timer | None = None

    def rank(self, config: Config, request: Request, run: Run) -> Ranking:
        if not self._lock.acquire(timeout=run.deadline.share(Share.WAIT_FOR_MODELS).lock_timeout):
            run.notify("Another call had the models, so this ranking is by keywords alone.", Code.CUT_SHORT)
            with Workspace(replace(config, embedder=Keyword.NONE, judge=Keyword.NONE)) as bare:
                return pipeline.rank(bare, request, run).ranking
        try:
            if self._workspace is None or self._workspace.config != config:
                self._free()
                self._workspace = _Keeping(config)
                atexit.register(self._on_exit)
            report = pipeline.rank(self._workspace, request, replace(run, notices=list(run.notices)))
            if self._workspace.missed_a_change(report) and run.deadline.remaining > run.timings["total"]:
                report = pipeline.rank(self._workspace, request, run)
            return report.ranking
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
