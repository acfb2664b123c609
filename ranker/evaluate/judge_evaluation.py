"""A judge's weights, fitted on checkpoints, and what it gains on those that had no part in the fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base.arrays import Floats
from ranker.evaluate.fit import Example, fit, grades_of
from ranker.evaluate.metrics import Estimate, bootstrap, ndcg
from ranker.evaluate.suite import Case, Collection
from ranker.scoring.model import NO_NOTE, Table
from ranker.scoring.rerank import Verdicts, with_verdicts
from ranker.tuning import JudgeEvaluation, JudgeWeights

_STANDARD_ERRORS = 1.645  # a one-sided test at 5%
_FOLDS = 5
_RAW = JudgeWeights(1, 1, 1, 0)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint in which the agent read a note. Notes that were hinted at the time have no grade."""

    session: str
    example: Example
    grades: list[float]  # of all that were read, in the pool or not

    def ndcg(self, table: Table) -> float:
        gains = self.example.grades[table.order]
        return ndcg(gains[~np.isnan(gains)], self.grades)


Trial = tuple[Checkpoint, Verdicts]


def own_reads(case: Case) -> dict[str, float]:
    """Leave out the reads that our hint caused, which would make a feedback loop."""
    return {path: grade for path, grade in case.relevant.items() if path not in case.hinted}


def checkpoint_of(collection: Collection, case: Case, table: Table) -> Checkpoint:
    names = (collection.key(table.pool.search.corpus.files[number]) for number in table.pool.numbers)
    grades = grades_of(names, case.relevant, case.hinted)
    # Whatever the agent read, no weight brings back a note that is set aside.
    grades[(table.columns["set_aside"][:NO_NOTE] > 0) & (grades > 0)] = np.nan
    return Checkpoint(case.session or case.id, Example(table, grades), list(own_reads(case).values()))


def evaluate_judge(trials: Sequence[Trial], is_strong: bool) -> JudgeEvaluation:
    """Keep a judge that tells more than chance would, and raises the ranking of sessions left out of the fit."""
    sessions = list(dict.fromkeys(one.session for one, _ in trials))
    # Cross-validate by session, or by checkpoint where there are too few sessions.
    units = [sessions.index(one.session) if len(sessions) >= _FOLDS else at for at, (one, _) in enumerate(trials)]

    def gain_with(by_fold: list[JudgeWeights]) -> Estimate:
        gains = defaultdict(list)
        for (one, verdicts), unit in zip(trials, units, strict=True):
            table = one.example.table
            gains[unit].append(one.ndcg(with_verdicts(table, verdicts, by_fold[unit % _FOLDS])) - one.ndcg(table))
        return bootstrap([list(gains.values())])

    folds = ([one for one, unit in zip(trials, units, strict=True) if unit % _FOLDS != at] for at in range(_FOLDS))
    gain = gain_with([_fit(fold)[0] for fold in folds])
    weights, standard_errors = _fit(trials)
    # The shipped weights know when no note helps, which reads cannot teach. So they stay, unless clearly beaten.
    shipped = trials[0][0].example.table.strong_judge
    if is_strong and (own := gain_with([shipped] * _FOLDS))["low"] > 0 and own["high"] >= gain["mean"]:
        gain, weights, standard_errors = own, shipped, np.inf
    helps = standard_errors > _STANDARD_ERRORS and gain["mean"] > 0
    return JudgeEvaluation(weights if helps else None, gain["mean"], gain["low"], gain["high"], len(trials))


def _fit(trials: Sequence[Trial]) -> tuple[JudgeWeights, float]:
    """Fit the weights to the reads. Also give the verdict's weight in standard errors."""
    spread = float(np.mean([np.nanstd(verdicts.raw) for _, verdicts in trials])) or 1
    features = [
        one.example.table.halves() | {"verdict": with_verdicts(one.example.table, said, _RAW).columns["judge"] / spread}
        for one, said in trials
    ]
    prior = {"topic": (1, 0.5), "context": (1, 0.5), "verdict": (0, 1)}  # a few checkpoints stay close to no judge
    fitted = fit([one.example for one, _ in trials], features, prior)
    topic, context, verdict = (round(max(weight, 0), 3) for weight in fitted.weights.values())
    weights = JudgeWeights(topic, context, verdict / spread, bar=0)
    # A note was needed in all of these, so the judge should seldom make that less likely than the search found it:
    # the inverse of a likelihood ratio has a mean of 1 there.
    tables = [(one.example.table, with_verdicts(one.example.table, said, weights)) for one, said in trials]
    lost = np.array([_need(before.totals) - _need(after.totals) for before, after in tables])
    bar = float(np.log(len(lost)) - np.logaddexp.reduce(lost)) / weights.verdict if verdict else 0
    return replace(weights, bar=bar), verdict / fitted.errors["verdict"]


def _need(totals: Floats) -> float:
    """Give the log-odds of all the notes together, against "no note"."""
    return float(np.logaddexp.reduce(totals[:NO_NOTE]) - totals[NO_NOTE])
