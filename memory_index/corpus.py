"""Every passage of every note as flat arrays, so that a search is a few vector operations at any size."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats, Ints
from memory_index.parse.notes import Note
from memory_index.sources import NoteFile
from memory_index.terms import aliases, term_id, terms

_PASSAGE = np.dtype([("key", "<i8"), ("length", "<i4"), ("terms", "<i4")])
_POSTING = np.dtype([("term", "<u4"), ("count", "<u2")])


def content_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8], signed=True)


def pack_note(note: Note) -> tuple[bytes, bytes]:
    """Pack a note's passages, and their postings one passage after another."""
    passages, postings = [], []
    for passage in note.passages:
        own = terms(passage.text)
        counts = Counter(map(term_id, own)) | Counter(map(term_id, aliases(passage.text)))
        passages.append((content_key(passage.text), len(own), len(counts)))
        postings += list(counts.items())
    return np.array(passages, _PASSAGE).tobytes(), np.array(postings, _POSTING).tobytes()


@dataclass(frozen=True)
class Corpus:
    # For each note:
    files: list[NoteFile]
    ids: list[int]
    starts: Ints  # its first passage, which is its card
    # For each passage:
    notes: Ints
    keys: Ints
    lengths: Ints
    posting_ends: Ints
    # For each posting:
    terms: Ints
    counts: Ints

    @classmethod
    def unpack(cls, rows: list[tuple[NoteFile, int, bytes, bytes]]) -> "Corpus":
        passages = np.frombuffer(b"".join(row[2] for row in rows), _PASSAGE)
        postings = np.frombuffer(b"".join(row[3] for row in rows), _POSTING)
        sizes = np.array([len(row[2]) // _PASSAGE.itemsize for row in rows], int)
        if passages["terms"].sum() != len(postings):
            raise ValueError("the postings do not belong to these passages")
        return cls(
            files=[row[0] for row in rows],
            ids=[row[1] for row in rows],
            starts=np.cumsum(sizes) - sizes,
            notes=np.repeat(np.arange(len(rows)), sizes),
            keys=passages["key"],
            lengths=passages["length"],
            posting_ends=np.cumsum(passages["terms"]),
            terms=postings["term"],
            counts=postings["count"],
        )

    def passages_of(self, note: int) -> Ints:
        end = self.starts[note + 1] if note + 1 < len(self.starts) else len(self.notes)
        return np.arange(self.starts[note], end)

    def best_per_note(self, passage_scores: Floats) -> Floats:
        """Reduce (passages,) to (notes,). NaN stands for unknown, and is left only for a note with nothing known."""
        best: Floats = np.fmax.reduceat(passage_scores, self.starts)
        return best
