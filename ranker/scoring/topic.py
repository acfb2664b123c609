"""The text signals to one relevance for each note, and to the confidence that any note fits the topic at all."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memory_index.base.arrays import Floats, sigmoid, standardise
from ranker.scoring.signals import SIGNALS, Pool

_CONFIDENCE_NOTES = 3
_LARGEST_FITTED_PASSAGES = 3000  # confidence falls with the memory's size, but that is not extrapolated


@dataclass(frozen=True)
class Topic:
    pool: Pool
    parts: dict[str, Floats]  # (pool,): what each signal adds to the relevance
    confidence: float

    @cached_property
    def relevance(self) -> Floats:
        return np.asarray(np.sum(list(self.parts.values()), axis=0))


def match_topic(pool: Pool, signals: dict[str, float], confidence: dict[str, float]) -> Topic:
    topic = Topic(pool, {name: signals[name] * values for name, values in features(pool, signals).items()}, 0)
    known = confidence_features(pool, topic.relevance) | {"intercept": 1.0}
    return replace(topic, confidence=float(sigmoid(sum(weight * known[name] for name, weight in confidence.items()))))


def features(pool: Pool, weights: dict[str, float]) -> dict[str, Floats]:
    """Compute and standardise each weighted signal that has something to say: (pool,)."""
    found = {}
    for name, signal in SIGNALS.items():
        if not signal.is_prior and (values := signal.score(pool)) is not None:
            found[name] = standardise(values)
            pool = replace(pool, relevance=pool.relevance + weights[name] * found[name])
    return found


def confidence_features(pool: Pool, relevance: Floats) -> dict[str, float]:
    """Measure how well the leading notes match in absolute terms. Relevance cannot say: some note always leads."""
    search, corpus = pool.search, pool.search.corpus
    leaders = pool.notes[np.argsort(-relevance, kind="stable")[:_CONFIDENCE_NOTES]]

    def best(note_values: Floats) -> float:
        return float(np.nan_to_num(np.fmax.reduce(note_values[leaders])))

    match = best(corpus.best_per_note(search.keywords.passages))
    return ({"cosine": best(corpus.best_per_note(search.dense.cosines))} if search.dense else {}) | {
        "keyword_match": math.log1p(match / math.log(2 + len(corpus.notes))),
        "coverage": best(search.keywords.coverage),
        "known_terms": search.keywords.known,
        "state_size": math.log1p(sum(search.query.term_weights.values())),
        "memory_size": math.log(min(len(corpus.notes), _LARGEST_FITTED_PASSAGES)),
    }
