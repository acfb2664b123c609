"""One narrow interface: a state and many candidates in, one number for each out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import Shortfall
from ranker.hub.catalogue import Profile
from ranker.judges.wording import NOTES, Task

# With fewer scores than this, a verdict says too little about the order to be used.
FEWEST_JUDGED = 3


@dataclass(frozen=True)
class Prompts:
    """Exactly what a judge was shown, and what it said."""

    state: str  # as it was cut to fit
    prefix: str
    branches: list[str]
    answers: list[object]


@dataclass(frozen=True)
class Verdict:
    scores: list[float | None]  # higher is more relevant; None where the deadline came first
    prefix_tokens: int
    decoded_tokens: int
    state_was_cut: bool = False
    prompts: Callable[[], Prompts] | None = field(default=None, compare=False)  # valid until the judge is closed


class Judge(Protocol):
    name: str
    identity: str  # the same only for judges that give the same scores
    profile: Profile

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Seat:
    """A judge that is fit to run. One that missed its canaries may advise, but never leads."""

    judge: Judge
    leads: bool
    is_named: bool = False  # by the user, who then wants to hear when it does not run

    def excuse(self, reason: str) -> str:
        return (Shortfall if self.is_named else str)(f"No judge ran: {reason}")
