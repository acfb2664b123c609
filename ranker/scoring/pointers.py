"""From the table to the hint: which block stands for each note, and the reason that is given for it."""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from memory_index.base import Split
from memory_index.base.arrays import Floats
from memory_index.redaction import redact
from memory_index.terms import terms
from ranker.hint import Pointer, compose
from ranker.results import Result
from ranker.scoring.model import Table
from ranker.scoring.pool import Pool
from ranker.search.blocks import Candidate, candidates_of, with_the_words
from ranker.search.retrieve import Search
from ranker.state import State
from ranker.state.intent import is_routine

_BLOCKS_PER_NOTE = 2
_SECOND_BLOCK_SHARE = 0.4  # of its note's score, at most: it tells the reader less than another note does
_MATCHED_WORDS, _LONGEST_WORD = 3, 30
_SUBJECT_WEIGHT = 3.0  # of a word that says what the note or the block is about


@dataclass(frozen=True)
class RankedNote:
    blocks: list[Candidate]  # best first
    score: float  # the chance that it helps
    parts: dict[str, float] = field(default_factory=dict)  # what each column added; none outside the pool
    verdict: float | None = None  # the judge's raw score
    reason: str = ""  # from the context, if that did more for the note than its text


@dataclass(frozen=True)
class ScoredBlock:
    result: Result
    candidate: Candidate
    note: RankedNote


def leading_notes(table: Table, count: int, verdicts: Floats | None = None) -> list[RankedNote]:
    """Load the best notes. Those outside the pool come last, with a score of 0."""
    rows, notes = {int(number): row for row, number in enumerate(table.pool.numbers)}, []
    for number in table.ranked_numbers[:count]:
        if not (blocks := candidates_of(table.pool.search, number)):
            continue
        if (row := rows.get(number)) is None:
            notes.append(RankedNote(blocks, 0))
            continue
        verdict = None if verdicts is None or np.isnan(verdicts[row]) else float(verdicts[row])
        reason = table.reason(row)
        is_chosen_whole = reason and len(blocks) > 1 and not _is_answered_by_a_part(table.pool, row)
        shown = [blocks[0].as_whole_note()] if is_chosen_whole else blocks
        notes.append(RankedNote(shown, float(table.scores[row]), table.lead_of(row), verdict, reason))
    return notes


def best_blocks(notes: list[RankedNote], search: Search, split: Split) -> list[ScoredBlock]:
    """List the notes' best blocks by score, leaving out any note that was deleted while the judge ran."""
    scored = []
    for note in notes:
        first, *others = [note.blocks[0].as_whole_note()] if split is Split.NOTES else note.blocks[:_BLOCKS_PER_NOTE]
        scored.append((note.score, with_the_words(first, search), note))
        scored += [(note.score * _SECOND_BLOCK_SHARE / (1 + other.margin), other, note) for other in others]
    blocks = []
    listed: Counter[str] = Counter()
    for score, candidate, note in sorted(scored, key=lambda entry: -entry[0]):
        path, block = candidate.file.path, candidate.block
        listed[path] += 1
        if listed[path] <= _BLOCKS_PER_NOTE and os.path.isfile(path):  # noqa: PTH113 - never raises
            result = Result(path, block.heading, block.start_line, block.end_line, block.description, score)
            blocks.append(ScoredBlock(result, candidate, note))
    return blocks


def hint_for(
    blocks: list[ScoredBlock], search: Search, size: int, threshold: float
) -> tuple[list[ScoredBlock], str | None]:
    """Write the hint for the leading blocks that score enough, and mark those that it points to."""
    blocks = [replace(block, result=_redacted(block.result, search.query.state)) for block in blocks]
    best: dict[int, ScoredBlock] = {}
    for block in blocks:
        if block.result.score >= threshold and len(best) < size:
            best.setdefault(block.candidate.number, block)
    chosen, hint = compose([Pointer(block.result, _reason_for(block, search)) for block in best.values()])
    marked = (replace(block.result, hinted=any(block.result is one.result for one in chosen)) for block in blocks)
    return [replace(block, result=result) for block, result in zip(blocks, marked, strict=True)], hint


def _is_answered_by_a_part(pool: Pool, row: int) -> bool:
    """Tell whether one passage, other than the card, holds much of what the state says."""
    passage = pool.best_passages[row]
    return bool(
        passage != pool.search.corpus.starts[pool.numbers[row]] and pool.search.keywords.coverage[passage] > 1 / 3
    )


def _redacted(result: Result, state: State) -> Result:
    safe = state.without_secrets
    return replace(result, heading=safe(result.heading), description=safe(result.description))


def _reason_for(block: ScoredBlock, search: Search) -> str:
    """Say in a few words why a note is hinted. Matches are spelled as in the state, so none gives the note away."""
    reason, candidate, query = block.note.reason, block.candidate, search.query
    if not reason:
        card = search.snapshot.passage_text(int(search.corpus.starts[candidate.number]))
        about = dict.fromkeys(terms(f"{candidate.block.heading}\n{card or ''}"), _SUBJECT_WEIGHT)
        spellings = query.spellings(dict.fromkeys(terms(candidate.passage), 1.0) | about)
        words = [word for word in spellings if len(word) <= _LONGEST_WORD]
        if (public := redact(query.text)) != query.text:
            public = unicodedata.normalize("NFKC", public)  # as the spellings are
            words = [word for word in words if word in public]
        telling = [word for word in words if not is_routine(word)] or words
        reason = f"matches: {', '.join(dict.fromkeys(telling[:_MATCHED_WORDS]))}" if words else "close to the topic"
    return f"{candidate.retired}, no longer holds; {reason}" if candidate.retired else reason
