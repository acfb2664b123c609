"""One piece of work for a hook, as the supervisor and its worker exchange it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    host: str
    cwd: str
    text: str
    kind: str
    in_context: list[str] = field(default_factory=list)  # notes that the agent can still see
    memory: list[str] = field(default_factory=list)
    last_resort: str | None = None  # the memory folder to use if none is configured or found
    judge: str | None = None
    context_is_new: bool = False  # the model has not answered in this context yet
    session: str | None = None
    cause: str | None = None  # of a compaction, where the host tells
    entries: list[Any] | None = None  # a Pi session's, if the job is to choose evidence; `in_context` then names calls

    @property
    def product(self) -> str:
        return "hint" if self.entries is None else "evidence"

    @property
    def trigger(self) -> str:
        return self.cause or (self.kind if self.context_is_new else "later")


@dataclass(frozen=True)
class Answer:
    outcome: str  # hinted, silent, no notes, paused or failed
    hint: str | None = None
    judge: str | None = None
    problem: str | None = None  # with its fix; for the user, never for the model
    warnings: list[str] = field(default_factory=list)
    why: str | None = None  # the hint explained, for the user
    wants_evidence: bool = False
    record: dict[str, Any] = field(default_factory=dict)  # more fields for the history

    @property
    def may_try_again(self) -> bool:
        """After a failure, trying again would only make the user wait again."""
        return self.outcome in ("silent", "no notes")
