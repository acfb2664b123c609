"""Which notes to index first when there is no time for all: reading a note is far quicker than parsing it."""

import numpy as np

from memory_index.base.deadline import Deadline
from memory_index.sources import NoteFile, read_bytes

_TERMS = 24
_BYTES = 2**15


def likeliest_first(files: list[NoteFile], weights: dict[str, float], deadline: Deadline) -> list[NoteFile]:
    """By the rare terms that each one holds. Those that hold none, or were not reached, keep their order."""
    terms = sorted(weights, key=lambda term: -weights[term] * min(len(term), 8))[:_TERMS]
    spellings = [term.encode() for term in terms]
    held = np.zeros((len(files), len(terms)), bool)
    for at, file in enumerate(files):
        if deadline.passed:
            break
        try:
            text = read_bytes(file, _BYTES).lower()
        except OSError:  # reported when its turn comes
            continue
        held[at] = [spelling in text for spelling in spellings]
    idf = np.log((len(files) + 1) / (held.sum(axis=0) + 1))
    scores = held @ (idf * [weights[term] for term in terms])
    return [files[at] for at in np.argsort(-scores, kind="stable")]
