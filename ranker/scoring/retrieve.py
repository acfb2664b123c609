"""From all the notes to a pool of the likeliest, with every signal that fusion weighs."""

from dataclasses import dataclass, field

import numpy as np

from memory_index.base.arrays import Floats, Ints, standardise, unit
from memory_index.base.deadline import Deadline
from memory_index.bm25 import KeywordScores, keyword_scores
from memory_index.corpus import Corpus
from memory_index.index import OpenIndex
from ranker.backends.embedder import LocalEmbedder, QueryVectors
from ranker.state.query import Query

# Signals are standardised within the pool, so that they weigh the same among 50 notes as among 5,000.
POOL_NOTES = 48
_CENTRE_PRIOR_PASSAGES = 8
_LARGEST_FITTED_PASSAGES = 3000  # the silence bar rises with the memory's size, but is not extrapolated


@dataclass
class Pool:
    order: Ints  # every note, by the first cheap pass; the pool is its head
    first_scores: Floats  # for every note, from that pass
    passage_scores: Floats  # for every passage; compares passages within a note
    signals: dict[str, Floats] = field(default_factory=dict)  # for each note in the pool; NaN where unknown
    strengths: dict[str, Floats] = field(default_factory=dict)  # likewise, but comparable between queries
    similarity: Floats | None = None  # between the pool's notes
    plain_cosines: Floats | None = None  # for every note, with the state's windows counting alike: the baseline

    @property
    def notes(self) -> Ints:
        return self.order[:POOL_NOTES]


def retrieve(index: OpenIndex, query: Query, embedder: LocalEmbedder | None, deadline: Deadline) -> Pool:
    keywords = keyword_scores(index.corpus, query.term_weights)
    pool = _first_pass(index.corpus, keywords)
    if embedder:
        vectors = embedder.embed_query(query, deadline.share(0.4))
        index.embed(embedder, deadline.share(0.85), lambda: _by_urgency(index.corpus, pool))
        means = index.mean_vectors(embedder)
        if missing := int((~means.any(axis=1)).sum()):
            index.warnings.append(
                f"Only {len(means) - missing} of {len(means)} passages were embedded by the deadline, the best keyword "
                "matches first. The next run goes on from there, and `memhint index` finishes."
            )
        if vectors and missing < len(means):
            pool = _with_vectors(index, keywords, vectors, means)
        elif not missing and query.windows and deadline.is_set:
            index.warnings.append("There was no time to embed the state, so the ranking rests on keywords alone.")
    _add_keyword_signals(pool, index.corpus, keywords, query)
    return pool


def _first_pass(corpus: Corpus, keywords: KeywordScores, closeness: Floats | None = None) -> Pool:
    passages = standardise(keywords.passages) + (0 if closeness is None else standardise(closeness))
    notes = standardise(corpus.best_per_note(passages)) + standardise(np.sqrt(keywords.notes))
    return Pool(np.argsort(-notes, kind="stable"), notes, passages)


def _by_urgency(corpus: Corpus, pool: Pool) -> Ints:
    """Passages in the order to embed them: the best one of each note in the pool, then the rest by score."""
    best = [passages[pool.passage_scores[passages].argmax()] for passages in map(corpus.passages_of, pool.notes)]
    rest = np.argsort(-pool.passage_scores, kind="stable")
    return np.concatenate([best, rest[~np.isin(rest, best)]])


def _add_keyword_signals(pool: Pool, corpus: Corpus, keywords: KeywordScores, query: Query) -> None:
    notes = pool.notes
    best = corpus.best_per_note(keywords.passages)[notes]
    # BM25 has a long tail; the root keeps one strong match from flattening all the others.
    pool.signals |= {
        "note_keywords": np.sqrt(keywords.notes[notes]),
        "passage_keywords": np.sqrt(best),
        "card_keywords": np.sqrt(keywords.passages[corpus.starts[notes]]),
    }
    pool.strengths |= {
        "keyword_match": np.log1p(best / np.log(2 + len(corpus.notes))),
        "coverage": keywords.coverage[notes],
        "known_terms": np.full(len(notes), keywords.known),
        "state_size": np.full(len(notes), np.log1p(sum(query.term_weights.values()))),
        "memory_size": np.full(len(notes), np.log(min(len(corpus.notes), _LARGEST_FITTED_PASSAGES))),
    }


def _with_vectors(index: OpenIndex, keywords: KeywordScores, query: QueryVectors, means: Floats) -> Pool:
    corpus = index.corpus
    unknown = np.where(means.any(axis=1), 0, np.nan)
    # All of a project's notes share a direction. Without it, what is left is what tells them apart.
    centre = means.sum(axis=0) / np.float32((unknown == 0).sum() + _CENTRE_PRIOR_PASSAGES)
    direction = (query.window_weights @ unit(query.windows - centre)).astype(np.float32)
    distances = np.sqrt(np.maximum(1 - 2 * (means @ centre) + centre @ centre, 1e-9))
    closeness = (means @ direction - centre @ direction) / distances + unknown

    pool = _first_pass(corpus, keywords, closeness)
    passages = [passages[unknown[passages] == 0] for passages in map(corpus.passages_of, pool.notes)]
    topics = unit(np.stack([unit(means[own] - centre).sum(axis=0) for own in passages]))
    pool.similarity = topics @ topics.T
    pool.signals["meaning"] = corpus.best_per_note(closeness)[pool.notes]
    pool.strengths["cosine"] = corpus.best_per_note(means @ query.mean + unknown)[pool.notes]
    pool.plain_cosines = corpus.best_per_note(means @ query.windows.mean(axis=0))
    return pool
