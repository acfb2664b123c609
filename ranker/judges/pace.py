"""How much a judge is shown, so that a slow one does less and still meets its deadline."""

import math
from collections.abc import Sequence
from itertools import accumulate

from memory_index.base import Deadline
from ranker import storage
from ranker.judges import FEWEST_JUDGED

FEWEST_STATE_TOKENS = 32
SPEED_HOLDS_SECONDS = 7 * 24 * 3600  # it may have been measured while the machine was busy
_STATE_SHARE = 0.35
_PLANNED_SHARE = 0.85


def affordable_tokens(tokens_per_second: float | None, deadline: Deadline) -> float:
    return _PLANNED_SHARE * tokens_per_second * deadline.remaining if tokens_per_second else math.inf


def state_tokens(wanted: int, candidates: Sequence[int], affordable: float) -> int:
    """Give the state what the candidates leave, and at least its share."""
    return int(min(wanted, max(FEWEST_STATE_TOKENS, _STATE_SHARE * affordable, affordable - sum(candidates))))


def candidates_within(candidates: Sequence[int], tokens: float) -> int:
    return max(FEWEST_JUDGED, sum(total <= tokens for total in accumulate(candidates)))


class Speedometer:
    """The speed of a judge that runs elsewhere. Large requests count most, since a small one is mostly waiting."""

    def __init__(self, identity: str) -> None:
        self._memo, self._key = storage.about_models("speeds"), (identity, "remote")

    @property
    def tokens_per_second(self) -> float | None:
        tokens, seconds = self._totals()
        return tokens / seconds if seconds else None

    def record(self, tokens: int, seconds: float) -> None:
        earlier_tokens, earlier_seconds = self._totals()
        speed = self.tokens_per_second
        kept = 0 if speed and tokens > 2 * speed * seconds else 0.5  # what was slow, such as loading, is over
        self._memo.set(self._key, (kept * earlier_tokens + tokens, kept * earlier_seconds + seconds))

    def record_failure(self, tokens: int, seconds: float) -> None:
        """Note that these tokens did not fit, so that the next request is half as large."""
        self._memo.set(self._key, (tokens / 2, seconds))

    def _totals(self) -> tuple[float, float]:
        tokens, seconds = self._memo.get(self._key, SPEED_HOLDS_SECONDS) or (0, 0)
        return tokens, seconds
