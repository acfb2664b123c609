"""From notes to blocks: which block stands for a note, and with what score."""

import os
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from memory_index.parse.markdown import pieces
from memory_index.parse.notes import Block
from memory_index.sources import NoteFile
from memory_index.terms import terms
from ranker.results import Result
from ranker.scoring.fusion import Fused, fade
from ranker.scoring.retrieve import Search
from ranker.state.query import Query

_BYTES_PER_TOKEN = 4
# A card speaks for its whole note, so it picks the first block only if no block matches nearly as well.
_CARD_SHARE = 0.5
_BLOCKS_PER_NOTE = 2
_SECOND_BLOCK_LAG = 2.5  # in units of relevance. A second block tells the reader less than another note does.
_NO_TOPIC = 0.1  # the share of its score that a block keeps for a greeting


@dataclass(frozen=True)
class Candidate:
    file: NoteFile
    block: Block
    passage: str  # the block's best match: its place in the note on the first line, then its text
    lag: float  # how far it is behind its note's best block

    def description(self) -> str:
        return " > ".join(filter(None, [self.file.name, self.block.heading])) + f": {self.block.description}"

    def excerpt(self, query: Query, tokens: int) -> str:
        """Choose the part of the passage that shares most with the state, in about this many tokens."""
        place, _, body = self.passage.partition("\n")
        parts = [text for _, _, text in pieces(body.split("\n"), tokens * _BYTES_PER_TOKEN)] or [""]
        best = max(parts, key=lambda text: sum(query.term_weights.get(term, 0) for term in sorted(set(terms(text)))))
        return f"{place}\n{best}"


@dataclass(frozen=True)
class RankedNote:
    blocks: list[Candidate]  # best first
    score: float  # from 0 to 1
    relevance: float = 0  # before any judge
    parts: dict[str, float] = field(default_factory=dict)  # what each signal added; none outside the pool
    verdict: float | None = None  # the judge's raw score


@dataclass(frozen=True)
class ScoredBlock:
    result: Result
    candidate: Candidate
    note: RankedNote


def leading_notes(fused: Fused, count: int) -> list[RankedNote]:
    """Load the most relevant notes. The leader's score is the confidence, and the others' fade from there."""
    notes = []
    for at in np.argsort(-fused.relevance, kind="stable")[:count]:
        if blocks := candidates_of(fused.search, int(fused.notes[at])):
            score = fused.confidence * float(fade(fused.relevance.max() - fused.relevance[at]))
            parts = {name: float(values[at]) for name, values in fused.parts.items() if at < len(values)}
            notes.append(RankedNote(blocks, score, float(fused.relevance[at]), parts))
    return notes


def best_blocks(notes: list[RankedNote], query: Query) -> list[ScoredBlock]:
    """List the notes' best blocks by score, leaving out any note that was deleted while the judge ran."""
    faded = [
        (float(note.score * fade(rank * _SECOND_BLOCK_LAG + candidate.lag)), candidate, note)
        for note in notes
        for rank, candidate in enumerate(note.blocks[:_BLOCKS_PER_NOTE])
    ]
    scored = []
    listed: Counter[str] = Counter()
    for score, candidate, note in sorted(faded, key=lambda entry: -entry[0]):
        path, block = candidate.file.path, candidate.block
        listed[path] += 1
        if listed[path] <= _BLOCKS_PER_NOTE and os.path.isfile(path):  # noqa: PTH113 - never raises
            shown = score * (1 if query.has_topic else _NO_TOPIC)
            result = Result(path, block.heading, block.start_line, block.end_line, block.description, shown)
            scored.append(ScoredBlock(result, candidate, note))
    return scored


def candidates_of(search: Search, number: int) -> list[Candidate]:
    """List a note's blocks, best first."""
    note = search.snapshot.note(number)
    if note is None:
        return []
    scores = search.passage_scores[search.corpus.passages_of(number)]  # (its passages,), with the card first
    scores[0] -= (1 - _CARD_SHARE) * max(scores[0] - scores.min(), 0)
    order = np.argsort(-scores, kind="stable").tolist()
    lags: dict[int, float] = {}
    shown: dict[int, str] = {}
    for at in order:
        lags.setdefault(note.passages[at].block, float(scores.max() - scores[at]))
        if at:
            shown.setdefault(note.passages[at].block, note.passages[at].text)
    file = search.corpus.files[number]
    return [Candidate(file, note.blocks[at], shown.get(at, note.passages[0].text), lag) for at, lag in lags.items()]
