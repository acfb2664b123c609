"""The blocks that stand for the pool's notes, and what a judge is shown of each."""

from dataclasses import dataclass

import numpy as np

from memory_index.index import OpenIndex
from memory_index.parse.markdown import pieces
from memory_index.parse.notes import Block
from memory_index.sources import NoteFile
from memory_index.terms import terms
from ranker.scoring.retrieve import Pool
from ranker.state.query import Query

_BYTES_PER_TOKEN = 4
# A card speaks for its whole note, so it picks the first block only if no block matches nearly as well.
_CARD_SHARE = 0.5


@dataclass(frozen=True)
class Candidate:
    file: NoteFile
    block: Block
    passage: str  # the block's best match: its place in the note on the first line, then its text
    lag: float  # how far it is behind its note's best block

    def description(self) -> str:
        return " > ".join(filter(None, [self.file.name, self.block.heading])) + f": {self.block.description}"

    def excerpt(self, query: Query, tokens: int) -> str:
        """The part of the passage that shares most with the state, in about this many tokens."""
        place, _, body = self.passage.partition("\n")
        parts = [text for _, _, text in pieces(body.split("\n"), tokens * _BYTES_PER_TOKEN)] or [""]
        best = max(parts, key=lambda text: sum(query.term_weights.get(term, 0) for term in sorted(set(terms(text)))))
        return f"{place}\n{best}"


def candidates_of(index: OpenIndex, pool: Pool, number: int) -> list[Candidate]:
    """A note's blocks, best first."""
    note = index.note(number)
    if note is None:
        return []
    scores = pool.passage_scores[index.corpus.passages_of(number)].copy()
    scores[0] -= (1 - _CARD_SHARE) * max(scores[0] - scores.min(), 0)
    order = np.argsort(-scores, kind="stable").tolist()
    lags: dict[int, float] = {}
    shown: dict[int, str] = {}
    for at in order:
        lags.setdefault(note.passages[at].block, float(scores.max() - scores[at]))
        if at:
            shown.setdefault(note.passages[at].block, note.passages[at].text)
    file = index.corpus.files[number]
    return [Candidate(file, note.blocks[at], shown.get(at, note.passages[0].text), lag) for at, lag in lags.items()]
