"""What memhint needs of an agent that it runs inside, and the terms in which a host and the hook talk."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any, Literal

from ranker.backends.relay import AgentModel, Relay
from ranker.hub.spec import Server
from ranker.settings.config import Config
from ranker.settings.project import Checkout
from ranker.state import State
from ranker.transcripts.branches import Format
from ranker.transcripts.events import Step

# The interpreter by its full path, because a host's PATH may lack this environment. -P keeps a project's own
# `ranker` package from shadowing ours.
COMMAND = (sys.executable, "-P", "-m", "ranker")


@dataclass(frozen=True)
class Change:
    """What installing or uninstalling does to one of a host's files."""

    path: Path
    before: str | None  # None: there is no such file
    after: str | None
    is_optional: bool = False  # what is installed works without it


@dataclass(frozen=True)
class Finding:
    topic: str
    status: Literal["ok", "note", "problem"]
    message: str


@dataclass(frozen=True)
class Place:
    """Where agents may keep notes."""

    path: Path
    reason: str
    named_in: Path | None = None  # the project or its file, if that chose the place; then it must lie in the project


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
    is_mystery: bool = False  # the problem names no fix
    warnings: list[str] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)  # what only the worker knows of a HookRun's fields
    is_doubtful: bool = False  # its hint was for a chore or a vague request, and the real task may be still to come
    stays_armed: bool = False  # the next user message should be ranked too
    wants_evidence: bool = False

    @property
    def advice(self) -> str | None:
        return f"{self.problem} Run: memhint doctor" if self.problem and self.is_mystery else self.problem


@dataclass(frozen=True)
class Host:
    name: str
    plan: Callable[[Path | None, Config | None], list[Change]]  # for a project or the user; no config uninstalls
    parse: Callable[[dict[str, Any]], Trigger | None]
    render: Callable[[Trigger, Answer], dict[str, Any]]  # the reply to print, or an empty one
    transcript: Format
    session_folders: Callable[[Path], Iterable[Path]]  # that may hold a project's transcripts
    memory_places: Callable[[Checkout], Iterable[Place]]  # where it keeps its own notes for a project
    skill_folders: tuple[str, ...] = ()  # whose skills it describes to the model by itself
    # What to tell the user, if it asks before it reads from some of these folders.
    permission_advice: Callable[[Checkout, list[Path]], str | None] = lambda checkout, folders: None
    servers: Callable[[], list[Server]] = list  # on which it runs its model, where it may share one with the judge
    default_server: Callable[[], Server | None] = lambda: None  # the one of them that it starts with
    # Opens a way to its default model outside a session, for a project. Only such a host has `--judge agent`.
    borrow_model: Callable[[Path], AbstractContextManager[Relay]] | None = None
    # It has a plugin, which stores each answer in the session, stops asking when told to, and waits for a deadline that
    # the hook announces. Otherwise the hook is run at every prompt, and keeps track by itself.
    has_plugin: bool = False
    keeps_evidence: bool = False

    def describes(self, note: Path) -> bool:
        return note.name == "SKILL.md" and any(f"/{folder}/" in note.as_posix() for folder in self.skill_folders)
