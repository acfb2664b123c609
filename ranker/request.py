"""What one ranking is asked."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memory_index.base import NoStateError, UsageError
from memory_index.sources import Sources
from ranker.judges.policy import Caller
from ranker.occasions import Occasion
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Past
from ranker.tuning import Tuning


@dataclass(frozen=True)
class Request:
    state: State
    sources: Sources
    caller: Caller
    top: int = 10  # blocks
    depth: int = 0  # notes that are scored even if `top` needs fewer
    mode: str | None = None  # who asks, for a debug bundle's name; a dry run has none, and leaves no bundle
    trigger: str | None = None  # more exact than the state's kind, where the host tells
    tuning: Tuning | None = None  # in place of the stored one
    weights: dict[str, Any] | None = None  # in place of the shipped ones
    asked_at: float = field(default_factory=time.time)
    past: Past | Path = NO_PAST  # or the project whose past is to be gathered
    session: str | None = None
    occasion: Occasion = Occasion.START
    is_judged: bool = True
    embeds_all: bool = True  # False where another process will embed all but the most urgent passages

    def __post_init__(self) -> None:
        if not isinstance(self.top, int) or self.top < 1:
            raise UsageError(f"top is {self.top!r}, but must be a whole number from 1.")


def state_of(text: str, kind: str) -> State:
    """Check a state that a person or a program gives as text, and read it."""
    if not isinstance(text, str) or not text.strip("\ufeff\0 \t\r\n"):
        raise NoStateError("The state is empty. Give the user's message or a compaction summary as text.")
    if kind not in tuple(Kind):
        raise UsageError(f"kind is {kind!r}, but must be one of: {', '.join(Kind)}.")
    return State.from_text(text, Kind(kind))


def require_seconds(deadline: float | None) -> None:
    if deadline is not None and not 0 < deadline < math.inf:
        raise UsageError(f"The deadline is {deadline!r}, but must be a number of seconds above 0.")
