"""A judge's weights, fitted on checkpoints, and what it gains on those that had no part in the fit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base.arrays import Floats
from ranker.evaluate.metrics import ndcg
from ranker.evaluate.sessions import estimate_by_session
from ranker.evaluate.suite import Case, Collection
from ranker.scoring.prior import Proof
from ranker.scoring.rerank import Judged
from ranker.scoring.verdicts import SHORTLIST, JudgeWeights, Shortlist

_NO_JUDGE = np.array([1.0, 1.0, 0.0])  # topic, context and verdict, towards which a few checkpoints are drawn
_PRIOR_PRECISION = np.array([4.0, 4.0, 1.0])
_STEPS, _LONGEST_STEP = 20, 0.3
_BELOW_THE_BAR = 0.1  # the share of checkpoints with a read
_STANDARD_ERRORS = 1.645  # one noisy judge in twenty gets this far
_FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """A checkpoint that a judge has seen, without the notes that were hinted at the time."""

    project: str
    session: str
    shortlist: Shortlist
    gains: Floats  # (notes,): the grade of each, which is 0 unless it was read
    grades: list[float]  # of all that were read, listed or not

    def ndcg(self, weights: JudgeWeights | None) -> float:
        order = np.argsort(-self.shortlist.log_odds(weights), kind="stable") if weights else slice(None)
        return ndcg(self.gains[order], self.grades)


def own_reads(case: Case) -> dict[str, float]:
    """Leave out the reads that our hint caused. Counting them would keep old winners winning."""
    return {path: grade for path, grade in case.relevant.items() if path not in case.hinted}


def trial_of(collection: Collection, case: Case, judged: Judged) -> Trial:
    assert judged.shortlist
    names, read = [collection.key(note.blocks[0].file) for note in judged.notes], own_reads(case)
    kept = np.flatnonzero([name not in case.hinted for name in names])
    gains = np.array([read.get(names[at], 0) for at in kept], float)
    return Trial(collection.project, case.session or case.id, judged.shortlist.only(kept), gains, list(read.values()))


def prove(trials: Sequence[Trial]) -> Proof:
    """Keep a judge that tells more than chance would, and raises the ranking of sessions left out of the fit."""
    sessions = list(dict.fromkeys(trial.session for trial in trials))
    # One long session has no others to be tested on, so its checkpoints take turns.
    folds = [(sessions.index(one.session) if len(sessions) >= _FOLDS else at) % _FOLDS for at, one in enumerate(trials)]
    fitted = [fit([one for one, own in zip(trials, folds, strict=True) if own != fold])[0] for fold in range(_FOLDS)]
    gains = defaultdict(list)
    for at, (trial, fold) in enumerate(zip(trials, folds, strict=True)):
        gains[trial.session if len(sessions) >= _FOLDS else at].append(trial.ndcg(fitted[fold]) - trial.ndcg(None))
    gain, (weights, standard_errors) = estimate_by_session([list(gains.values())], by_project=False), fit(trials)
    helps = standard_errors > _STANDARD_ERRORS and gain["mean"] > 0
    return Proof(
        weights=weights if helps else None, gain=gain["mean"], low=gain["low"], high=gain["high"], cases=len(trials)
    )


def fit(trials: Sequence[Trial]) -> tuple[JudgeWeights, float]:
    """Fit a softmax over each shortlist to the reads. Also give the verdict's weight in standard errors."""
    if not (trials := [trial for trial in trials if trial.gains.any()]):
        return JudgeWeights(1, 1, 0, 0), 0
    spread = float(np.mean([trial.shortlist.said.std() for trial in trials])) or 1
    tables = [np.column_stack([(own := one.shortlist).topic, own.context, own.said / spread]) for one in trials]
    sizes = Counter(trial.project for trial in trials)  # every project counts alike
    weights = _NO_JUDGE.copy()
    for _ in range(_STEPS):
        gradient, hessian = _PRIOR_PRECISION * (weights - _NO_JUDGE), np.diag(_PRIOR_PRECISION)
        for trial, rows in zip(trials, tables, strict=True):
            share = len(trials) / len(sizes) / sizes[trial.project]
            chances = np.exp(rows @ weights - np.logaddexp.reduce(rows @ weights))
            expected = chances @ rows
            gradient = gradient + share * (expected - trial.gains @ rows / trial.gains.sum())
            hessian = hessian + share * ((rows - expected).T * chances) @ (rows - expected)
        step = np.linalg.solve(hessian, gradient)
        weights -= step / max(1, np.abs(step).max() / _LONGEST_STEP)

    topic, context, verdict = (round(max(float(one), 0), 3) for one in weights)
    fitted = JudgeWeights(topic, context, verdict / spread, bar=0)
    totals = [np.logaddexp.reduce(trial.shortlist.log_odds(fitted)[:SHORTLIST]) for trial in trials]
    bar = float(np.quantile(totals, _BELOW_THE_BAR)) / fitted.verdict if verdict else 0
    return replace(fitted, bar=bar), verdict / float(np.sqrt(np.linalg.inv(hessian)[2, 2]))
