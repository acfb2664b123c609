"""From notes to blocks: which block stands for a note, and with what score."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from memory_index.base import Split
from memory_index.base.arrays import Floats
from memory_index.base.text import one_line, printable
from memory_index.parse.markdown import pieces
from memory_index.parse.notes import Block, Note
from memory_index.sources import NoteFile
from memory_index.terms import terms
from ranker.results import Result
from ranker.scoring.fusion import Fused, fade
from ranker.scoring.retrieve import POOL_NOTES, Search
from ranker.state.intent import ROUTINE
from ranker.state.query import Query

_BYTES_PER_TOKEN = 4
_CARD_CHARACTERS = 180
_BLOCKS_PER_NOTE = 2
_MAX_PASSAGES = 1000  # of one note, the best by search, so that a huge one does not slow every query
_MAX_ASIDES = 2000
_WIDENED = 10  # leading blocks whose range may take in an aside
_SECOND_BLOCK_LAG = 2.5  # in units of relevance. A second block tells the reader less than another note does.
_NO_TOPIC = 0.1  # the share of its score that a block keeps for a greeting
_SET_ASIDE_LAG = 3.0  # behind the note that takes its place, which puts it under the default bar
_COPY_BYTES = 40  # a shorter text may be the same by chance
_SUCCESSORS = 10  # notes among which one is looked for
_SUCCESSOR_WORDS = 0.4  # the share that it needs of the state's words that the retired note holds


@dataclass(frozen=True)
class Candidate:
    number: int  # of its note, in the snapshot
    file: NoteFile
    block: Block
    passage: str  # the block's best match: its place in the note on the first line, then its text
    lag: float  # how far it is behind its note's best block
    note: Note

    @property
    def retired(self) -> str:
        return self.note.retired

    def as_whole_note(self) -> "Candidate":
        return replace(self, block=self.note.whole or self.block, lag=0)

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
    is_set_aside: bool = False  # as a copy, or for the note that replaced it


@dataclass(frozen=True)
class ScoredBlock:
    result: Result
    candidate: Candidate
    note: RankedNote


def leading_notes(fused: Fused, count: int) -> list[RankedNote]:
    """Load and score the most relevant notes. A copy, or a note that another has replaced, falls behind."""
    notes: list[RankedNote] = []
    originals: dict[str, float] = {}  # the relevance of the first note with each text
    copies = 0
    for at in np.argsort(-fused.relevance, kind="stable").tolist():
        if len(notes) - min(copies, POOL_NOTES) >= max(count, _SUCCESSORS):
            break
        if blocks := candidates_of(fused.search, number := int(fused.notes[at])):
            relevance, words = float(fused.relevance[at]), re.findall(r"\w+", blocks[0].block.text.casefold())
            # A note that the context has chosen may share its best block with others, and still be no copy.
            if is_copy := (text := " ".join(words)) in originals and number not in fused.reasons:
                relevance, copies = min(relevance, originals[text]) - 2 * _SET_ASIDE_LAG, copies + 1
            elif len(text.encode()) >= _COPY_BYTES and not blocks[0].retired:
                originals.setdefault(text, relevance)
            parts = {name: float(values[at]) for name, values in fused.parts.items() if at < len(values)}
            notes.append(RankedNote(blocks, 0, relevance, parts, is_set_aside=is_copy))
    for at, note in enumerate(notes):
        if note.blocks[0].retired and (heir := _successor(note.blocks[0], notes[:_SUCCESSORS], fused)) is not None:
            notes[heir] = replace(notes[heir], relevance=max(notes[heir].relevance, note.relevance))
            relevance = min(note.relevance, notes[heir].relevance - _SET_ASIDE_LAG)
            notes[at] = replace(note, relevance=relevance, is_set_aside=True)
    notes.sort(key=lambda note: -note.relevance)
    return [replace(note, score=float(fused.score(notes[0].relevance - note.relevance))) for note in notes[:count]]


def _successor(own: Candidate, notes: list[RankedNote], fused: Fused) -> int | None:
    """Find the place of a current note on a retired one's topic, or of the one note that it links to."""
    words = (fused.search.query.term_weights.keys() - ROUTINE).intersection(terms(own.passage))
    links = fused.search.mentions.linked_from(own.number)

    def is_successor(other: Candidate) -> bool:
        shared = len(words.intersection(terms(other.passage)))
        is_alike = shared >= max(min(len(words), 2), 1, _SUCCESSOR_WORDS * len(words))
        return not other.retired and (is_alike or links == [other.number])

    return next((at for at, other in enumerate(notes) if is_successor(other.blocks[0])), None)


