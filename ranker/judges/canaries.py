"""Plainly relevant and plainly irrelevant notes, which show whether a judge works at all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from memory_index.base.deadline import NO_DEADLINE, Deadline
from ranker.errors import ModelError
from ranker.judges import Judge
from ranker.storage.memo import about_models

_STATES_AND_NOTES = (
    ("The database migration hangs on a table lock.", "Migrations: set lock_timeout before altering a busy table."),
    ("Users are logged out after five minutes.", "Login sessions: the access token expires and must be refreshed."),
    ("The Docker image takes too long to build.", "Docker builds: copy the lock file first, so layers stay cached."),
    ("Invoice totals are off by one cent.", "Money: keep invoice amounts in integer cents, and round once."),
    ("Our emails end up in the spam folder.", "Email delivery: the sending domain needs SPF and DKIM records."),
    ("The button is unreadable in dark mode.", "Dark theme: take text and button colours from the CSS variables."),
)
# Every note is relevant once and irrelevant once, so a judge that likes some notes for any state gains nothing.
PAIRS = tuple((state, note, _STATES_AND_NOTES[at - 3][1]) for at, (state, note) in enumerate(_STATES_AND_NOTES))
_CONSTANT = 1e-6
_IMPOSSIBLE_LOG_ODDS = 35  # about 1e-15


@dataclass(frozen=True)
class CanaryReport:
    scores: list[tuple[float, float]]  # relevant, irrelevant

    @property
    def passed(self) -> int:
        return sum(relevant > irrelevant for relevant, irrelevant in self.scores)

    @property
    def is_sound(self) -> bool:
        """Allow one pair that was missed, or not tried yet."""
        return self.passed >= len(PAIRS) - 1

    @property
    def fault(self) -> str | None:
        scores = [score for pair in self.scores for score in pair]
        if scores and all(score < -_IMPOSSIBLE_LOG_ODDS for score in scores):
            return "it scores everything as practically zero"
        return fault_in(scores)

    def require_no_fault(self, name: str) -> None:
        if self.fault:
            raise ModelError(f"{name} is disabled, because {self.fault}. Its file may be badly converted.")


def fault_in(scores: Sequence[float]) -> str | None:
    """Say why the scores of different candidates cannot be used, if they cannot."""
    if not all(map(math.isfinite, scores)):
        return "its scores are not numbers"
    if len(scores) > 1 and max(scores) - min(scores) < _CONSTANT:
        return "it gives every note the same score"
    return None


def check(judge: Judge, deadline: Deadline = NO_DEADLINE, again: bool = False) -> CanaryReport:
    """Run the pairs that this judge has not met yet, as far as the deadline allows."""
    memo = about_models("canaries")
    known = [] if again else memo.get(judge.identity) or []
    scores = [(relevant, irrelevant) for relevant, irrelevant in known]
    for state, *notes in PAIRS[len(scores) :]:
        relevant, irrelevant = judge.score(state, notes, deadline).scores
        if relevant is None or irrelevant is None:
            break
        scores.append((relevant, irrelevant))
        memo.set(judge.identity, scores)
    report = CanaryReport(scores)
    if report.fault:  # a server may be mended under the same name
        memo.set(judge.identity, None)
    return report
