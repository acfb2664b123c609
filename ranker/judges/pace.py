"""How much a judge is shown, so that a slow one does less and still meets its deadline."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from memory_index.base import Deadline
from ranker import storage
from ranker.judges import FEWEST_JUDGED, WORTH_WAITING_FOR

FEWEST_STATE_TOKENS = 32
SPEED_HOLDS_SECONDS = 7 * 24 * 3600  # it may have been measured while the machine was busy
_STATE_SHARE = 0.35
PLANNED_SHARE = 0.85


def affordable_tokens(tokens_per_second: float | None, deadline: Deadline) -> float:
    return PLANNED_SHARE * tokens_per_second * deadline.remaining if tokens_per_second else math.inf


def state_tokens(wanted: int, candidates: Sequence[int], affordable: float) -> int:
    """Give the state what the candidates leave, and its share unless the leading ones need that."""
    share = min(_STATE_SHARE * affordable, affordable - sum(candidates[:WORTH_WAITING_FOR]))
    return int(min(wanted, max(FEWEST_STATE_TOKENS, share, affordable - sum(candidates))))


def candidates_within(candidates: Sequence[int], tokens: float) -> int:
    return max(FEWEST_JUDGED, sum(total <= tokens for total in accumulate(candidates)))


class Timing(NamedTuple):
    tokens: int = 0
    seconds: float = 0

    @property
    def speed(self) -> float:
        return self.tokens / self.seconds if self.seconds else 0


class Speedometer:
    """The speed of a judge that runs elsewhere, for one request.

    An answer's time may be all queueing and thinking, which a shorter state would not save. So it shows only the least
    that the judge can read, and nothing is cut until the judge has needed more time than it now has. For a judge that
    `only_reads`, the first timing is enough.
    """

    def __init__(self, identity: str, deadline: Deadline, only_reads: bool) -> None:
        self._memo, self._key = storage.about_models("speeds"), (identity, "timings")
        known = self._memo.get(self._key, SPEED_HOLDS_SECONDS) or ((), ())
        self._best, self._missed = (Timing(*timing) for timing in known)
        self._only_reads = only_reads
        self._is_paced = only_reads or max(self._best.seconds, self._missed.seconds) >= deadline.remaining
        self.affordable = affordable_tokens(self._best.speed if self._is_paced else None, deadline)

    def record(self, answered: Timing) -> None:
        best = max(self._best, answered, key=lambda timing: timing.speed)
        self._save(best, Timing() if answered.tokens >= self._missed.tokens else self._missed)

    def record_miss(self, tokens: int, reached: Timing) -> None:
        """Note that these tokens did not fit. The known speed is given up only if they were chosen by it."""
        missed = max(self._missed, Timing(tokens, 2 * reached.seconds), key=lambda timing: timing.seconds)
        self._save(reached if self._is_paced or not self._best.speed else self._best, missed)

    def _save(self, *timings: Timing) -> None:
        if self._only_reads or timings != (self._best, self._missed):  # a miss may have been thinking, so it must age
            self._memo.set(self._key, timings)
