"""The same cases against smaller and larger memories."""

import copy
import random
from itertools import compress

import numpy as np

from memory_index.base.text import path_key
from memory_index.corpus import Corpus
from memory_index.index import Snapshot
from memory_index.sources import NoteFile
from ranker.evaluate.suite import Case

FEW_NOTES = 5


def few_notes(files: list[NoteFile], case: Case) -> list[NoteFile]:
    """Choose up to two of the case's relevant notes, and random others."""
    chance = random.Random(case.id)
    ordered = sorted(files, key=lambda file: (-case.relevant.get(path_key(file.name), 0), chance.random()))
    relevant = ordered[: min(2, len(case.relevant))]
    return relevant + ordered[len(case.relevant) :][: FEW_NOTES - len(relevant)]


def narrowed(snapshot: Snapshot, files: list[NoteFile]) -> Snapshot:
    """Make a snapshot that holds only some of the notes."""
    whole, wanted = snapshot.corpus, {file.path for file in files}
    is_kept = np.array([file.path in wanted for file in whole.files])  # (notes,)
    passages = is_kept[whole.notes]
    term_counts = np.diff(whole.posting_ends, prepend=0)
    postings, sizes = np.repeat(passages, term_counts), np.bincount(whole.notes)[is_kept]
    part = copy.copy(snapshot)
    part.corpus = Corpus(
        files=list(compress(whole.files, is_kept)),
        ids=list(compress(whole.ids, is_kept)),
        starts=np.cumsum(sizes) - sizes,
        notes=np.repeat(np.arange(len(sizes)), sizes),
        keys=whole.keys[passages],
        lengths=whole.lengths[passages],
        posting_ends=np.cumsum(term_counts[passages]),
        terms=whole.terms[postings],
        counts=whole.counts[postings],
    )
    return part
