"""Which of a note's blocks match a state, and how a judge is shown them."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.base.text import one_line, printable
from memory_index.note import Block, Note
from memory_index.parse.descriptions import statements
from memory_index.parse.markdown import pieces
from memory_index.sources import NoteFile
from memory_index.terms import terms
from ranker.search.retrieve import Search
from ranker.state.intent import ROUTINE
from ranker.state.query import Query

_CARD_CHARACTERS = 180
_EXCERPT_BYTES = 240
_CLEAR_WORDS, _CLEAR_COSINE = 1.5, 0.1  # the factor and the difference by which a block leads the next
_MOST_PASSAGES = 1000  # of one note, so that a huge one does not slow every query


@dataclass(frozen=True)
class Candidate:
    number: int  # of its note, in the snapshot
    file: NoteFile
    block: Block
    passage: str  # the block's best match: its place in the note on the first line, then its text
    margin: float  # how far it is behind its note's best block
    note: Note
    section: Block  # that matched, also where the block is the whole note
    stands_out: bool  # it clearly answers better than any other of its note's

    @property
    def retired(self) -> str:
        return self.note.retired

    def as_whole_note(self) -> "Candidate":
        return replace(self, block=self.note.whole or self.block, margin=0)

    def description(self) -> str:
        """Give the block as a judge that decides alone is shown it."""
        if self.block is not self.note.whole:
            return " > ".join(filter(None, [self.file.name, self.block.heading])) + f": {self.block.description}"
        if self.block.described_by == "user":
            return f"{printable(self.file.name)}: {self.note.about}"
        return self.card(len(self.note.about) + _CARD_CHARACTERS)

    def card(self, characters: int = _CARD_CHARACTERS) -> str:
        """Give the note's path, and what the whole of it is about. A title that says nothing more is left out."""
        name, about, title = self.file.name, self.note.about, self.as_whole_note().block.heading
        if not set(terms(title)) <= set(terms(f"{name} {about[: characters // 2]}")):
            about = f"{one_line(title, characters // 3).rstrip('….')}. {about}"
        about = f"({self.retired}) {about}" if self.retired else about
        return f"{printable(name)}: {one_line(about, max(characters - len(name), characters // 2))}"

    def card_for(self, query: Query) -> str:
        """Add the sentence of its description that the card cuts off, if that has more of the state's words.

        Such a sentence often says what the note is not for, which only a judge can tell from a match.
        """
        card = self.card()
        if self.as_whole_note().block.described_by not in ("user", "author"):
            return card
        shown = set(terms(card))

        def weight(sentence: str) -> float:
            return sum(query.term_weights.get(term, 0) for term in sorted(set(terms(sentence)) - shown - ROUTINE))

        best = max(statements(self.note.about), key=weight, default="")
        return f"{card} {one_line(best, _CARD_CHARACTERS)}" if weight(best) else card

    def excerpt(self, query: Query) -> str:
        """Choose the part of the passage that shares most with the state."""
        body = self.passage.partition("\n")[2]
        parts = [text for _, _, text in pieces(body.split("\n"), _EXCERPT_BYTES)] or [""]
        return max(parts, key=lambda text: sum(query.term_weights.get(term, 0) for term in sorted(set(terms(text)))))


def with_the_words(own: Candidate, search: Search) -> Candidate:
    """Take in the line of a field or a heading, if that has the state's words and the block itself has none."""
    wanted, note = search.query.term_weights.keys(), own.note
    shared = [(wanted & terms(text), number, line) for number, line, text in note.asides[:_MOST_PASSAGES]]
    words, number, line = max(shared, key=lambda one: len(one[0]), default=(set(), 0, 0))
    if not words or own.block is note.whole:
        return own
    is_chosen_by_meaning = search.dense and words != set(wanted)
    heading = own.block.heading.rpartition(" > ")[2] if own.block.part == 1 else ""
    if is_chosen_by_meaning or wanted & terms(f"{heading}\n{own.block.text}"):
        return own
    block = note.blocks[number]
    first, last = min(block.start_line, line), max(block.end_line, line)
    return replace(own, block=replace(block, start_line=first, end_line=last))


def candidates_of(search: Search, number: int) -> list[Candidate]:
    """List a note's blocks, best first."""
    note = search.snapshot.note(number)
    if note is None:
        return []
    scores = search.passage_scores[search.corpus.passages_of(number)]  # (its passages,), with the card first
    # The card says what the whole note is about, and so nothing of which part answers.
    scores[0] = scores.min()
    looked_at = np.array(sorted({0, *np.argsort(-scores, kind="stable")[:_MOST_PASSAGES].tolist()}))
    scores = scores[looked_at]
    answers = _answers(search, number, note, looked_at.tolist())
    scores += np.ptp(scores) * answers
    margins: dict[int, float] = {}
    shown: dict[int, str] = {}
    order = np.argsort(-scores, kind="stable")
    for at, margin in zip(looked_at[order].tolist(), (scores.max() - scores[order]).tolist(), strict=True):
        margins.setdefault(note.passages[at].block, margin)
        if at:
            shown.setdefault(note.passages[at].block, note.passages[at].text)
    file = search.corpus.files[number]
    card = note.passages[0].text
    best = next(iter(margins))
    owners = np.array([note.passages[at].block for at in looked_at])[1:]

    def best_and_next(values: Floats) -> tuple[float, float]:
        return values[1:][owners == best].max(initial=0), values[1:][owners != best].max(initial=0)

    words, rival_words = best_and_next(answers)
    cosines = search.dense.cosines[search.corpus.passages_of(number)[looked_at]] if search.dense else 0 * answers
    cosine, rival_cosine = best_and_next(cosines)
    is_clear = words > _CLEAR_WORDS * rival_words or cosine > _CLEAR_COSINE + rival_cosine
    is_clear |= not search.corpus.left_out.isdisjoint(search.corpus.passages_of(number))  # the rest is not for here
    return [
        Candidate(
            number, file, note.blocks[at], shown.get(at, card), own, note, note.blocks[at], is_clear and at == best
        )
        for at, own in margins.items()
    ]


def _answers(search: Search, number: int, note: Note, passages: list[int]) -> Floats:
    """Rate each of these passages from 0 to 1 by the state's words that tell it from the rest. The card is first."""
    name_and_title = (passage.text.partition("\n")[0].partition(" > ")[0] for passage in note.passages[:2])
    subject = set(terms("\n".join(name_and_title)))
    weights = search.query.term_weights
    held = [own - subject for own in search.terms_held(search.corpus.passages_of(number)[passages])]
    frequency = Counter(term for own in held[1:] for term in own)
    rates = np.zeros(len(held))
    for at, passage in enumerate(passages[1:], 1):
        heading = terms(note.blocks[note.passages[passage].block].heading.rpartition(" > ")[2]) if held[at] else []
        for term in sorted(held[at]):
            rates[at] += weights[term] * math.log1p(len(held) / frequency[term]) * (1 + (term in heading))
    return rates / max(rates.max(), 1)
