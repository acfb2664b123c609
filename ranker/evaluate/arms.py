"""The rankers that are compared, over notes that are held as they are, and with no model asked twice."""

import random
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from memory_index.base import Code, Deadline, MemhintError, Run
from memory_index.base.arrays import Floats, standardise
from memory_index.base.text import path_key
from memory_index.bm25 import keyword_scores
from memory_index.index import Snapshot
from memory_index.terms import terms
from memory_index.vectors import Embedder, Role
from ranker import pipeline, storage
from ranker.evaluate.recorded import RecordedJudge
from ranker.evaluate.suite import Case, Collection
from ranker.hub.spec import Keyword
from ranker.judges import Judge, Task, Verdict
from ranker.judges.checks import CheckedJudge
from ranker.judges.policy import AS_A_HOOK, PATIENT, Caller
from ranker.request import Request
from ranker.results import Result
from ranker.scoring.explain import Report
from ranker.search.retrieve import embed_windows
from ranker.settings.config import Config, Strategy, read_table
from ranker.state.query import Query
from ranker.tuning import UNTUNED, Tuning
from ranker.workspace import Workspace

DEPTH = 30  # notes: enough for five after those that a measure leaves out
TOP = 10  # blocks
NO_JUDGE = "cascade"
NO_READS = "no-past-reads"


class CachedEmbedder:
    """Remembers the vectors of states with the time and tokens that they first took, so each arm reports true costs."""

    def __init__(self, embedder: Embedder) -> None:
        self.name, self.identity, self.width = embedder.name, embedder.identity, embedder.width
        self.encoded_tokens, self.seconds_saved = 0, 0.0
        self._embedder = embedder
        self._known: dict[tuple[str, str], tuple[Floats, int, float]] = {}

    def embed(self, texts: Sequence[str], role: Role) -> Floats:
        return np.array([self._vector(text, role) for text in texts]).reshape(len(texts), self.width)

    def _vector(self, text: str, role: Role) -> Floats:
        if (text, role) in self._known:
            self.seconds_saved += self._known[text, role][2]
        else:
            began, before = time.perf_counter(), self._embedder.encoded_tokens
            vector = self._embedder.embed([text], role)[0]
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
        self._cache = storage.Memo(storage.cache(), "verdicts")

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        key = (self.identity, state, candidates, asdict(task))
        if kept := self._cache.get(key):
            self.seconds_saved += kept["seconds"]
            return Verdict(**kept["verdict"])
        began = time.perf_counter()
        verdict = self._judge.score(state, candidates, deadline, task)
        if any(score is not None for score in verdict.scores):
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

    def judge(self, caller: Caller, run: Run, off: Container[str] = ()) -> CheckedJudge | None:
        return None if self.cached_judge and self.cached_judge.judge.name in off else self.cached_judge

    def spent(self) -> tuple[float, int]:
        """Read a clock that counts cached vectors at the time that they first took, and a count of their tokens."""
        if not (embedder := self.cached_embedder):
            return time.perf_counter(), 0
        return time.perf_counter() + embedder.seconds_saved, embedder.encoded_tokens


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


@dataclass(frozen=True)
class ArmResult:
    notes: list[str]
    hinted: list[str]
    seconds: float = 0  # an arm gives only what a cached judge first took; `measured` adds the rest
    tokens: int = 0
    judge_seconds: float = 0
    results: list[Result] = field(default_factory=list)  # only from memhint itself, as are the scores
    scores: dict[str, float] = field(default_factory=dict)  # of the notes


Arm = Callable[[Pinned, Case], ArmResult | None]
"""None means that the arm fell back: it did not do what its name says, so it is not scored."""


def measured(arm: Arm, pinned: Pinned, case: Case) -> ArmResult | None:
    began, before = pinned.spent()
    result = arm(pinned, case)
    ended, after = pinned.spent()
    return result and replace(result, seconds=result.seconds + ended - began, tokens=result.tokens + after - before)


def fell_back(pinned: Pinned, case: Case) -> None:
    return None


def _shuffled(pinned: Pinned, case: Case) -> Floats:
    chance = random.Random(case.id)
    return np.array([chance.random() for _ in pinned.notes.corpus.files])


def _newest(pinned: Pinned, case: Case) -> Floats:
    return np.array([file.modified for file in pinned.notes.corpus.files])


def _most_read(pinned: Pinned, case: Case) -> Floats:
    sessions = Counter(
        note for note, _ in {(read.note, read.session) for read in pinned.collection.past_of(case).reads}
    )
    return np.array([sessions[path_key(file.real)] for file in pinned.notes.corpus.files], float)


