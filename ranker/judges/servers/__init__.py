"""Judges on a server. Each back end speaks one protocol, and `judge.py` hands it text that is ready to send."""

import math
from collections.abc import Iterable

_FLOOR = 1e-12


def log_odds(yes: Iterable[float], no: Iterable[float]) -> float:
    """Compute the log-odds from the probabilities of each label's spellings."""
    return math.log(max(sum(yes), _FLOOR)) - math.log(max(sum(no), _FLOOR))
