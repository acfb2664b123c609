"""What every step of a piece of work shares: its deadline, its progress, and its errors and notices for the user."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError

Progress = Callable[[str, int, int], None]
"""Called with a label, the units done and the units in all."""


class MemhintError(Exception):
    """Something that the user can act on. The message names the cause."""


class UsageError(MemhintError, ValueError):
    """The request itself is wrong: an empty state, an unknown option value."""


class NoStateError(UsageError):
    """There is no text to rank the notes against."""


class NoMemoryError(MemhintError):
    """There is no memory folder yet."""


def first_fault(error: "ValidationError") -> str:
    """Say where the first thing that pydantic refused is, and why."""
    fault = error.errors()[0]
    return ": ".join(filter(None, [" ".join(map(str, fault["loc"])), fault["msg"]]))


class Split(StrEnum):
    """What a block is."""

    SECTIONS = "sections"
    NOTES = "notes"


class Share:
    """The part of the remaining time that each step may take, so that the later ones still get theirs."""

    STDIN = 0.5
    WAIT_FOR_MODELS = 0.5
    CONTEXT = 0.1
    COMMITS = 0.5  # of the context's own time
    LIST_FOLDERS = 0.4
    INDEX = 0.7
    WAIT_FOR_INDEX = 0.4  # of the index's own time
    INDEX_ORDER = 0.6  # likewise
    LARGE_NOTE = 0.75  # likewise
    SEARCH_BEFORE_NAMED_JUDGE = 0.5
    EXPORT_EMBEDDER = 0.6
    EMBED_STATE = 0.4
    EMBED_NOTES = 0.85
    CANARIES = 0.5
    JUDGE_PRIORS = 0.45
    DELETED_FILES = 0.05
    EVIDENCE_JUDGE = 0.8


@dataclass(frozen=True)
class Deadline:
    ends_at: float = math.inf
    clock: Callable[[], float] = time.perf_counter  # which is the same in every process

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls() if seconds is None else cls(time.perf_counter() + seconds)

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.ends_at)

    @property
    def remaining(self) -> float:
        return max(0.0, self.ends_at - self.clock())

    @property
    def passed(self) -> bool:
        return self.remaining == 0

    @property
    def lock_timeout(self) -> float:
        """Give the remaining time as locks take it, where -1 waits for ever."""
        return min(self.remaining, threading.TIMEOUT_MAX) if self.is_set else -1

    def share(self, fraction: float) -> "Deadline":
        """Make an earlier deadline, for a step that must leave time for later ones."""
        return Deadline(self.clock() + self.remaining * fraction, self.clock) if self.is_set else self


NO_DEADLINE = Deadline()


def no_progress(label: str, done: int, total: int) -> None:
    """Show nothing."""


class Code(Enum):
    """What a notice is about, so that no decision rests on its wording."""

    OTHER = auto()
    NOTES_PENDING = auto()  # the deadline came before they were indexed
    PAST_PENDING = auto()  # likewise, for transcripts and commits
    VECTORS_PENDING = auto()  # some passages are not embedded yet
    CUT_SHORT = auto()  # the deadline came before the state was embedded, or the judge was done
    NO_JUDGE = auto()
    JUDGE_PENDING = auto()  # it has to start, or to be timed, once without a deadline
    TO_MEND = auto()  # a note or a setting is passed over until the user mends it, so even a hook says so once
    NOT_SAVED = auto()  # the disk refused this run's work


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

    def notify(self, message: str, code: Code = Code.OTHER, tell_user: bool = False) -> None:
        self.notices.append(Notice(message, code, tell_user))

    def skip(self, path: str, reason: str, code: Code = Code.OTHER) -> None:
        self.notices.append(Notice(f"Skipped {path}: {reason}", code, path=path))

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


class Closing(ABC):
    """Something that holds a resource, and frees it at the end of a `with` block."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
