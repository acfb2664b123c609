"""One ranking for a hook, as the supervisor and its worker exchange it."""

from dataclasses import dataclass, field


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


@dataclass(frozen=True)
class Answer:
    outcome: str  # hinted, silent, no notes, paused or failed
    hint: str | None = None
    judge: str | None = None
    problem: str | None = None  # with its fix; for the user, never for the model
    warnings: list[str] = field(default_factory=list)

    @property
    def may_try_again(self) -> bool:
        """After a failure, trying again would only make the user wait again."""
        return self.outcome in ("silent", "no notes")
