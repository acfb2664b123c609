"""Scores for one case, and their means with bootstrap intervals."""

import math
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

DEPTHS = (1, 2, 3, 5, 10)
RESAMPLES = 2000
FEWEST_TO_TELL = 10  # cases, for an interval or a verdict that a person is shown
_CHANCE = 0.02  # of calling noise a gain
_TIE = 1e-9


class Estimate(TypedDict):
    mean: float
    low: float  # low and high bound the 95% interval
    high: float
    cases: int


class Paired(Estimate):
    wins: int
    losses: int
    ties: int


def interval(figure: Estimate, style: str = ".2f") -> str:
    """Spell it for a person. Resampling a few cases, or cases that all agree, would claim a false certainty."""
    if figure["cases"] < FEWEST_TO_TELL or figure["high"] - figure["low"] < _TIE:
        return ""
    return f" [{figure['low']:{style}}, {figure['high']:{style}}]"


def ndcg(gains: Iterable[float], grades: Iterable[float], depth: int = 5) -> float:
    """Compute nDCG from the grades of the ranked notes in order (`gains`), and all the case's `grades`."""

    def discounted(values: Iterable[float]) -> float:
        return sum(value / math.log2(rank + 2) for rank, value in zip(range(depth), values, strict=False))

    return discounted(gains) / discounted(sorted(grades, reverse=True))


def case_metrics(relevant: dict[str, float], notes: Sequence[str], hinted: Sequence[str]) -> dict[str, float]:
    """Compute the metrics that mean something for this case."""
    if not relevant:
        return {"silence": float(not hinted)}
    first = next((rank for rank, note in enumerate(notes[: DEPTHS[-1]], 1) if note in relevant), math.inf)
    right = sum(note in relevant for note in hinted)
    metrics = {
        "ndcg@5": ndcg((relevant.get(note, 0) for note in notes), relevant.values()),
        **{f"hit@{depth}": float(first <= depth) for depth in DEPTHS},
        "precision@3": sum(note in relevant for note in notes[:3]) / 3,
        "mrr": 1 / first,
        "hint_hit": float(right > 0),
    }
    return metrics | {"hint_precision": right / len(hinted)} if hinted else metrics


def bootstrap(groups: Sequence[Sequence[Sequence[float]]], is_pooled: bool = False) -> Estimate:
    """Estimate the mean of the groups' means, or that of all values if `is_pooled`.

    A group is a list of clusters, such as sessions, whose values are not independent. So whole clusters are resampled.
    """
    chance, totals = np.random.default_rng(0), []
    for clusters in groups:
        size = len(clusters)
        drawn = chance.multinomial(size, np.full(size, 1 / size), RESAMPLES)
        times = np.vstack([np.ones(size), drawn])  # row 0 is the sample itself
        totals.append(times @ [(sum(values), len(values)) for values in clusters])
    sums, counts = np.transpose(totals, (2, 0, 1))  # each (groups, 1 + resamples)
    means = sums.sum(axis=0) / counts.sum(axis=0) if is_pooled else (sums / counts).mean(axis=0)
    low, high = np.percentile(means[1:], [2.5, 97.5])
    return Estimate(mean=float(means[0]), low=float(low), high=float(high), cases=int(counts[:, 0].sum()))


def estimate(groups: Sequence[Sequence[float]]) -> Estimate:
    """Bootstrap independent cases."""
    return bootstrap([[[value] for value in values] for values in groups])


def paired(differences: Sequence[Sequence[float]]) -> Paired:
    """Sum up each case's score minus the other arm's, by group."""
    every = np.concatenate(differences)
    wins, losses = int((every > _TIE).sum()), int((every < -_TIE).sum())
    return Paired(**estimate(differences), wins=wins, losses=losses, ties=len(every) - wins - losses)


def is_gain(differences: Sequence[Sequence[float]]) -> bool:
    """Test a gain. The bootstrap's interval is too narrow on a few cases, so a sign-flip test must pass too."""
    weighted = np.concatenate([np.divide(group, len(group)) for group in differences])
    flipped = np.random.default_rng(0).choice((-1, 1), (RESAMPLES, len(weighted))) @ weighted
    return estimate(differences)["low"] > 0 and bool(np.mean(flipped >= weighted.sum() - _TIE) <= _CHANCE)
