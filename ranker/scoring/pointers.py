"""From the table to the hint: which block stands for each note, and the reason that is given for it."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from memory_index.base import Split
from memory_index.base.arrays import Floats
from memory_index.note import Note
from ranker.hint import Pointer, compose
from ranker.results import Result
from ranker.scoring.model import Table
from ranker.scoring.pool import Pool
from ranker.scoring.wording import Wording
from ranker.search.blocks import Candidate, candidates_of, with_the_words
from ranker.search.retrieve import Search
from ranker.state import State

_BLOCKS_PER_NOTE = 2
_SECOND_BLOCK_SHARE = 0.4  # of its note's score, at most, since another note would add more

GoneFiles = Callable[[str, Note], list[str]]  # lists the deleted files that the note at a path cites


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
        is_clear = blocks[0].stands_out and (not reason or _is_answered_by_a_part(table.pool, row))
        shown = blocks if is_clear or len(blocks) == 1 else [blocks[0].as_whole_note(), *([] if reason else blocks)]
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
    blocks: list[ScoredBlock], search: Search, size: int, threshold: float, gone: GoneFiles = lambda path, note: []
) -> tuple[list[ScoredBlock], str | None]:
    """Write the hint for the leading blocks that score enough, and mark those that it points to."""
    best: dict[int, int] = {}  # each note's place among the blocks
    for at, block in enumerate(blocks):
        if block.result.score >= threshold and len(best) < size:
            best.setdefault(block.candidate.number, at)
    chosen, hint = compose([_pointer(blocks[at], search, gone) for at in best.values()])
    results = {at: pointer.result for at, pointer in zip(best.values(), chosen, strict=False)}
    safe = (results.get(at) or _redacted(block.result, search.query.state) for at, block in enumerate(blocks))
    return [replace(block, result=result) for block, result in zip(blocks, safe, strict=True)], hint


def _is_answered_by_a_part(pool: Pool, row: int) -> bool:
    """Tell whether one passage, other than the card, holds much of what the state says."""
    passage = pool.best_passages[row]
    return bool(
        passage != pool.search.corpus.starts[pool.numbers[row]] and pool.search.keywords.coverage[passage] > 1 / 3
    )


def _redacted(result: Result, state: State) -> Result:
    safe = state.without_secrets
    return replace(result, heading=safe(result.heading), description=safe(result.description))


def _pointer(block: ScoredBlock, search: Search, gone: GoneFiles) -> Pointer:
    candidate, reason = block.candidate, block.note.reason
    wording = Wording(candidate, search)
    result = replace(block.result, description=wording.description(is_chosen_by_text=not reason), hinted=True)
    if not reason and (lines := wording.lines_of_the_entry()):
        result = replace(result, start_line=lines[0], end_line=lines[1])
    if not reason and (words := wording.matches()):
        reason = f"matches: {', '.join(words)}"
    reason = reason or ("replaces a retired note" if block.note.parts.get("successor", 0) > 0 else "close to the topic")
    if candidate.retired:
        reason = f"{candidate.retired}, no longer holds; {reason}"
    elif names := [PurePath(path).name for path in gone(candidate.file.path, candidate.note)]:
        reason = f"cites {f'{len(names)} missing files' if names[1:] else f'missing file {names[0][-40:]}'}; {reason}"
    return Pointer(_redacted(result, search.query.state), reason)
