"""BM25 over passages and over whole notes, for a query whose terms carry weights."""

from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, Ints
from memory_index.corpus import Corpus
from memory_index.terms import term_id

# (k1, b, least average length). A whole note saturates late: repeating a term is how it shows its topic.
# Without the floor, a crowd of one-line notes would make every ordinary note count as long-winded.
_PASSAGE_BM25 = (1.2, 0.75, 45)
_NOTE_BM25 = (4.0, 0.9, 280)
_FILTER_SIZE = 2**20


@dataclass(frozen=True)
class KeywordScores:
    passages: Floats  # (passages,)
    notes: Floats  # (notes,)
    coverage: Floats  # (notes,): the share of the query's IDF-weighted terms that each holds
    known: float  # the share of the query's weight that any note holds


def keyword_scores(corpus: Corpus, weights: dict[str, float]) -> KeywordScores:
    by_id = {term_id(term): weight for term, weight in weights.items()}
    ids = np.array(sorted(by_id), np.uint32)  # (terms,), as are frequency, idf and weight
    postings, term = _postings_of(corpus, ids)  # (matches,), as are passage and counts
    passage = np.searchsorted(corpus.posting_ends, postings, side="right")
    counts = corpus.counts[postings].astype(float)

    frequency = np.bincount(term, minlength=len(ids))
    idf = np.log1p((len(corpus.notes) - frequency + 0.5) / (frequency + 0.5))
    given = np.array([by_id[int(key)] for key in ids])
    weight = given * idf

    pairs, pair = np.unique(corpus.notes[passage] * len(ids) + term, return_inverse=True)
    note, note_term = np.divmod(pairs, max(1, len(ids)))
    note_lengths = np.bincount(corpus.notes, corpus.lengths).astype(float)
    return KeywordScores(
        passages=_bm25(passage, counts, weight[term], corpus.lengths.astype(float), *_PASSAGE_BM25),
        notes=_bm25(note, np.bincount(pair, counts).astype(float), weight[note_term], note_lengths, *_NOTE_BM25),
        coverage=np.bincount(note, weight[note_term], len(corpus.files)) / max(weight.sum(), 1e-9),
        known=float(given[frequency > 0].sum() / max(given.sum(), 1e-9)),
    )


def _postings_of(corpus: Corpus, ids: Ints) -> tuple[Ints, Ints]:
    """Find the postings of the sorted term ids, and for each one its term's place among them."""
    # A table lookup discards nearly all postings much faster than a binary search could.
    wanted = np.zeros(_FILTER_SIZE, bool)
    wanted[ids % _FILTER_SIZE] = True
    postings = np.flatnonzero(wanted[corpus.terms % _FILTER_SIZE])
    term = np.minimum(np.searchsorted(ids, corpus.terms[postings]), len(ids) - 1)
    exact = ids[term] == corpus.terms[postings]
    return postings[exact], term[exact]


def _bm25(text: Ints, counts: Floats, weights: Floats, lengths: Floats, k1: float, b: float, floor: int) -> Floats:
    saturation = k1 * (1 - b + b * lengths[text] / max(lengths.sum() / max(len(lengths), 1), floor))
    return np.bincount(text, weights * counts * (k1 + 1) / (counts + saturation), len(lengths)).astype(float)
