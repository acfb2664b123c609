"""The signals to one relevance for each note, and to the confidence that any note fits at all."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats, Ints, sigmoid, standardise
from memory_index.base.text import path_key
from ranker.hub.spec import catalogue, read_data
from ranker.scoring.prior import Tuning
from ranker.scoring.retrieve import POOL_NOTES, Search
from ranker.scoring.signals import SIGNALS, Pool

KEYWORDS = "keywords"  # the name of the weights for a ranking without an embedder
_NOMINEES = 16  # of each signal
_OUTSIDE_POOL_LAG = 30.0  # in units of relevance, as is _FADE
_FADE = 3.0
_SLOPE_ABOVE_SEARCH = 0.05
_CONFIDENCE_NOTES = 3
_LARGEST_FITTED_PASSAGES = 3000  # confidence falls with the memory's size, but that is not extrapolated


@dataclass(frozen=True)
class Weights:
    signals: dict[str, float]
    confidence: dict[str, float]  # of its features, with an intercept that puts the fitted bar at a score of 0.5


@dataclass(frozen=True)
class Fused:
    """The notes that may be hinted. The pool comes first, and then the rest in the first pass's order."""

    search: Search
    notes: Ints  # (notes,): numbers in the snapshot
    relevance: Floats  # (notes,): only its differences mean anything
    parts: dict[str, Floats]  # (pool,): what each signal added to it
    confidence: float


def choose_weights(search: Search, fitted: dict[str, Any] | None = None) -> Weights:
    """Take the weights for the embedder that ran from `fitted`, or else from the shipped `models/fusion.toml`."""
    fitted = fitted or read_data("fusion.toml")
    signals, confidence = fitted[KEYWORDS]["signals"], fitted[KEYWORDS]["silence"]
    if search.dense:
        # Standardised signals carry over to an embedder that has no table. The scale of its cosines does not.
        own = fitted.get(search.dense.embedder, {})
        signals = signals | fitted[catalogue().default_embedder]["signals"] | own.get("signals", {})
        confidence = own.get("silence", confidence)
    return Weights(signals, confidence)


def fuse(search: Search, weights: Weights, tuning: Tuning, asked_at: float) -> Fused:
    pool, rest = choose_pool(search, tuning, asked_at)
    if not len(pool.notes):
        return Fused(search, rest, np.zeros(0), {}, 0)
    parts = {name: weights.signals[name] * values for name, values in features(pool, weights.signals).items()}
    topical = np.sum(list(parts.values()), axis=0)
    for name, signal in SIGNALS.items():
        if signal.is_prior and (values := signal.score(pool)) is not None:
            parts[name] = values
    relevance = np.sum(list(parts.values()), axis=0)
    # Scores fade with their distance from the leader, so a favourite far ahead would cost the best match its hint.
    relevance -= (1 - _SLOPE_ABOVE_SEARCH) * np.maximum(relevance - topical.max(), 0)
    relevance = np.pad(relevance, (0, len(rest)), constant_values=topical.min() - _OUTSIDE_POOL_LAG)
    known = confidence_features(pool, topical) | {"intercept": 1.0}
    confidence = float(sigmoid(sum(weight * known[name] for name, weight in weights.confidence.items())))
    return Fused(search, np.concatenate([pool.notes, rest]), relevance, parts, confidence)


def choose_pool(search: Search, tuning: Tuning, asked_at: float) -> tuple[Pool, Ints]:
    """Part the notes into the pool and the rest. Those that the agent can still see are in neither."""
    visible = {path_key(os.path.realpath(path)) for path in search.query.state.visible}
    notes = np.argsort(-search.note_scores, kind="stable")
    if visible:
        notes = notes[[path_key(search.corpus.files[note].real) not in visible for note in notes]]
    every = Pool(search, tuning, asked_at, notes, np.zeros(len(notes)))
    is_chosen = np.arange(len(notes)) < POOL_NOTES
    for signal in SIGNALS.values():
        if signal.nominates and len(notes) > POOL_NOTES and (values := signal.score(every)) is not None:
            best = np.argsort(-values, kind="stable")[:_NOMINEES]
            is_chosen[best[values[best] > 0]] = True
    return replace(every, notes=notes[is_chosen], relevance=every.relevance[is_chosen]), notes[~is_chosen]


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


def fade(lag: Floats | float) -> Floats:
    """Compute the share of the leader's score that is left this far behind it in relevance."""
    return np.asarray(np.exp(-np.asarray(lag) / _FADE))
