"""What one ranking is asked, and all that it finds out. Only `Report.ranking` is public."""

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import NoStateError, UsageError
from ranker.results import Ranking

if TYPE_CHECKING:
    from ranker.judges import Prompts
    from ranker.records.tuning import Tuning
    from ranker.scoring.explain import Reason, WhyNot

KINDS = ("cold", "compaction")


@dataclass(frozen=True)
class Request:
    text: str
    kind: str = "cold"
    top: int = 10
    deadline: Deadline = NO_DEADLINE
    mode: str | None = None  # who asks, for a debug bundle's name; a dry run has none, and leaves no bundle
    trigger: str | None = None  # more exact than the kind, where the host tells
    agent_is_waiting: bool = False  # then the default judge runs only if it is known to pay
    in_context: frozenset[str] = frozenset()  # the real paths of notes that the agent can still see
    context_is_new: bool = False  # the agent's server has not seen this conversation yet
    why_not: str | None = None  # a note whose fate is wanted
    tuning: "Tuning | None" = None  # in place of the stored one
    asked_at: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip("\ufeff\0 \t\r\n"):
            raise NoStateError("The state is empty. Give the user's message or a compaction summary as text.")
        if self.kind not in KINDS:
            raise UsageError(f"kind is {self.kind!r}, but must be one of: {', '.join(KINDS)}.")
        if not isinstance(self.top, int) or self.top < 1:
            raise UsageError(f"top is {self.top!r}, but must be a whole number from 1.")


@dataclass(frozen=True)
class Report:
    ranking: Ranking
    reasons: list["Reason"]  # one for each result
    state: str  # cleaned
    tuning: "Tuning"
    bar: float  # the score that a hint needed
    judge_changed_hint: bool | None  # None if no judge ran
    prompts: "Prompts | None"  # only while debugging
    why_not: "WhyNot | None"


def require_seconds(deadline: float | None) -> None:
    if deadline is not None and not 0 < deadline < math.inf:
        raise UsageError(f"The deadline is {deadline!r}, but must be a number of seconds above 0.")
