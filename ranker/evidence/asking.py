"""Two questions for each tool call, over one shared state that holds the conversation without any output."""

from collections.abc import Sequence
from dataclasses import dataclass

from memory_index.base import Run
from memory_index.base.text import one_line
from memory_index.redaction import redact
from ranker.evidence.session import Pair, Turn
from ranker.judges import Task, Verdict
from ranker.judges.checks import CheckedJudge

TASK = Task(
    opening="A coding agent's context is being compacted. This is its conversation, without the tools' output:",
    question="Is the following statement about one of its tool calls true, given what the agent will do next?",
    candidate="Statement",
    search="Given a coding agent's conversation, retrieve the tool calls and results that it still needs",
    rating="Is each of these statements about its tool calls true, given what the agent will do next?",
)
_NEWEST_TURNS = 8
_RESULT_CHARACTERS = 240
_REDACTED_CHARACTERS = 20_000  # of a result, so that a secret in its opening is seen whole
# For each stage, the characters left to an older turn of each role. The first stage that fits is used.
_STAGES = (
    {"user": 4000, "assistant": 4000, "summary": 8000, "call": 200},
    {"user": 600, "assistant": 200, "summary": 2000, "call": 80},
    {"user": 300, "assistant": 0, "summary": 1000, "call": 0},
)


@dataclass(frozen=True)
class CallScores:
    call: float  # log-odds that it is still necessary to know of the call
    result: float  # and that its whole result is still needed


def fitted_state(turns: Sequence[Turn], characters: int) -> str:
    """Fit the turns into a size: older ones shrink in stages, and then the oldest go."""
    lines: list[str] = []
    said = [(turn.role, turn.redacted) for turn in turns]
    for older in _STAGES:
        stages = [older] * (len(turns) - _NEWEST_TURNS) + [_STAGES[1]] * _NEWEST_TURNS
        limits = [(role, text, stage[role]) for (role, text), stage in zip(said, stages, strict=False)]
        lines = [f"[{role}] {one_line(text, limit)}" for role, text, limit in limits if limit]
        if sum(map(len, lines)) + len(lines) <= characters:
            break
    return "\n".join(lines)[-characters:]


def ask(
    judge: CheckedJudge, turns: Sequence[Turn], pairs: Sequence[Pair], run: Run
) -> tuple[list[CallScores | None], Verdict | None]:
    """Score each pair that the judge reaches. The pairs come likeliest first."""
    statements = []
    for pair in pairs:
        call = f"{pair.tool} {pair.label}"
        opening = one_line(redact((pair.text or "")[:_REDACTED_CHARACTERS]), _RESULT_CHARACTERS)
        statements += [
            f"The agent still needs to know that it made this call, with these arguments: {call}",
            f"The agent still needs the full {'error' if pair.is_error else 'result'} of {call}\nIt begins: {opening}",
        ]
    state = fitted_state(turns, judge.judge.profile.state_characters) or "(empty)"
    if not (verdict := judge.ask(state, statements, run, TASK)):
        return [None] * len(pairs), None
    both = zip(verdict.scores[::2], verdict.scores[1::2], strict=True)
    return [None if call is None or result is None else CallScores(call, result) for call, result in both], verdict
