"""Judges that run on a server. Each back end speaks one protocol; `judge.py` gives them the common interface."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from memory_index.base.deadline import Deadline
from ranker.judges import Verdict
from ranker.judges.wording import Task

_FLOOR = 1e-12


class Backend(Protocol):
    model: str
    parameters: int | None  # where the server tells

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict:
        """The texts are already cut to size and free of chat markers."""
        ...


def log_odds(yes: Iterable[float], no: Iterable[float]) -> float:
    """From the probabilities of each label's spellings."""
    return math.log(max(sum(yes), _FLOOR)) - math.log(max(sum(no), _FLOOR))
