"""The one fitter, for the shipped weights and for `tune`: the likeliest weights, given labelled tables and a prior."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, Ints, sigmoid
from ranker.scoring.model import Table

_STEPS, _LONGEST_STEP, _CONVERGED = 60, 1.0, 1e-4

Features = Mapping[str, Floats]  # each (pool + 1,), as a table's columns are


@dataclass(frozen=True)
class Example:
    table: Table
    grades: Floats  # (pool,): above 0 for a note that helped, and NaN for one of which nothing is known
    of_order: float = 1  # how much it counts for which notes come first
    of_scores: float = 0  # and for whether each note's score is its chance of helping
    shortfall: float = 0  # in log-odds, where the labels miss some of the notes that help


@dataclass(frozen=True)
class Fitted:
    weights: dict[str, float]
    errors: dict[str, float]  # standard errors
    lift: float


def grades_of(names: Iterable[str], relevant: Mapping[str, float], unknown: Container[str] = ()) -> Floats:
    return np.array([np.nan if name in unknown else relevant.get(name, 0) for name in names], float)


def fit(
    examples: Sequence[Example],
    features: Sequence[Features],
    prior: Mapping[str, tuple[float, float]],
    fits_lift: bool = False,
) -> Fitted:
    """Fit a weight for each name in `prior`, which gives its mean and standard deviation, by Fisher scoring.

    Each example's rows have their table's totals, plus each feature times its weight's distance from its mean.
    So with the table's own weights as those means, the fit starts from the model as it is.
    """
    sizes = np.array([len(one.table.totals) for one in examples])
    ends, owner = np.cumsum(sizes), np.repeat(np.arange(len(sizes)), sizes)  # (rows,), as are most arrays below
    columns = [[own.get(name, np.zeros(size)) for own, size in zip(features, sizes, strict=True)] for name in prior]
    rows = np.column_stack([*map(np.concatenate, columns), np.zeros(len(owner))])  # the last weight is the lift
    start = np.concatenate([one.table.totals for one in examples])
    grades = np.concatenate([np.append(one.grades, np.nan) for one in examples])
    is_known, gains = ~np.isnan(grades), np.nan_to_num(grades) ** 2
    all_gains = np.bincount(owner, gains)[owner]
    of_order = np.array([one.of_order for one in examples])[owner] * (all_gains > 0) * is_known
    of_scores = np.array([one.of_scores for one in examples])[owner] * is_known
    lifts = np.array([one.table.lift - one.shortfall for one in examples])[owner]
    means, spreads = np.array([*prior.values(), (0, 10 if fits_lift else 1e-6)]).T

    moved = np.zeros(len(means))
    for _ in range(_STEPS):
        totals = start + rows @ moved
        # The scores: each known note's, against whether it helped.
        shares, slopes = _softmax(totals, rows, ends - sizes, owner)
        scores, slopes[:, -1] = sigmoid(lifts + moved[-1] + shares), 1
        gradient = moved / spreads**2 + slopes.T @ (of_scores * (scores - (gains > 0)))
        information = np.diag(1 / spreads**2) + (slopes.T * of_scores * scores * (1 - scores)) @ slopes
        # The order: a softmax over the known notes alone, against their squared grades.
        shares, slopes = _softmax(np.where(is_known, totals, -1e3), rows, ends - sizes, owner)
        gradient -= slopes.T @ (of_order * gains / np.maximum(all_gains, 1e-9))
        information += (slopes.T * of_order * np.exp(shares)) @ slopes
        step = np.linalg.solve(information, gradient)
        moved -= step / max(1, np.abs(step).max() / _LONGEST_STEP)
        if np.abs(step).max() < _CONVERGED:
            break
    weights = (means + moved).tolist()
    errors = np.sqrt(np.diag(np.linalg.inv(information))).tolist()
    lift = examples[0].table.lift + weights[-1]
    return Fitted(dict(zip(prior, weights, strict=False)), dict(zip(prior, errors, strict=False)), lift)


def _softmax(totals: Floats, rows: Floats, starts: Ints, owner: Ints) -> tuple[Floats, Floats]:
    """Give the logarithm of each row's share within its table, and that logarithm's slope in each weight."""
    shares = totals - np.logaddexp.reduceat(totals, starts)[owner]
    return shares, rows - np.add.reduceat(np.exp(shares)[:, None] * rows, starts)[owner]