def _bm25(pinned: Pinned, case: Case) -> Floats:
    unweighted = dict.fromkeys(terms(case.state.text), 1.0)
    return pinned.notes.corpus.best_per_note(keyword_scores(pinned.notes.corpus, unweighted).passages)


def _bm25_and_embeddings(pinned: Pinned, case: Case) -> Floats | None:
    if not (embedder := pinned.cached_embedder) or not case.state.text:
        return None
    state = embed_windows(Query(case.state), embedder).mean(axis=0)
    cosines = pinned.notes.vectors(embedder).dot(state)  # (passages,)
    return standardise(_bm25(pinned, case)) + standardise(pinned.notes.corpus.best_per_note(cosines))


def baseline(score: Callable[[Pinned, Case], Floats | None]) -> Arm:
    """Make an arm of a function that gives (notes,)."""

    def arm(pinned: Pinned, case: Case) -> ArmResult | None:
        if (scores := score(pinned, case)) is None:
            return None
        files = pinned.notes.corpus.files
        notes = [pinned.collection.key(files[at]) for at in np.argsort(-scores, kind="stable")[:DEPTH]]
        return ArmResult(notes, notes[: pinned.config.hint_size])

    return arm


def baselines(config: Config, knows_reads: bool = False) -> dict[str, Arm]:
    arms = {"random": baseline(_shuffled), "recent": baseline(_newest), "bm25": baseline(_bm25)}
    arms |= {"most-read": baseline(_most_read)} if knows_reads else {}
    return arms if config.embedder == Keyword.NONE else arms | {"bm25+embeddings": baseline(_bm25_and_embeddings)}


@dataclass
class Product:
    """memhint itself, through the pipeline."""

    run: Run
    judge: CheckedJudge | None = None
    strategy: Strategy = Strategy.CASCADE  # only with a judge
    tuning: Tuning = UNTUNED
    held_out: Path | None = None  # a folder with a PROJECT.toml of the weights that were fitted without each project
    knows_reads: bool = True  # of past sessions
    may_fall_back: bool = False  # and still give its ranking, as a hook does

    def report(self, pinned: Pinned, case: Case, run: Run) -> Report:
        """Rank a case. A verdict from the cache is timed in `run`, under `saved`, as it first took."""
        collection, weights = pinned.collection, None
        if self.held_out and not (weights := read_table(path := self.held_out / f"{collection.project}.toml")):
            raise MemhintError(f"There are no weights at {path}.")
        judge: Judge | None = None
        if self.judge:
            own = self.judge.judge
            judge = replace(own, digits=case.verdicts) if isinstance(own, RecordedJudge) else CachedJudge(own)
            pinned = replace(pinned, cached_judge=replace(self.judge, judge=judge))
        config = replace(pinned.config, strategy=self.strategy if judge else Strategy.CASCADE)
        request = Request(case.state, collection.sources, AS_A_HOOK if collection.is_own else PATIENT, TOP, DEPTH)
        past = collection.past_of(case) if self.knows_reads else replace(collection.past_of(case), reads=())
        request = replace(request, tuning=self.tuning, weights=weights, asked_at=case.at, past=past)
        request = replace(request, occasion=case.occasion)
        report = pipeline.rank(replace(pinned, config=config), request, run)
        run.timings["saved"] = judge.seconds_saved if isinstance(judge, CachedJudge) else 0
        return report

    def __call__(self, pinned: Pinned, case: Case) -> ArmResult | None:
        collection, config = pinned.collection, pinned.config
        own = Run()
        report = self.report(pinned, case, own)
        lacks_vectors = config.embedder != Keyword.NONE and case.state.text and not report.searched.pool.search.dense
        lacks_judge = not report.judged and own.noticed(Code.NO_JUDGE, Code.CUT_SHORT)
        if lacks_judge or (lacks_vectors and not collection.is_own):
            self.run.notices.extend(own.notices)
            if not self.may_fall_back:
                return None
        results, saved = report.ranking.results, own.timings["saved"]
        names = {block.result.path: collection.key(block.candidate.file) for block in report.blocks}
        hinted = [names[block.result.path] for block in report.hinted]
        tokens = report.judged.run.decoded_tokens if report.judged else 0
        judge_seconds = own.timings["judge"] + saved if self.judge else 0
        best = {block.result.path: block.result.score for block in reversed(report.blocks)}
        scores = {name: best[path] for path, name in list(names.items())[:DEPTH]}
        return ArmResult(list(scores), hinted, saved, tokens, judge_seconds, results, scores)
