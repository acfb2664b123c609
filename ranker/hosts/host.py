"""What memhint needs of an agent that it runs inside, and the terms in which a host and the hook talk."""

import filecmp
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from memory_index.base import MemhintError
from ranker import storage
from ranker.backends.relay import AgentModel, Relay
from ranker.hub.spec import Server
from ranker.settings.config import Config, read_text
from ranker.settings.project import Checkout
from ranker.state import State
from ranker.transcripts.branches import ODD_ENTRY, Format
from ranker.transcripts.events import Step, Subagent

# The interpreter by its full path, because a host's PATH may lack this environment. -P keeps a project's own
# `ranker` package from shadowing ours.
COMMAND = (sys.executable, "-P", "-m", "ranker")
_PYTHON_IN_JSON = re.compile(r'"[^"]*"(?=,\s*"-P")')


@dataclass(frozen=True)
class Change:
    """What installing or uninstalling does to one of a host's files."""

    path: Path
    before: str | None  # None: there is no such file
    after: str | None
    is_needed: bool = False  # what is installed does not run this memhint, or not for long enough
    folder: Path | None = None  # of memhint's own, that this file is part of
    remark: str | None = None  # for the user

    def make(self) -> None:
        if self.after is not None:
            storage.write_atomically(self.path, self.after)
            return
        self.path.unlink()
        with suppress(OSError):  # it is not empty yet
            for folder in self.path.parents:
                if self.folder and folder.is_relative_to(self.folder):
                    folder.rmdir()


def is_this_python(path: str) -> bool:
    """Know it by any name. Many environments link to one program, so its folders must be the same too."""
    with suppress(OSError, ValueError):
        theirs, ours = Path(path), Path(COMMAND[0])
        if theirs.is_absolute() and all(map(Path.samefile, theirs.parents[:2], ours.parents[:2])):
            return filecmp.cmp(theirs, ours)
    return False


def own_file(path: Path, mark: str, after: str | None) -> Change:
    """Plan to write or remove a file of memhint's own, which opens with this mark."""
    before = read_text(path) if path.exists() else None
    if before is not None and not before.startswith(mark):
        raise MemhintError(f"{path} was not written by memhint, so it was left as it is. Move it away first.")
    python = _PYTHON_IN_JSON.search(before or "")
    with suppress(ValueError):
        if after and python and is_this_python(json.loads(python[0])):
            return Change(path, before, after.replace(json.dumps(COMMAND[0]), python[0]))  # under the name that it has
    return Change(path, before, after, is_needed=bool(python))


def loader_file(path: Path, mark: str, template: str | None, key: str, script: Path) -> Change:
    """Plan to write or remove a file that loads a script of this package, and hands it a `setup`."""
    setup = {"version": 1, "loader": str(path), key: script.as_uri(), "command": COMMAND}
    change = own_file(path, mark, template and template.format(mark=mark, setup=json.dumps(setup, indent=2)))
    with suppress(OSError, *ODD_ENTRY):
        found, _ = json.JSONDecoder().raw_decode((change.before or "").partition("const setup = ")[2])
        if script.samefile(path_of_uri(found[key])):
            return change
    return replace(change, is_needed=True)


def path_of_uri(uri: str) -> str:
    from urllib.request import url2pathname  # slow to import

    return os.path.normpath(url2pathname(uri.removeprefix("file:")))


def first_in_each(folders: Iterable[Path], names: tuple[str, ...]) -> Iterator[str]:
    """Find the instructions of a host that loads one such file from each folder."""
    for folder in folders:
        yield from islice(filter(os.path.isfile, (str(folder / name) for name in names)), 1)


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
    is_mystery: bool = False  # the problem names no fix
    is_late: bool = False  # it failed only for lack of time
    to_mend: list[str] = field(default_factory=list)  # for the user, although the run itself was sound
    warnings: list[str] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)  # what only the worker knows of a HookRun's fields
    is_doubtful: bool = False  # its hint was for a chore or a vague request, and the real task may be still to come
    stays_armed: bool = False  # the next user message should be ranked too
    wants_evidence: bool = False

    @property
    def advice(self) -> str | None:
        return f"{self.problem} Run: memhint doctor" if self.problem and self.is_mystery else self.problem


_SAID = {
    Outcome.SILENT: "no note fits well enough.",
    Outcome.NO_NOTES: "this project has no notes. Run: memhint doctor",
}


def reply_to_plugin(event: dict[str, Any], answer: Answer) -> dict[str, Any]:
    return {
        "hint": answer.text,
        "why": answer.why,
        "evidence": answer.wants_evidence,
        "again": answer.stays_armed,
        "problem": answer.advice,
        "said": _SAID.get(answer.outcome),
    }


@dataclass(frozen=True)
class SessionDatabase:
    """For a host that keeps no transcript files. A session is named like a file in the database: DATABASE/ID."""

    files: Callable[[], Iterable[Path]]
    # A database's sessions, or those of one project, each with a text that changes whenever the session does.
    sessions: Callable[[Path, Path | None], dict[Path, str]]
    steps: Callable[[Path, float], Iterator[Step]]  # of a session, from this time on


@dataclass(frozen=True)
class Host:
    name: str
    title: str
    program: str
    home: Callable[[], Path]  # which exists once the host has run
    plan: Callable[[Path | None, Config | None], list[Change]]  # for a project or the user; no config uninstalls
    parse: Callable[[dict[str, Any]], Trigger | None]
    render: Callable[[dict[str, Any], Answer], dict[str, Any]]  # the reply to an event, or an empty one
    transcript: Format | SessionDatabase
    session_folders: Callable[[Path], Iterable[Path]] = lambda project: ()  # that may hold a project's transcripts
    memory_places: Callable[[Checkout], Iterable[Place]] = lambda checkout: ()  # where it keeps its own notes
    package_file: Callable[[Checkout], Path | None] = lambda checkout: None  # that enables memhint's native package
    approval: Callable[[Checkout], str | None] = lambda checkout: None  # what the user must still allow, if anything
    skill_folders: tuple[str, ...] = ()  # whose skills it describes to the model by itself
    # What to tell the user, if it asks before it reads from some of these folders.
    permission_advice: Callable[[Checkout, list[Path]], str | None] = lambda checkout, folders: None
    servers: Callable[[], list[Server]] = list  # on which it runs its model, where it may share one with the judge
    default_server: Callable[[], Server | None] = lambda: None  # the one of them that it starts with
    lends_model: bool = False  # to its plugins, which `--judge agent` needs
    # Opens a way to its default model outside a session, for a project.
    borrow_model: Callable[[Path], AbstractContextManager[Relay]] | None = None
    # It has a plugin, which stores each answer in the session, stops asking when told to, and waits for a deadline that
    # the hook announces. Otherwise the hook is run at every prompt, and keeps track by itself.
    has_plugin: bool = False
    keeps_evidence: bool = False

    def describes(self, note: Path) -> bool:
        return note.name == "SKILL.md" and any(f"/{folder}/" in note.as_posix() for folder in self.skill_folders)
