"""The reasons to think that a note matters now. Each is one function here, and one weight in `models/fusion.toml`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, Ints, unit
from ranker.scoring.prior import Tuning
from ranker.scoring.retrieve import Search

_NEIGHBOUR_TEMPERATURE = 2.0


@dataclass(frozen=True)
class Pool:
    """The notes that a signal is asked to score, and all that it may look at."""

    search: Search
    tuning: Tuning
    asked_at: float  # nothing later may count
    notes: Ints  # (pool,): numbers in the snapshot
    relevance: Floats  # (pool,): by the signals that come before this one


@dataclass(frozen=True)
class Signal:
    # Gives (pool,) on any scale, with NaN where it cannot tell; or None if it has nothing to say at all.
    score: Callable[[Pool], Floats | None]
    # It is first asked about every note, and its best ones above 0 join the pool, whatever the text search found.
    nominates: bool = False
    # It says nothing of the topic. It comes in units of relevance, needs no weight, and cannot earn a hint alone.
    is_prior: bool = False


def meaning(pool: Pool) -> Floats | None:
    dense = pool.search.dense
    return pool.search.corpus.best_per_note(dense.closeness)[pool.notes] if dense else None


# BM25 has a long tail; the root keeps one strong match from flattening all the others.
def note_keywords(pool: Pool) -> Floats:
    return np.sqrt(pool.search.keywords.notes[pool.notes])


def passage_keywords(pool: Pool) -> Floats:
    return np.sqrt(pool.search.corpus.best_per_note(pool.search.keywords.passages)[pool.notes])


def card_keywords(pool: Pool) -> Floats:
    return np.sqrt(pool.search.keywords.passages[pool.search.corpus.starts[pool.notes]])


def neighbours(pool: Pool) -> Floats | None:
    """Favour a note that resembles the leaders: it is often relevant without sharing a word with the state."""
    if not (dense := pool.search.dense):
        return None
    own = (dense.vectors[pool.search.corpus.passages_of(note)] for note in pool.notes)
    topics = unit(np.stack([unit(rows[rows.any(axis=1)] - dense.centre).sum(axis=0) for rows in own]))  # (pool, width)
    similarity = topics @ topics.T
    np.fill_diagonal(similarity, 0)
    return np.asarray(np.exp((pool.relevance - pool.relevance.max()) / _NEIGHBOUR_TEMPERATURE) @ similarity)


def prior(pool: Pool) -> Floats | None:
    """Favour the notes that the agent has read often and lately, as far as `memhint tune` found that to help."""
    if not (pool.tuning.often or pool.tuning.lately):
        return None
    return pool.tuning.prior([pool.search.corpus.files[note].path for note in pool.notes], pool.asked_at)


# Applied in this order.
SIGNALS = {
    "meaning": Signal(meaning),
    "note_keywords": Signal(note_keywords),
    "passage_keywords": Signal(passage_keywords),
    "card_keywords": Signal(card_keywords),
    "neighbours": Signal(neighbours),
    "prior": Signal(prior, nominates=True, is_prior=True),
}
