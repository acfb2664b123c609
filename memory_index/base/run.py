"""What every step of one piece of work shares: its deadline, its progress, and what it has to say."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from memory_index.base.deadline import NO_DEADLINE, Deadline

Progress = Callable[[str, int, int], None]
"""Called with a label, the units done and the units in all."""


def no_progress(label: str, done: int, total: int) -> None:
    """Show nothing."""


class Code(Enum):
    """What a notice is about, so that no decision rests on its wording."""

    OTHER = auto()
    NOTE_SKIPPED = auto()
    NOTES_PENDING = auto()  # the deadline came before they were indexed
    CUT_SHORT = auto()  # likewise, for the embedder or the judge
    NO_EMBEDDER = auto()
    NO_JUDGE = auto()


@dataclass(frozen=True)
class Notice:
    message: str
    code: Code = Code.OTHER
    tell_user: bool = False  # a model that the user counts on did not run; a hook keeps other notices to its log
    path: str | None = None  # of a skipped note


@dataclass(frozen=True)
class Run:
    deadline: Deadline = NO_DEADLINE
    progress: Progress = no_progress
    notices: list[Notice] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)  # seconds

    def notify(self, message: str, code: Code = Code.OTHER, tell_user: bool = False, path: str | None = None) -> None:
        self.notices.append(Notice(message, code, tell_user, path))

    def noticed(self, *codes: Code) -> bool:
        return any(notice.code in codes for notice in self.notices)

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(notice.message for notice in self.notices))

    @property
    def problem(self) -> str | None:
        """Find the first notice that the user should be told even by a hook."""
        return next((notice.message for notice in self.notices if notice.tell_user), None)

    def within(self, share: float) -> "Run":
        """Continue this run with a share of its remaining time."""
        return replace(self, deadline=self.deadline.share(share))

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.timings[step] = round(self.timings.get(step, 0) + time.perf_counter() - began, 3)
