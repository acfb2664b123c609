"""A pool's signals to one relevance for each note, and to the confidence that any note fits at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, sigmoid, standardise
from ranker.hub.catalogue import catalogue, read_data
from ranker.scoring.retrieve import Pool

KEYWORDS = "keywords"  # the name of the weights for a ranking without an embedder
_NEIGHBOUR_TEMPERATURE = 2.0
_STRENGTH_NOTES = 3
_FADE = 3.0


@dataclass(frozen=True)
class Weights:
    signals: dict[str, float]
    silence: dict[str, float]  # of the strengths, with an intercept that puts the fitted bar at a score of 0.5


def choose_weights(embedder: str | None, pool: Pool, fitted: dict[str, Any] | None = None) -> Weights:
    """From `fitted`, or else from the shipped `models/fusion.toml`."""
    fitted = fitted or read_data("fusion.toml")
    if pool.similarity is None or embedder is None:
        return Weights(**fitted[KEYWORDS])
    if embedder in fitted:
        return Weights(**fitted[embedder])
    # Standardised signals carry over to another embedder. The scale of its cosines does not.
    return Weights(fitted[catalogue().default_embedder]["signals"], fitted[KEYWORDS]["silence"])


def features(pool: Pool, weights: dict[str, float]) -> dict[str, Floats]:
    standard = {name: standardise(values) for name, values in pool.signals.items()}
    if pool.similarity is not None:
        # A note that resembles the leaders is often relevant without sharing a word with the state.
        first = np.sum([weights.get(name, 0) * values for name, values in standard.items()], axis=0)
        votes = np.exp((first - first.max()) / _NEIGHBOUR_TEMPERATURE)
        standard["neighbours"] = standardise(votes @ (pool.similarity - np.diag(pool.similarity.diagonal())))
    return standard


def parts(pool: Pool, weights: dict[str, float]) -> dict[str, Floats]:
    """What each signal adds to each note's relevance."""
    return {name: weights.get(name, 0) * values for name, values in features(pool, weights).items()}


def relevance(pool: Pool, weights: dict[str, float]) -> Floats:
    return np.asarray(np.sum(list(parts(pool, weights).values()), axis=0))


def strengths(pool: Pool, relevances: Floats) -> dict[str, float]:
    """How well the leading notes match in absolute terms. Relevance cannot say: some note always leads."""
    leaders = np.argsort(-relevances, kind="stable")[:_STRENGTH_NOTES]
    return {name: float(np.nan_to_num(np.fmax.reduce(values[leaders]))) for name, values in pool.strengths.items()}


def confidence(pool: Pool, relevances: Floats, silence: dict[str, float]) -> float:
    known = strengths(pool, relevances) | {"intercept": 1.0}
    return float(sigmoid(sum(weight * known[name] for name, weight in silence.items())))


def fade(lag: Floats | float) -> Floats:
    """The share of the leader's score that is left this far behind it in relevance."""
    return np.asarray(np.exp(-np.asarray(lag) / _FADE))


def scores(relevances: Floats, confidence: float) -> Floats:
    return confidence * fade(relevances.max() - relevances)
