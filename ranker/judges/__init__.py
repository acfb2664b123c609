"""One narrow interface: a state and many candidates in, one number for each out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from memory_index.base.deadline import NO_DEADLINE, Deadline
from ranker.errors import OutOfTimeError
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
    scores: list[float | None]  # higher is more relevant; None where the deadline came first, or it would not say
    prefix_tokens: int
    decoded_tokens: int
    state_was_cut: bool = False
    undecided: int = 0  # candidates for which it answered neither yes nor no
    prompts: Callable[[], Prompts] | None = field(default=None, compare=False)  # valid until the judge is closed


class Judge(Protocol):
    name: str
    identity: str  # the same only for judges that give the same scores
    profile: Profile

    def score(
        self, state: str, candidates: Sequence[str], deadline: Deadline = NO_DEADLINE, task: Task = NOTES
    ) -> Verdict: ...

    def close(self) -> None: ...


def too_slow(name: str) -> OutOfTimeError:
    return OutOfTimeError(f"the deadline left {name} too little time. Allow more, or use a GPU.")
