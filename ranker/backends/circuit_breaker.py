"""How long a server is waited for. One that hangs would otherwise cost every hint its whole deadline."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from memory_index.base import Deadline
from ranker import storage
from ranker.errors import ModelError, OutOfTimeError

BRIEF_SECONDS = 2.0
_LONGEST_SECONDS = 300
_FIRST_OPEN_SECONDS = 15 * 60  # it doubles with each further timeout
_MOST_DOUBLINGS = 5
_MORE_TIME = 1.5  # a deadline that is so much longer may be all that the server needed


class CircuitBreaker:
    """For one kind of request. It opens when a whole wait brings no answer, and later runs then wait only briefly."""

    def __init__(self, server: str, request: str) -> None:
        self._server = server
        self._key = (server, request)
        self._memo = storage.Memo(storage.cache(), "silences")
        known: tuple[int, float, float] = self._memo.get(self._key) or (0, 0, 0)
        self._timeouts, self._waited, self._open_until = known
        self._has_answered, self._waits_from = False, math.inf

    @contextmanager
    def waiting(self, deadline: Deadline) -> Iterator[float]:
        """Give the seconds that the answer may take. The caller raises TimeoutError when they are over."""
        late = OutOfTimeError(f"{self._server} did not answer in time.")
        if not (seconds := min(deadline.remaining, _LONGEST_SECONDS)):
            raise late
        if not deadline.is_set or seconds >= _MORE_TIME * self._waited:
            self._open_until = 0
        is_brief = time.time() < self._open_until and seconds > BRIEF_SECONDS and not self._has_answered
        try:
            yield BRIEF_SECONDS if is_brief else seconds
        except TimeoutError:
            if is_brief:
                raise ModelError(
                    f"{self._server} still does not answer. It hung before, so it was given only {BRIEF_SECONDS:g} s. "
                    "Check that it works; it is used again as soon as it answers."
                ) from None
            if seconds > BRIEF_SECONDS and not self._has_answered:
                self._record_timeout(seconds)
            raise late from None
        if not self._has_answered and self._timeouts >= 0:
            self._memo.set(self._key, (-1, 0, 0))  # a server that has worked may be only busy, so it gets one more
        self._has_answered = True

    def _record_timeout(self, seconds: float) -> None:
        """Tell later runs. This one goes on waiting as before, since the server may be loading its model."""
        self._waits_from = min(self._waits_from, time.perf_counter() - seconds)
        waited = time.perf_counter() - self._waits_from
        open_for = _FIRST_OPEN_SECONDS * 2 ** min(self._timeouts, _MOST_DOUBLINGS) if self._timeouts >= 0 else 0
        self._memo.set(self._key, (self._timeouts + 1, waited, time.time() + open_for))
