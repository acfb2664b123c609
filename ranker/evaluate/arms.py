"""The rankers that are compared. Each turns one case into an order of notes and a hint of the same size."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, standardise
from memory_index.base.errors import MemhintError
from memory_index.base.run import Code, Run
from memory_index.bm25 import keyword_scores
from memory_index.terms import terms
from ranker import pipeline
from ranker.evaluate.pinned import CachedJudge, Pinned
from ranker.evaluate.suite import Case
from ranker.hub.spec import Keyword
from ranker.judges.checked import CheckedJudge
from ranker.judges.policy import AS_A_HOOK, PATIENT
from ranker.request import Request
from ranker.results import Result
from ranker.scoring.prior import UNTUNED, Tuning
from ranker.scoring.retrieve import embed_windows
from ranker.settings.config import Config, Strategy, read_table
from ranker.state.query import Query

DEPTH = 10  # notes
NO_JUDGE = "cascade"


@dataclass(frozen=True)
class ArmResult:
    notes: list[str]
    hinted: list[str]
    seconds: float
    tokens: int
    judge_seconds: float = 0
    results: list[Result] = field(default_factory=list)  # only from memhint itself


Arm = Callable[[Pinned, Case], ArmResult | None]
"""None means that the arm fell back: it did not do what its name says, so it is not scored."""


def fell_back(pinned: Pinned, case: Case) -> None:
    return None


def _shuffled(pinned: Pinned, case: Case) -> Floats:
    chance = random.Random(case.id)
    return np.array([chance.random() for _ in pinned.notes.corpus.files])


def _newest(pinned: Pinned, case: Case) -> Floats:
    return np.array([file.modified for file in pinned.notes.corpus.files])


def _bm25(pinned: Pinned, case: Case) -> Floats:
    unweighted = dict.fromkeys(terms(case.state.text), 1.0)
    return pinned.notes.corpus.best_per_note(keyword_scores(pinned.notes.corpus, unweighted).passages)


def _bm25_and_embeddings(pinned: Pinned, case: Case) -> Floats | None:
    if not (embedder := pinned.cached_embedder) or not case.state.text:
        return None
    cosines = pinned.notes.vectors(embedder) @ embed_windows(Query(case.state), embedder).mean(axis=0)  # (passages,)
    return standardise(_bm25(pinned, case)) + standardise(pinned.notes.corpus.best_per_note(cosines))


def baseline(score: Callable[[Pinned, Case], Floats | None]) -> Arm:
    """Make an arm of a function that gives (notes,)."""

    def arm(pinned: Pinned, case: Case) -> ArmResult | None:
        began, before = pinned.spent()
        if (scores := score(pinned, case)) is None:
            return None
        files = pinned.notes.corpus.files
        notes = [pinned.collection.key(files[at]) for at in np.argsort(-scores, kind="stable")[:DEPTH]]
        ended, after = pinned.spent()
        return ArmResult(notes, notes[: pinned.config.hint_size], ended - began, after - before)

    return arm


def baselines(config: Config) -> dict[str, Arm]:
    arms = {"random": baseline(_shuffled), "recent": baseline(_newest), "bm25": baseline(_bm25)}
    return arms if config.embedder == Keyword.NONE else arms | {"bm25+embeddings": baseline(_bm25_and_embeddings)}


def product(
    run: Run,
    judge: CheckedJudge | None = None,
    strategy: Strategy = Strategy.CASCADE,
    tuning: Tuning = UNTUNED,
    held_out: Path | None = None,
) -> Arm:
    """Make an arm of memhint itself. `held_out` has a PROJECT.toml of weights that were fitted without each project."""
    cached = CachedJudge(judge.judge) if judge else None

    def arm(pinned: Pinned, case: Case) -> ArmResult | None:
        collection, own = pinned.collection, Run()
        weights = _read_weights(held_out / f"{collection.project}.toml") if held_out else None
        caller = AS_A_HOOK if collection.is_own else PATIENT
        request = Request(
            case.state, collection.sources, caller, DEPTH, tuning=tuning, weights=weights, asked_at=case.at
        )
        config = pinned.config.model_copy(update={"strategy": strategy if judge else Strategy.CASCADE})
        workspace = replace(
            pinned, config=config, cached_judge=replace(judge, judge=cached) if judge and cached else None
        )
        (began, before), saved = pinned.spent(), cached.seconds_saved if cached else 0
        report = pipeline.rank(workspace, request, own)
        (ended, after), saved = pinned.spent(), cached.seconds_saved - saved if cached else 0

        lacks_vectors = config.embedder != Keyword.NONE and case.state.text and not report.fused.search.dense
        if (lacks_vectors and not collection.is_own) or (
            not report.judged and own.noticed(Code.NO_JUDGE, Code.CUT_SHORT)
        ):
            run.notices.extend(own.notices)
            return None
        ranking = report.ranking
        names = {block.result.path: collection.key(block.candidate.file) for block in report.blocks}
        return ArmResult(
            notes=list(names.values())[:DEPTH],
            hinted=[names[result.path] for result in ranking.results if result.hinted],
            seconds=ended - began + saved,
            tokens=after - before + (ranking.judge.decoded_tokens if ranking.judge else 0),
            judge_seconds=own.timings["judge"] + saved if judge else 0,
            results=ranking.results,
        )

    return arm


def _read_weights(path: Path) -> dict[str, Any]:
    if not (fitted := read_table(path)):
        raise MemhintError(f"There are no weights at {path}.")
    return fitted
