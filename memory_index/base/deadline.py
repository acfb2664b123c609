"""One time limit, handed down to every step of a run."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass


class Share:
    """The part of the remaining time that each step may take, so that the later ones still get theirs."""

    STDIN = 0.5
    WAIT_FOR_MODELS = 0.5
    INDEX = 0.7
    INDEX_ORDER = 0.6  # of the index's own time
    SEARCH_BEFORE_NAMED_JUDGE = 0.5
    EMBED_STATE = 0.4
    EMBED_NOTES = 0.85
    CANARIES = 0.5
    JUDGE_PRIORS = 0.45
    EVIDENCE_JUDGE = 0.8


@dataclass(frozen=True)
class Deadline:
    ends_at: float = math.inf
    clock: Callable[[], float] = time.perf_counter  # which is the same in every process

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls() if seconds is None else cls(time.perf_counter() + seconds)

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.ends_at)

    @property
    def remaining(self) -> float:
        return max(0.0, self.ends_at - self.clock())

    @property
    def passed(self) -> bool:
        return self.remaining == 0

    @property
    def lock_timeout(self) -> float:
        """Give the remaining time as locks take it, where -1 waits for ever."""
        return min(self.remaining, threading.TIMEOUT_MAX) if self.is_set else -1

    def share(self, fraction: float) -> "Deadline":
        """Make an earlier deadline, for a step that must leave time for later ones."""
        return Deadline(self.clock() + self.remaining * fraction, self.clock) if self.is_set else self


NO_DEADLINE = Deadline()
