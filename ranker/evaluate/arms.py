"""The rankers that are compared. Each turns one trial into an order of notes and a hint of the same size."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from memory_index.arrays import Floats, standardise
from memory_index.contents import path_key
from memory_index.deadline import NO_DEADLINE, Deadline
from memory_index.index import OpenIndex
from memory_index.search import keyword_scores
from ranker import decide, fusion, hint, storage
from ranker.config import Config
from ranker.evaluate.prepare import Trial
from ranker.judges import Judge, Seat, Verdict
from ranker.judges.cache import ScoreCache
from ranker.judges.wording import NOTES, Task

DEPTH = 10  # notes
NO_JUDGE = "cascade"


@dataclass(frozen=True)
class Outcome:
    notes: list[str]
    hinted: list[str]
    seconds: float
    tokens: int


Arm = Callable[[OpenIndex, Trial], Outcome | None]
"""None means that the arm fell back: it did not do what its name says, so it is not scored."""


def fell_back(index: OpenIndex, trial: Trial) -> None:
    return None


def _shuffled(index: OpenIndex, trial: Trial) -> Floats:
    chance = random.Random(trial.case.id)
    return np.array([chance.random() for _ in index.corpus.files])


def _newest(index: OpenIndex, trial: Trial) -> Floats:
    return np.array([file.modified for file in index.corpus.files])


def _bm25(index: OpenIndex, trial: Trial) -> Floats:
    unweighted = dict.fromkeys(trial.query.term_weights, 1.0)
    return index.corpus.best_per_note(keyword_scores(index.corpus, unweighted).passages)


def _bm25_and_embeddings(index: OpenIndex, trial: Trial) -> Floats | None:
    cosines = trial.pool.plain_cosines
    return None if cosines is None else standardise(_bm25(index, trial)) + standardise(cosines)


def baselines(config: Config) -> dict[str, Arm]:
    def arm(score: Callable[[OpenIndex, Trial], Floats | None], embeds: bool = False) -> Arm:
        def run(index: OpenIndex, trial: Trial) -> Outcome | None:
            began = time.perf_counter()
            if (scores := score(index, trial)) is None:
                return None
            notes = [path_key(index.corpus.files[at].name) for at in np.argsort(-scores, kind="stable")[:DEPTH]]
            seconds = time.perf_counter() - began + (trial.seconds if embeds else 0)
            return Outcome(notes, notes[: config.hint_size], seconds, trial.tokens if embeds else 0)

        return run

    arms = {"random": arm(_shuffled), "recent": arm(_newest), "bm25": arm(_bm25)}
    return arms if config.embedder == "none" else arms | {"bm25+embeddings": arm(_bm25_and_embeddings, embeds=True)}


class CachedJudge:
    """Remembers verdicts with the time and tokens that they first took, so a run resumes and reports true costs."""

    def __init__(self, judge: Judge) -> None:
        self.name, self.identity, self.profile = judge.name, judge.identity, judge.profile
        self.seconds_saved = 0.0
        self._judge = judge
        self._cache = ScoreCache(storage.cache(), "verdicts")

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict:
        key = (self.identity, state, candidates, task.question)
        if kept := self._cache.get(*key):
            self.seconds_saved += kept["seconds"]
            return Verdict(**kept["verdict"])
        began = time.perf_counter()
        verdict = self._judge.score(state, candidates, deadline, task)
        kept = {"verdict": asdict(replace(verdict, prompts=None)), "seconds": time.perf_counter() - began}
        self._cache.put(kept, *key)
        return verdict

    def close(self) -> None:
        self._judge.close()


def product_arm(
    config: Config, strategy: str, seat: Seat | None, weights: Callable[[Trial], fusion.Weights], warnings: list[str]
) -> Arm:
    """memhint itself, through the code that `rank` runs."""
    judge = CachedJudge(seat.judge) if seat else None
    cached_seat = Seat(judge, seat.leads) if seat and judge else None

    def run(index: OpenIndex, trial: Trial) -> Outcome | None:
        searches = strategy == "cascade"
        if searches and config.embedder != "none" and trial.pool.similarity is None and trial.query.state:
            return None
        began = time.perf_counter() - (trial.seconds if searches else 0)
        saved_before = judge.seconds_saved if judge else 0
        said: list[str] = []
        decision: decide.Decision | None
        if cached_seat and not searches:
            decision = decide.by_descriptions(index, trial.pool, trial.query, cached_seat, NO_DEADLINE, said)
        else:
            decision = decide.cascade(index, trial.pool, trial.query, weights(trial), cached_seat, 0, NO_DEADLINE, said)
        if decision is None or (judge and decision.judge is None):
            warnings.extend(said)
            return None

        results, _ = hint.compose(decision.results, config.hint_size, config.min_score)
        names = {file.path: path_key(file.name) for file in index.corpus.files}
        return Outcome(
            notes=list(dict.fromkeys(names[result.path] for result in results))[:DEPTH],
            hinted=[names[result.path] for result in results if result.hinted],
            seconds=time.perf_counter() - began + (judge.seconds_saved - saved_before if judge else 0),
            tokens=(trial.tokens if searches else 0) + (decision.judge.decoded_tokens if decision.judge else 0),
        )

    return run
