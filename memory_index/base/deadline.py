"""One time limit, handed down to every step of a run."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    ends_at: float = math.inf  # on the time.monotonic() clock

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls() if seconds is None else cls(time.monotonic() + seconds)

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.ends_at)

    @property
    def remaining(self) -> float:
        return max(0.0, self.ends_at - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining == 0

    @property
    def lock_timeout(self) -> float:
        """The remaining time as filelock wants it, where -1 waits for ever."""
        return self.remaining if self.is_set else -1

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, for a step that must leave time for later ones."""
        return Deadline.after(self.remaining * fraction) if self.is_set else self


NO_DEADLINE = Deadline()
