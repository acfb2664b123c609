"""Which blocks the hint points to, and the reason that it gives for each."""

import unicodedata
from dataclasses import replace

from memory_index.redaction import redact
from memory_index.terms import terms
from ranker.hint import Pointer, compose
from ranker.results import Result
from ranker.scoring.candidates import Candidate, ScoredBlock
from ranker.scoring.fusion import Fused
from ranker.state import State
from ranker.state.intent import is_routine

SURE = 0.7
HINTABLE = 20  # leading blocks, however many of them are listed
_MATCHED_WORDS = 3
_SUBJECT_WEIGHT = 3.0  # of a word that says what the note or the block is about
_LONGEST_WORD = 30


def hint_for(blocks: list[ScoredBlock], fused: Fused, size: int, bar: float) -> tuple[list[ScoredBlock], str | None]:
    """Write the hint for the leading blocks that clear the bar, and mark those that it points to."""
    blocks = [replace(block, result=_redacted(block.result, fused.search.query.state)) for block in blocks]
    best: dict[int, ScoredBlock] = {}
    for block in blocks[:HINTABLE]:
        if block.result.score >= bar:
            best.setdefault(block.candidate.number, block)
    pointers = [
        Pointer(block.result, _reason_for(block.candidate, fused), is_unmet=number == fused.unmet)
        for at, (number, block) in enumerate(best.items())
        if at < size or number == fused.unmet
    ]
    chosen, hint = compose(pointers, size)
    marked = (replace(block.result, hinted=any(block.result is one.result for one in chosen)) for block in blocks)
    return [replace(block, result=result) for block, result in zip(blocks, marked, strict=True)], hint


def _redacted(result: Result, state: State) -> Result:
    safe = state.without_secrets
    return replace(result, heading=safe(result.heading), description=safe(result.description))


def is_sure(blocks: list[ScoredBlock], fused: Fused) -> bool:
    """Tell whether the request is a task of its own that a note clearly fits, and no chore or matter of habit."""
    query = fused.search.query
    is_task = fused.chance is None and bool(query.pasted or not query.is_routine)
    return fused.is_requested or (is_task and any(block.result.score >= SURE for block in blocks))


def _reason_for(candidate: Candidate, fused: Fused) -> str:
    """Say in a few words why a note is hinted. Matches are spelled as in the state, so none gives the note away."""
    reason, query = fused.reasons.get(candidate.number), fused.search.query
    if not reason:
        card = fused.search.snapshot.passage_text(int(fused.search.corpus.starts[candidate.number]))
        about = dict.fromkeys(terms(f"{candidate.block.heading}\n{card or ''}"), _SUBJECT_WEIGHT)
        spellings = query.spellings(dict.fromkeys(terms(candidate.passage), 1.0) | about)
        words = [word for word in spellings if len(word) <= _LONGEST_WORD]
        if (public := redact(query.text)) != query.text:
            public = unicodedata.normalize("NFKC", public)  # as the spellings are
            words = [word for word in words if word in public]
        telling = [word for word in words if not is_routine(word)] or words
        reason = f"matches: {', '.join(dict.fromkeys(telling[:_MATCHED_WORDS]))}" if words else "close to the topic"
    return f"{candidate.retired}, no longer holds; {reason}" if candidate.retired else reason
