"""The first pass: every passage against the state, by keywords and by meaning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memory_index.base import NO_DEADLINE, Code, Deadline, Run, Share
from memory_index.base.arrays import Floats, Ints, standardise, unit
from memory_index.bm25 import KeywordScores, keyword_scores
from memory_index.corpus import Corpus
from memory_index.dictionary import Dictionary
from memory_index.index import Snapshot
from memory_index.languages import languages_of
from memory_index.terms import term_id, terms
from memory_index.vectors import Embedder
from ranker import storage
from ranker.errors import ModelError
from ranker.hub.spec import ModelSource, catalogue
from ranker.search.mentions import Mentions
from ranker.search.scopes import for_other_projects
from ranker.state.query import Query

# Scores are standardised within a pool of this size, so that they weigh the same among 50 notes as among 5,000.
POOL_NOTES = 48
_QUOTING_PASSAGES = 12
_LANGUAGE_CHARACTERS, _LANGUAGE_PASSAGES = 1000, 4  # by which the languages of a state and a note are told


@dataclass(frozen=True)
class Dense:
    """What the embedder found. NaN stands for a passage that is not embedded yet."""

    closeness: Floats  # (passages,): to the state, once the direction that all the notes share is taken out of both
    cosines: Floats  # (passages,): to the state; comparable between queries
    calibrated: Floats | None = None  # those cosines, with 0 for unrelated texts; None where their scale is unknown
    is_translated: bool = False  # the state and its best match are in different languages, and the embedder knows both


@dataclass(frozen=True)
class Search:
    snapshot: Snapshot
    corpus: Corpus  # the snapshot's, in which the passages for other projects match nothing
    query: Query
    keywords: KeywordScores
    dense: Dense | None
    passage_scores: Floats  # (passages,): compares the passages within a note
    note_scores: Floats  # (notes,): chooses the pool

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.snapshot)

    def terms_held(self, passages: Ints) -> list[set[str]]:
        """List the state's terms that each of these passages holds."""
        ends, wanted = self.corpus.posting_ends, self._terms_by_id
        postings = (self.corpus.terms[ends[at - 1] if at else 0 : ends[at]] for at in passages)
        return [{wanted[key] for key in wanted.keys() & own.tolist()} for own in postings]

    @cached_property
    def _terms_by_id(self) -> dict[int, str]:
        return {term_id(term): term for term in self.query.term_weights}


def retrieve(snapshot: Snapshot, query: Query, embedder: Embedder | None, run: Run, embeds_all: bool = True) -> Search:
    query = query.with_quotes(_like_the_paste(snapshot, query)) if query.pasted else query
    elsewhere = for_other_projects(snapshot, query)
    corpus = snapshot.corpus.without(elsewhere)
    keywords = keyword_scores(corpus, query.term_weights, query.text, Dictionary(storage.cache() / "english-v2.json"))
    search = _first_pass(snapshot, corpus, query, keywords, None)
    try:
        dense = _by_meaning(search, embedder, run, embeds_all) if embedder else None
    except ModelError as error:
        run.notify(f"The embedder failed, so search uses keywords alone: {error}", tell_user=True)
        return search
    if not (dense and embedder):
        return search
    for values in (dense.closeness, dense.cosines):
        values[elsewhere] = np.nanmin(values)
    search = _first_pass(snapshot, corpus, query, keywords, dense)
    return replace(search, dense=_calibrated(search, dense, catalogue().embedders.get(embedder.name)))


def embed_windows(
    query: Query, embedder: Embedder, deadline: Deadline = NO_DEADLINE, corrected: Callable[[str], str] = str
) -> Floats:
    """Embed the query's windows in their order, as many as the deadline allows: (windows, width)."""
    rows = [embedder.embed([corrected(window.text)], "state") for window in query.windows if not deadline.passed]
    return unit(np.array(rows).reshape(len(rows), embedder.width))


def _like_the_paste(snapshot: Snapshot, query: Query) -> list[str]:
    """Load the few passages that might quote what the user has pasted."""
    pasted = dict.fromkeys((term for start, end in query.pasted for term in terms(query.text[start:end])), 1.0)
    scores = keyword_scores(snapshot.corpus, pasted).passages
    return [snapshot.passage_text(at) or "" for at in np.argsort(-scores, kind="stable")[:_QUOTING_PASSAGES].tolist()]


def _first_pass(
    snapshot: Snapshot, corpus: Corpus, query: Query, keywords: KeywordScores, dense: Dense | None
) -> Search:
    passages = standardise(keywords.passages) + (standardise(dense.closeness) if dense else 0)
    notes = standardise(corpus.best_per_note(passages)) + standardise(np.sqrt(keywords.notes))
    return Search(snapshot, corpus, query, keywords, dense, passages, notes)


def _by_meaning(search: Search, embedder: Embedder, run: Run, embeds_all: bool) -> Dense | None:
    query, most = search.query, None if embeds_all else POOL_NOTES
    windows = embed_windows(query, embedder, run.deadline.share(Share.EMBED_STATE), search.keywords.variants.corrected)
    search.snapshot.embed(embedder, run.within(Share.EMBED_NOTES), lambda: _by_urgency(search), most)
    vectors = search.snapshot.vectors(embedder)
    if vectors.missing:
        run.notify(
            f"Only {vectors.count - vectors.missing} of {vectors.count} passages are embedded so far, the best "
            "keyword matches first. `memhint index` finishes.",
            Code.VECTORS_PENDING,
        )
    elif query.windows and not len(windows):
        run.notify("There was no time to embed the state, so the ranking rests on keywords alone.", Code.CUT_SHORT)
    if vectors.missing == vectors.count or not len(windows):
        return None

    weights = np.array([window.weight for window in query.windows[: len(windows)]])  # (windows,)
    weights /= weights.sum()
    direction = weights @ unit(windows - vectors.centre)  # (width,)
    closeness = (vectors.dot(direction) - vectors.centre @ direction) / vectors.distances + vectors.unknown
    cosines = vectors.dot(weights @ windows) + vectors.unknown
    return Dense(closeness, cosines)


def _calibrated(search: Search, dense: Dense, source: ModelSource | None) -> Dense:
    """To an English embedder any two texts in another language look alike, so there its cosines have no scale."""
    leader = search.snapshot.note(int(search.note_scores.argmax()))
    written = languages_of("\n".join(one.text for one in leader.passages[:_LANGUAGE_PASSAGES])) if leader else set()
    asked = languages_of(search.query.text[-_LANGUAGE_CHARACTERS:])
    is_foreign = bool(asked or written)
    if not source or (is_foreign and not source.is_multilingual):
        return dense
    calibrated = (dense.cosines - source.unrelated_cosine) / (1 - source.unrelated_cosine)
    return replace(dense, calibrated=calibrated, is_translated=is_foreign and not asked & written)


def _by_urgency(search: Search) -> Ints:
    """Order the passages for embedding: the best one of each likely note, then the rest by score."""
    likely = np.argsort(-search.note_scores, kind="stable")[:POOL_NOTES]
    best = [passages[search.passage_scores[passages].argmax()] for passages in map(search.corpus.passages_of, likely)]
    rest = np.argsort(-search.passage_scores, kind="stable")
    return np.concatenate([best, rest[~np.isin(rest, best)]])
