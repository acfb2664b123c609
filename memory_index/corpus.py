"""Every passage of every note as flat arrays, so that a search is a few vector operations at any size."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from memory_index.base import Deadline
from memory_index.base.arrays import Floats, Ints
from memory_index.note import Note
from memory_index.sources import NoteFile
from memory_index.terms import aliases, term_id, terms
from memory_index.vectors import Vectors

_PASSAGE = np.dtype([("key", "<i8"), ("length", "<i4"), ("terms", "<i4")])
_POSTING = np.dtype([("term", "<u4"), ("count", "<u2")])
_ALWAYS_PACKED = 50  # passages, so that an ordinary note is never left half done

Postings = dict[int, tuple[int, bytes]]  # by a passage's key: its length, and its packed postings


def content_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8], signed=True)


def pack_note(note: Note, secrets: str, known: Postings, deadline: Deadline) -> tuple[bytes, bytes, bool]:
    """Pack a note's passages, and their postings one passage after another. Also tell whether none lacks those.

    Only passages that are not `known` are read, so a long journal costs little to extend, or to finish in several runs.
    What was redacted counts for the card, by its hashed terms alone: it may be an id that people search for.
    """
    keys = [content_key(one.text + ("" if at else secrets)) for at, one in enumerate(note.passages)]
    is_whole = True
    for done, at in enumerate(range(0, -len(keys), -1)):  # the card, and then from the end, where a log is newest
        if keys[at] in known:
            continue
        if done >= _ALWAYS_PACKED and deadline.passed:
            is_whole = False
            break
        text = note.passages[at].text
        own = terms(text)
        others = aliases(text) + (sorted(set(terms(secrets))) if secrets and not at else [])
        counts = Counter(map(term_id, own)) | Counter(map(term_id, others))
        known[keys[at]] = len(own), np.array(list(counts.items()), _POSTING).tobytes()
    rows = [known.get(key, (0, b"")) for key in keys]
    passages = [(key, length, len(own) // _POSTING.itemsize) for key, (length, own) in zip(keys, rows, strict=True)]
    return np.array(passages, _PASSAGE).tobytes(), b"".join(own for _, own in rows), is_whole


def postings_by_key(passages: bytes, postings: bytes) -> Postings:
    found, start = {}, 0
    for key, length, count in np.frombuffer(passages, _PASSAGE).tolist():
        if count:
            found[key] = length, postings[start : (start := start + count * _POSTING.itemsize)]
    return found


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
    globs: dict[int, list[str]] = field(default_factory=dict)  # by note: of the files that it governs
    folders: dict[int, list[str]] = field(default_factory=dict)  # by passage: the projects that it is for, if not all
    left_out: frozenset[int] = frozenset()  # passages that hold no term here
    vectors: dict[str, Vectors] = field(default_factory=dict)  # by embedder, for as long as none is added

    @classmethod
    def unpack(cls, rows: list[tuple[NoteFile, int, bytes, bytes, str | None]]) -> "Corpus":
        passages = np.frombuffer(b"".join(row[2] for row in rows), _PASSAGE)
        postings = np.frombuffer(b"".join(row[3] for row in rows), _POSTING)
        sizes = np.array([len(row[2]) // _PASSAGE.itemsize for row in rows], int)
        if passages["terms"].sum() != len(postings):
            raise ValueError("the postings do not belong to these passages")
        starts = np.cumsum(sizes) - sizes
        scopes = {at: json.loads(row[4]) for at, row in enumerate(rows) if row[4]}
        return cls(
            files=[row[0] for row in rows],
            ids=[row[1] for row in rows],
            starts=starts,
            notes=np.repeat(np.arange(len(rows)), sizes),
            keys=passages["key"],
            lengths=passages["length"],
            posting_ends=np.cumsum(passages["terms"]),
            terms=postings["term"],
            counts=postings["count"],
            globs={note: globs for note, (globs, _) in scopes.items() if globs},
            folders={int(starts[note]) + at: own for note, (_, folders) in scopes.items() for at, own in folders},
        )

    def without(self, passages: list[int]) -> "Corpus":
        """Give one in which these passages hold no term."""
        if not passages:
            return self
        is_left_out = np.zeros(len(self.notes), bool)
        is_left_out[passages] = True
        kept = np.where(is_left_out.repeat(np.diff(self.posting_ends, prepend=0)), 0, self.terms)
        return replace(self, terms=kept, left_out=frozenset(passages))

    def passages_of(self, note: int) -> Ints:
        end = self.starts[note + 1] if note + 1 < len(self.starts) else len(self.notes)
        return np.arange(self.starts[note], end)

    def best_per_note(self, passage_scores: Floats) -> Floats:
        """Reduce (passages,) to (notes,). NaN stands for unknown, and is left only for a note with nothing known."""
        best: Floats = np.fmax.reduceat(passage_scores, self.starts)
        return best