def best_blocks(notes: list[RankedNote], fused: Fused, split: Split) -> list[ScoredBlock]:
    """List the notes' best blocks by score, leaving out any note that was deleted while the judge ran."""
    faded = [
        (float(note.score * fade(rank * _SECOND_BLOCK_LAG + candidate.lag)), candidate, note)
        for note in notes
        for rank, candidate in enumerate(_blocks_to_show(note, fused, split))
    ]
    scored: list[ScoredBlock] = []
    listed: Counter[str] = Counter()
    for score, candidate, note in sorted(faded, key=lambda entry: -entry[0]):
        if len(scored) < _WIDENED and not listed[candidate.file.path]:
            candidate = _with_the_words(candidate, fused.search)
        path, block = candidate.file.path, candidate.block
        listed[path] += 1
        if listed[path] <= _BLOCKS_PER_NOTE and os.path.isfile(path):  # noqa: PTH113 - never raises
            shown = score * (1 if fused.may_hint else _NO_TOPIC)
            result = Result(path, block.heading, block.start_line, block.end_line, block.description, shown)
            scored.append(ScoredBlock(result, candidate, note))
    return scored


def _with_the_words(own: Candidate, search: Search) -> Candidate:
    """Take in the line of a field or a heading, if that has the state's words and the block itself has none."""
    wanted, note = search.query.term_weights.keys(), own.note
    shared = [(wanted & terms(text), number, line) for number, line, text in note.asides[:_MAX_ASIDES]]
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


def _blocks_to_show(note: RankedNote, fused: Fused, split: Split) -> list[Candidate]:
    """Give the best blocks, or the whole note if the context chose it and no part answers better than another."""
    number = note.blocks[0].number
    is_chosen_whole = number in fused.reasons and number not in fused.matching and len(note.blocks) > 1
    return (
        [note.blocks[0].as_whole_note()] if is_chosen_whole or split is Split.NOTES else note.blocks[:_BLOCKS_PER_NOTE]
    )


def candidates_of(search: Search, number: int) -> list[Candidate]:
    """List a note's blocks, best first."""
    note = search.snapshot.note(number)
    if note is None:
        return []
    scores = search.passage_scores[search.corpus.passages_of(number)]  # (its passages,), with the card first
    # The card says what the whole note is about, and so nothing of which part answers.
    scores[0] = scores.min()
    looked_at = np.array(sorted({0, *np.argsort(-scores, kind="stable")[:_MAX_PASSAGES].tolist()}))
    scores = scores[looked_at]
    scores += np.ptp(scores) * _answers(search, number, note, looked_at.tolist())
    lags: dict[int, float] = {}
    shown: dict[int, str] = {}
    order = np.argsort(-scores, kind="stable")
    for at, lag in zip(looked_at[order].tolist(), (scores.max() - scores[order]).tolist(), strict=True):
        lags.setdefault(note.passages[at].block, lag)
        if at:
            shown.setdefault(note.passages[at].block, note.passages[at].text)
    file, card = search.corpus.files[number], note.passages[0].text
    return [Candidate(number, file, note.blocks[at], shown.get(at, card), lag, note) for at, lag in lags.items()]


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
