"""One narrow interface: a state and many candidates in, one number for each out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from memory_index.deadline import NO_DEADLINE, Deadline
from ranker.catalogue import Profile

# With fewer scores than this, a verdict says too little about the order to be used.
FEWEST_JUDGED = 3


@dataclass(frozen=True)
class Verdict:
    scores: list[float | None]  # higher is more relevant; None where the deadline came first
    prefix_tokens: int
    decoded_tokens: int
    state_was_cut: bool = False


class Judge(Protocol):
    name: str
    identity: str  # the same only for judges that give the same scores
    profile: Profile

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE) -> Verdict: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Seat:
    """A judge that is fit to run. One that missed its canaries may advise, but never leads."""

    judge: Judge
    leads: bool
