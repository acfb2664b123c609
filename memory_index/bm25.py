"""BM25 over passages and over whole notes, for a query whose terms carry weights."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from memory_index.base.arrays import Floats, Ints
from memory_index.corpus import Corpus
from memory_index.dictionary import Dictionary
from memory_index.terms import term_id, terms
from memory_index.variants import Variants, find_variants

# (k1, b, least average length). A whole note saturates late: repeating a term is how it shows its topic.
# Without the floor, a crowd of one-line notes would make every ordinary note count as long-winded.
_PASSAGE_BM25 = (1.2, 0.75, 45)
_NOTE_BM25 = (4.0, 0.9, 280)
_FIELD_BM25 = (1.2, 0.75, 1)
_FEWEST_TEXTS = 16
_FILTER_SIZE = 2**20


@dataclass(frozen=True)
class KeywordScores:
    passages: Floats  # (passages,)
    notes: Floats  # (notes,)
    coverage: Floats  # (passages,): the share of the query that each holds, counting its weighty and rare terms most
    weights: dict[str, float]  # of each term, with its IDF among the passages
    variants: Variants
    known: float  # the share of the query's weight that any note holds

    def of_fields(self, fields: list[list[str]]) -> Floats:
        """Score short texts that are not in the index, such as paths. Each is given as its terms."""
        owners = {form: term for term, forms in self.variants.forms.items() for form in forms}
        owners |= {term: term for term in self.weights}
        held = (Counter(owners[term] for term in field if term in owners) for field in fields)
        found = [(at, count, self.weights[term]) for at, own in enumerate(held) for term, count in own.items()]
        text, counts, weights = np.array(found, float).reshape(-1, 3).T
        added = weights * _saturated(counts, text.astype(int), np.array(list(map(len, fields))), *_FIELD_BM25)
        return np.bincount(text.astype(int), added, len(fields)).astype(float)


def keyword_scores(
    corpus: Corpus, weights: dict[str, float], text: str = "", english: Dictionary | None = None
) -> KeywordScores:
    """Score the weighted terms. Given the text that they came from, other forms of its words match too."""
    variants = find_variants(text, weights, partial(_held, corpus), english or Dictionary())
    forms, passages, notes = variants.forms, len(corpus.notes), len(corpus.files)
    given = np.array([weights[term] for term in forms])  # (terms,), as are the frequency and both weights
    passage, term, counts = _matches(corpus, forms)  # (matches,)
    is_own = ~_by_folder(corpus, list(forms), passage, term) | (counts > 1)
    weight = given * _idf(np.bincount(term[is_own], minlength=len(forms)), passages)
    added = weight[term] * _saturated(counts, passage, corpus.lengths, *_PASSAGE_BM25)

    pairs, pair = np.unique(corpus.notes[passage] * len(forms) + term, return_inverse=True)
    note, note_term = np.divmod(pairs, max(1, len(forms)))
    note_weight = given * _idf(np.bincount(note_term[np.bincount(pair, is_own) > 0], minlength=len(forms)), notes)
    in_notes = _saturated(np.bincount(pair, counts), note, np.bincount(corpus.notes, corpus.lengths), *_NOTE_BM25)
    return KeywordScores(
        passages=np.bincount(passage, added, passages).astype(float),
        notes=np.bincount(note, note_weight[note_term] * in_notes, notes).astype(float),
        coverage=np.bincount(passage, (given * weight)[term], passages) / max(given @ weight, 1e-9),
        weights=dict(zip(forms, weight.tolist(), strict=True)),
        variants=variants,
        known=float(given[np.bincount(term, minlength=len(forms)) > 0].sum() / max(given.sum(), 1e-9)),
    )


def _by_folder(corpus: Corpus, wanted: list[str], passage: Ints, term: Ints) -> NDArray[np.bool_]:
    """Flag the matches that come from a folder's name. These count once for the word's IDF, not once a note."""
    folders: dict[str, int] = {}
    folder = np.array([folders.setdefault(file.name.rpartition("/")[0], len(folders)) for file in corpus.files], int)
    names = (set(terms(re.sub(r"[-_/]", " ", name))) for name in folders)
    holds = np.array([[one in name for one in wanted] for name in names], bool).reshape(len(folders), len(wanted))
    return np.asarray(holds[folder[corpus.notes[passage]], term])


def _idf(frequency: Ints, texts: int) -> Floats:
    """A word is not common for being in both texts of a tiny memory, so pad that, but keep to its scale."""
    padded = max(texts, _FEWEST_TEXTS)
    scale = math.log(2 + texts) / math.log(2 + padded)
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


def _saturated(counts: Floats | Ints, text: Ints, lengths: Floats | Ints, k1: float, b: float, floor: int) -> Floats:
    """Give BM25's term frequency for each count of a term in a `text`."""
    saturation = k1 * (1 - b + b * lengths[text] / max(lengths.sum() / max(len(lengths), 1), floor))
    return np.asarray(counts * (k1 + 1) / (counts + saturation), float)
