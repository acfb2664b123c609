"""The terms in which a host and the hook talk: an event in, an answer out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any

from ranker.backends.relay import AgentModel
from ranker.state import State
from ranker.transcripts.events import Step, Subagent


class Moment(Enum):
    START = auto()  # a context begins, and nothing is ranked yet
    MESSAGE = auto()
    BEFORE_COMPACTION = auto()  # which leaves time to get ready
    COMPACTION = auto()
    COMMAND = auto()  # the user asks for a ranking, which is then neither paused nor recorded
    EVIDENCE = auto()  # likewise for the tool evidence, or it follows a ranking


@dataclass(frozen=True)
class Trigger:
    """A host's event, in the hook's terms."""

    moment: Moment
    cwd: str
    session: str | None = None
    steps: Iterable[Step] = ()  # the conversation up to and with this event; read only if there is work to do
    cause: str | None = None  # of a compaction, where the host tells
    context_is_new: bool | None = None  # the model has not answered in it yet; None leaves that to the steps
    in_context: Iterable[str] = ()  # notes that the agent can see although it never read them; for evidence, call ids
    fallback_folder: Path | None = None  # the host's memory, if only this event tells where that is
    state: State | None = None  # from a caller that has only text, and no steps
    model: AgentModel | None = None  # the agent's own, where the host's plugin will put questions to it
    is_from_mod: bool = False  # it stands in for a command hook, and like a plugin waits for the announced deadline
    subagent: Subagent | None = None  # whose event it is
    parent_steps: Iterable[Step] = ()  # of the agent that started it


class Outcome(StrEnum):
    HINTED = "hinted"
    SILENT = "silent"
    NO_NOTES = "no notes"
    PAUSED = "paused"
    FAILED = "failed"


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    text: str | None = None  # for the model: the hint, or the evidence
    why: str | None = None  # that text explained, for the user
    problem: str | None = None  # for the user, never for the model
    needs_doctor: bool = False  # the problem names no fix
    is_late: bool = False  # it failed only for lack of time
    to_mend: list[str] = field(default_factory=list)  # for the user, although the run itself was sound
    warnings: list[str] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)  # what only the worker knows of a HookRun's fields
    is_doubtful: bool = False  # its hint was for a chore or a vague request, and the real task may be still to come
    tries_again: bool = False  # the next user message should be ranked too
    wants_evidence: bool = False

    @property
    def advice(self) -> str | None:
        return f"{self.problem} Run: memhint doctor" if self.problem and self.needs_doctor else self.problem


_SAID = {
    Outcome.SILENT: "no note fits well enough.",
    Outcome.NO_NOTES: "this project has no notes. Run: memhint doctor",
}


def reply_to_plugin(event: dict[str, Any], answer: Answer) -> dict[str, Any]:
    return {
        "hint": answer.text,
        "why": answer.why,
        "evidence": answer.wants_evidence,
        "again": answer.tries_again,
        "problem": answer.advice,
        "said": _SAID.get(answer.outcome),
    }


@dataclass(frozen=True)
class Events:
    """How one host talks to the hook."""

    parse: Callable[[dict[str, Any]], Trigger | None]
    render: Callable[[dict[str, Any], Answer], dict[str, Any]]  # the reply to an event, or an empty one
    # A plugin stores each answer in the session, stops asking when told to, and waits for a deadline that the hook
    # announces. Without one, the hook is run at every prompt, and keeps track by itself.
    has_plugin: bool = False
    lends_model: bool = False  # its triggers have a `model`, which `--judge agent` needs
    keeps_evidence: bool = False
    skill_folders: tuple[str, ...] = ()  # whose skills it describes to the model by itself, so they need no hint

    def describes(self, note: Path) -> bool:
        return note.name == "SKILL.md" and any(f"/{folder}/" in note.as_posix() for folder in self.skill_folders)
