"""BM25 over passages and over whole notes, for a query whose terms carry weights."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from memory_index.base.arrays import Floats, Ints
from memory_index.corpus import Corpus
from memory_index.terms import term_id
from memory_index.variants import Variants, find_variants

# (k1, b, least average length). A whole note saturates late: repeating a term is how it shows its topic.
# Without the floor, a crowd of one-line notes would make every ordinary note count as long-winded.
_PASSAGE_BM25 = (1.2, 0.75, 45)
_NOTE_BM25 = (4.0, 0.9, 280)
_FEWEST_PASSAGES = 16
_FILTER_SIZE = 2**20


@dataclass(frozen=True)
class KeywordScores:
    passages: Floats  # (passages,)
    notes: Floats  # (notes,)
    coverage: Floats  # (notes,): the share of the query's IDF-weighted terms that each holds
    known: float  # the share of the query's weight that any note holds
    variants: Variants


def keyword_scores(corpus: Corpus, weights: dict[str, float], text: str = "") -> KeywordScores:
    """Score the weighted terms. Given the text that they came from, other forms of its words match too."""
    variants = find_variants(text, weights, partial(_held, corpus))
    forms = variants.forms
    given = np.array([weights[term] for term in forms])  # (terms,), as are frequency, idf and weight
    passage, term, counts = _matches(corpus, forms)  # (matches,)

    frequency = np.bincount(term, minlength=len(forms))
    idf = _idf(frequency, len(corpus.notes))
    weight = given * idf

    pairs, pair = np.unique(corpus.notes[passage] * len(forms) + term, return_inverse=True)
    note, note_term = np.divmod(pairs, max(1, len(forms)))
    note_lengths = np.bincount(corpus.notes, corpus.lengths).astype(float)
    return KeywordScores(
        passages=_bm25(passage, counts, weight[term], corpus.lengths.astype(float), *_PASSAGE_BM25),
        notes=_bm25(note, np.bincount(pair, counts).astype(float), weight[note_term], note_lengths, *_NOTE_BM25),
        coverage=np.bincount(note, weight[note_term], len(corpus.files)) / max(weight.sum(), 1e-9),
        known=float(given[frequency > 0].sum() / max(given.sum(), 1e-9)),
        variants=variants,
    )


def _idf(frequency: Ints, passages: int) -> Floats:
    """A word is not common for being in both passages of a tiny memory, so pad that, but keep to its scale."""
    padded = max(passages, _FEWEST_PASSAGES)
    scale = math.log(2 + passages) / math.log(2 + padded)
    return scale * np.log1p((padded - frequency + 0.5) / (frequency + 0.5))


def _matches(corpus: Corpus, forms: dict[str, set[str]]) -> tuple[Ints, Ints, Floats]:
    """List each passage with each term that it holds in any form, and the count of its commonest form there."""
    owners = {term_id(form): at for at, others in enumerate(forms.values()) for form in others}
    owners |= {term_id(term): at for at, term in enumerate(forms)}
    ids = sorted(owners)
    postings, form = _postings_of(corpus, np.array(ids, np.uint32))
    passage = np.searchsorted(corpus.posting_ends, postings, side="right")
    term = np.array([owners[key] for key in ids], int)[form]
    pairs, pair = np.unique(passage * len(forms) + term, return_inverse=True)
    counts = np.zeros(len(pairs))
    np.maximum.at(counts, pair, corpus.counts[postings].astype(float))
    return *np.divmod(pairs, max(1, len(forms))), counts


def _held(corpus: Corpus, terms: Iterable[str]) -> set[str]:
    by_id = {term_id(term): term for term in terms}
    ids = np.array(sorted(by_id), np.uint32)
    # Not np.unique, which imports numpy.ma: a thirtieth of a hook.
    found = np.flatnonzero(np.bincount(_postings_of(corpus, ids)[1]))
    return {by_id[key] for key in ids[found].tolist()}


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
