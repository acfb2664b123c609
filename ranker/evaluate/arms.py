"""The rankers that are compared. Each turns one trial into an order of notes and a hint of the same size."""

import random
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, standardise
from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import MemhintError
from memory_index.bm25 import keyword_scores
from memory_index.index import OpenIndex
from ranker import hint, storage
from ranker.evaluate.prepare import Trial
from ranker.judges import Judge, Seat, Verdict
from ranker.judges.wording import NOTES, Task
from ranker.records.tuning import UNTUNED, Tuning
from ranker.results import Result
from ranker.scoring import fusion, rerank
from ranker.settings.config import Config, read_text
from ranker.storage.memo import Memo

DEPTH = 10  # notes
NO_JUDGE = "cascade"


@dataclass(frozen=True)
class Outcome:
    notes: list[str]
    hinted: list[str]
    seconds: float
    tokens: int
    judge_seconds: float = 0
    results: list[Result] = field(default_factory=list)  # only from memhint itself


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


def baseline(config: Config, score: Callable[[OpenIndex, Trial], Floats | None], embeds: bool = False) -> Arm:
    def run(index: OpenIndex, trial: Trial) -> Outcome | None:
        began = time.perf_counter()
        if (scores := score(index, trial)) is None:
            return None
        notes = [trial.bank.key(index.corpus.files[at]) for at in np.argsort(-scores, kind="stable")[:DEPTH]]
        seconds = time.perf_counter() - began + (trial.seconds if embeds else 0)
        return Outcome(notes, notes[: config.hint_size], seconds, trial.tokens if embeds else 0)

    return run


def baselines(config: Config) -> dict[str, Arm]:
    arms = {
        name: baseline(config, score) for name, score in (("random", _shuffled), ("recent", _newest), ("bm25", _bm25))
    }
    if config.embedder != "none":
        arms["bm25+embeddings"] = baseline(config, _bm25_and_embeddings, embeds=True)
    return arms


def weights_for(embedder: str | None, held_out: Path | None = None) -> Callable[[Trial], fusion.Weights]:
    """The shipped weights, or those in `held_out` that were fitted without the trial's project."""

    @cache
    def read(path: Path) -> dict[str, Any]:
        try:
            if fitted := tomllib.loads(read_text(path)):
                return fitted
        except tomllib.TOMLDecodeError as error:
            raise MemhintError(f"{path} is not valid TOML: {error}.") from error
        raise MemhintError(f"There are no weights at {path}.")

    def weights(trial: Trial) -> fusion.Weights:
        fitted = read(held_out / f"{trial.bank.project}.toml") if held_out else None
        return fusion.choose_weights(embedder, trial.pool, fitted)

    return weights


class CachedJudge:
    """Remembers verdicts with the time and tokens that they first took, so a run resumes and reports true costs."""

    def __init__(self, judge: Judge) -> None:
        self.name, self.identity, self.profile = judge.name, judge.identity, judge.profile
        self.seconds_saved = 0.0
        self._judge = judge
        self._cache = Memo(storage.cache(), "verdicts")

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict:
        key = (self.identity, state, candidates, task.question)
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


def product_arm(
    config: Config,
    strategy: str,
    seat: Seat | None,
    weights: Callable[[Trial], fusion.Weights],
    warnings: list[str],
    tuning: Tuning = UNTUNED,
) -> Arm:
    """memhint itself, through the code that `rank` runs."""
    judge = CachedJudge(seat.judge) if seat else None
    cached_seat = replace(seat, judge=judge) if seat and judge else None

    def run(index: OpenIndex, trial: Trial) -> Outcome | None:
        searches = strategy == "cascade"
        if (
            searches
            and config.embedder != "none"
            and trial.pool.similarity is None
            and trial.query.windows
            and not trial.bank.is_own
        ):
            return None
        began, saved_before = time.perf_counter(), judge.seconds_saved if judge else 0
        search = rerank.Search(index, trial.pool, trial.query, weights(trial), tuning, trial.case.at)
        said: list[str] = []
        decision: rerank.Decision | None
        if cached_seat and not searches:
            decision = rerank.by_descriptions(search, cached_seat, NO_DEADLINE, said)
        else:
            decision = rerank.cascade(search, cached_seat, DEPTH + len(trial.case.hinted), NO_DEADLINE, said)
        if decision is None or (judge and decision.judge is None):
            warnings.extend(said)
            return None

        results, _ = hint.compose(
            [one.result for one in decision.scored], config.hint_size, tuning.bar(config, decision.judge)
        )
        names = {one.result.path: trial.bank.key(one.candidate.file) for one in decision.scored}
        deciding = time.perf_counter() - began + (judge.seconds_saved - saved_before if judge else 0)
        return Outcome(
            notes=list(names.values())[:DEPTH],
            hinted=[names[result.path] for result in results if result.hinted],
            seconds=deciding + (trial.seconds if searches else 0),
            tokens=(trial.tokens if searches else 0) + (decision.judge.decoded_tokens if decision.judge else 0),
            judge_seconds=deciding if judge else 0,
            results=results[:DEPTH],
        )

    return run
