"""Notes that are near copies of one another, found by MinHash in time that grows with the notes' size."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from memory_index.corpus import Corpus

SHORTEST_COPY = 40  # bytes; a shorter text may be the same by chance
_ALIKE = 0.7  # the share of their pairs of words that two copies have in common
_BANDS, _ROWS = 8, 3  # two notes are compared if all the hashes of any one band agree
_COMPARED = 4  # earlier notes in each band, so that a crowd from one template costs no more than others


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def near_copies(corpus: Corpus, text_of: Callable[[int], str]) -> Iterator[tuple[int, int, float]]:
    """Yield the number of each copy, that of the oldest note which it copies, and how alike they are."""

    @cache
    def pairs(number: int) -> frozenset[tuple[str, str]]:
        words = words_of(text_of(number))
        return frozenset(pairwise(words) if len(" ".join(words).encode()) >= SHORTEST_COPY else ())

    def likeness(one: int, other: int) -> float:
        shared = len(pairs(one) & pairs(other))
        return shared / max(len(pairs(one)) + len(pairs(other)) - shared, 1)

    hashes = _least_hashes(corpus)
    originals: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number in sorted(range(len(corpus.files)), key=lambda number: corpus.files[number].modified):
        bands = [originals[band, *hashes[number][band * _ROWS : (band + 1) * _ROWS]] for band in range(_BANDS)]
        alike = {other: likeness(number, other) for band in bands for other in band[-_COMPARED:]}
        if alike and alike[closest := max(alike, key=alike.__getitem__)] >= _ALIKE:
            yield number, closest, alike[closest]
        else:
            for band in bands:
                band.append(number)


def _least_hashes(corpus: Corpus) -> list[list[int]]:
    """Hash each note's terms in several ways, and keep the least of each: (notes, bands * rows)."""
    if not len(corpus.terms):
        return [[0] * _BANDS * _ROWS] * len(corpus.files)
    counts = np.diff(corpus.posting_ends, prepend=0)
    # The card has the note's name, which a copy does not share. One more posting ends the last note.
    is_card = np.append(np.repeat(np.isin(np.arange(len(counts)), corpus.starts), counts), True)
    terms = np.append(corpus.terms, np.uint32(0))
    firsts = (corpus.posting_ends - counts)[corpus.starts]
    factors = np.random.default_rng(0).integers(2**32, size=_BANDS * _ROWS, dtype=np.uint32) | 1
    least = [np.minimum.reduceat(np.where(is_card, np.uint32(2**32 - 1), terms * factor), firsts) for factor in factors]
    return list(np.transpose(least).tolist())
