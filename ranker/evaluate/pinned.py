"""The pipeline over many cases: the notes stay as they are, and no model is asked the same thing twice."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Literal

from memory_index.base.arrays import Floats
from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import MemhintError
from memory_index.base.run import Run
from memory_index.index import Snapshot
from memory_index.vectors import Embedder
from ranker import storage
from ranker.evaluate.suite import Collection
from ranker.judges import Judge, Verdict
from ranker.judges.checked import CheckedJudge
from ranker.judges.policy import PATIENT, Caller
from ranker.judges.wording import NOTES, Task
from ranker.storage.memo import Memo
from ranker.workspace import Workspace


class CachedEmbedder:
    """Remembers the vectors of states with the time and tokens that they first took, so each arm reports true costs."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self.identity, self.width = embedder.name, embedder.identity, embedder.width
        self.encoded_tokens, self.seconds_saved = 0, 0.0
        self._embedder = embedder
        self._known: dict[tuple[str, str], tuple[Floats, int, float]] = {}

    def embed(self, text: str, role: Literal["state", "passage"]) -> Floats:
        if (text, role) in self._known:
            self.seconds_saved += self._known[text, role][2]
        else:
            began, before = time.perf_counter(), self._embedder.encoded_tokens
            vector = self._embedder.embed(text, role)
            self._known[text, role] = vector, self._embedder.encoded_tokens - before, time.perf_counter() - began
        self.encoded_tokens += self._known[text, role][1]
        return self._known[text, role][0]

    def close(self) -> None:
        self._embedder.close()


class CachedJudge:
    """Likewise for verdicts, which are kept on disk so that a run resumes."""

    def __init__(self, judge: Judge) -> None:
        self.name, self.identity, self.profile = judge.name, judge.identity, judge.profile
        self.seconds_saved = 0.0
        self._judge = judge
        self._cache = Memo(storage.cache(), "verdicts")

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict:
        key = (self.identity, state, candidates, asdict(task))
        if kept := self._cache.get(key):
            self.seconds_saved += kept["seconds"]
            return Verdict(**kept["verdict"])
        began = time.perf_counter()
        verdict = self._judge.score(state, candidates, deadline, task)
        kept = {"verdict": asdict(replace(verdict, prompts=None)), "seconds": time.perf_counter() - began}
        self._cache.set(key, kept)
        return verdict

    def close(self) -> None:
        self._judge.close()


@dataclass
class Pinned(Workspace):
    """A workspace that answers the pipeline with one open snapshot, and with models that were chosen beforehand."""

    _: KW_ONLY
    collection: Collection
    notes: Snapshot
    cached_embedder: CachedEmbedder | None
    cached_judge: CheckedJudge | None = None

    def snapshot(self, *_: object, **__: object) -> AbstractContextManager[Snapshot]:
        return nullcontext(self.notes)

    def embedder(self, caller: Caller, run: Run) -> Embedder | None:
        return self.cached_embedder

    def judge(self, caller: Caller, run: Run) -> CheckedJudge | None:
        return self.cached_judge

    def spent(self) -> tuple[float, int]:
        """Read a clock that counts cached vectors at the time that they first took, and a count of their tokens."""
        embedder = self.cached_embedder
        return time.perf_counter() + (
            embedder.seconds_saved if embedder else 0
        ), embedder.encoded_tokens if embedder else 0


@contextmanager
def pin(workspace: Workspace, collection: Collection, run: Run) -> Iterator[Pinned]:
    """Index and embed a collection's notes, and hold them as they are."""
    with workspace.snapshot(collection.sources, run, is_own=collection.is_own) as snapshot:
        if not snapshot.corpus.files:
            raise MemhintError(f"There are no notes in {collection.memory}.")
        workspace.complete(snapshot, run)
        labelled = {name for case in collection.cases for name in case.relevant}
        if unknown := sorted(labelled.difference(map(collection.key, snapshot.corpus.files))):
            run.notify(f"{collection.name}: these labelled notes are not in the index, and count as missed: {unknown}")
        embedder = workspace.embedder(PATIENT, run)
        cached = CachedEmbedder(embedder) if embedder else None
        yield Pinned(workspace.config, collection=collection, notes=snapshot, cached_embedder=cached)
