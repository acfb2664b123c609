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
_FIRST_DOUBT_SECONDS = 15 * 60  # it doubles with each further silence
_MOST_DOUBLINGS = 5
_MORE_TIME = 1.5  # a deadline that is so much longer may be all that the server needed


class Patience:
    """For one kind of request. Once a whole wait has brought no answer, later runs wait briefly, until one comes."""

    def __init__(self, server: str, request: str) -> None:
        self._server, self._key, self._memo = server, (server, request), storage.Memo(storage.cache(), "silences")
        known: tuple[int, float, float] = self._memo.get(self._key) or (0, 0, 0)
        self._silences, self._waited, self._doubted_until = known
        self._has_answered, self._waits_from = False, math.inf

    @contextmanager
    def waiting(self, deadline: Deadline) -> Iterator[float]:
        """Give the seconds that the answer may take. The caller raises TimeoutError when they are over."""
        late = OutOfTimeError(f"{self._server} did not answer in time.")
        if not (seconds := min(deadline.remaining, _LONGEST_SECONDS)):
            raise late
        if not deadline.is_set or seconds >= _MORE_TIME * self._waited:
            self._doubted_until = 0
        is_brief = time.time() < self._doubted_until and seconds > BRIEF_SECONDS and not self._has_answered
        try:
            yield BRIEF_SECONDS if is_brief else seconds
        except TimeoutError:
            if is_brief:
                raise ModelError(
                    f"{self._server} still does not answer. It hung before, so it was given only {BRIEF_SECONDS:g} s. "
                    "Check that it works; it is used again as soon as it answers."
                ) from None
            if seconds > BRIEF_SECONDS and not self._has_answered:
                self._note_silence(seconds)
            raise late from None
        if not self._has_answered and self._silences >= 0:
            self._memo.set(self._key, (-1, 0, 0))  # one that has worked may be only busy, so one silence is forgiven
        self._has_answered = True

    def _note_silence(self, seconds: float) -> None:
        """Tell later runs. This one goes on waiting as before, since the server may be loading its model."""
        self._waits_from = min(self._waits_from, time.perf_counter() - seconds)
        waited = time.perf_counter() - self._waits_from
        doubt = _FIRST_DOUBT_SECONDS * 2 ** min(self._silences, _MOST_DOUBLINGS) if self._silences >= 0 else 0
        self._memo.set(self._key, (self._silences + 1, waited, time.time() + doubt))
