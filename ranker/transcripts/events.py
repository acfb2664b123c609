"""What happened in a session, in the same terms for every host."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Action = Literal["read", "edit", "write", "shell", "other"]
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("read", "read_file", "view"), "read"),
    **dict.fromkeys(("bash", "shell", "powershell", "exec_command", "shell_command"), "shell"),
    **dict.fromkeys(("edit", "multiedit"), "edit"),
    "write": "write",
}
_SHELL = re.compile(r"(?:.*[/\\])?(?:(?:ba|da|z|pw)?sh|powershell|cmd)(?:\.exe)?", re.IGNORECASE)
_SCRIPT_FLAG = re.compile(r"-l?c|-command|/c", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (Add|Update) File: (.+?)\r?$", re.MULTILINE)


@dataclass(frozen=True)
class Said:
    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: dict[str, Any]
    action: Action = "other"
    path: str = ""  # of a read, an edit or a write, as the agent spelled it
    command: str = ""  # for the shell
    is_only_reader: bool = False  # the host has no tool for reading but this shell


@dataclass(frozen=True)
class Output:
    call_id: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class Compacted:
    summary: str
    first_kept: str = ""  # the id of the step from which the conversation stays word for word
    keeps_last_reply: bool = False  # for a host that names no such step
    is_late: bool = False  # the host writes the summary only after its hook has run


@dataclass(frozen=True)
class Injected:
    """Text that a hook or an extension showed to the model, such as a hint."""

    text: str


Event = Said | Call | Output | Compacted | Injected


@dataclass(frozen=True)
class Subagent:
    id: str  # which both its hook and its transcript tell
    session: str  # that it works for, and whose reads its own count as
    parent: Path | None = None  # the transcript of the agent that started it
    is_fork: bool = False  # it inherits its parent's conversation, with any hint in that


@dataclass(frozen=True)
class Step:
    """The events of one entry in a transcript, with where and when they happened."""

    events: list[Event]
    cwd: str
    id: str = ""  # shared by the entries of one reply
    at: float = 0  # seconds since the epoch
    session: str = ""
    subagent: Subagent | None = None  # whose step it is


def is_from_the_model(event: Event) -> bool:
    return isinstance(event, Call) or (isinstance(event, Said) and event.role == "assistant")


def text_of(content: object) -> str:
    """Join a message's content, which hosts write as a string or as a list of parts."""
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def call_of(call_id: object, tool: object, arguments: object) -> Call:
    """Make a call of a tool that has one of the usual names. A host with other tools makes its own."""
    given = arguments if isinstance(arguments, dict) else {}
    path = str(given.get("path") or given.get("file_path") or given.get("filePath") or "")
    command = given.get("command") or given.get("cmd") or ""
    if isinstance(command, list):  # most often a shell, its flag and a script
        words = list(map(str, command))
        command = script_in(words) or shlex.join(words)
    if command and given.get("workdir"):
        command = f"cd {shlex.quote(str(given['workdir']))} && {command}"
    return Call(str(call_id), str(tool), given, _ACTIONS.get(str(tool).lower(), "other"), path, str(command))


def script_in(words: list[str]) -> str:
    """Give what these words have a shell run, if they start one."""
    flags = (at for at, word in enumerate(words) if _SCRIPT_FLAG.fullmatch(word))
    return " ".join(words[next(flags, len(words)) + 1 :]) if _SHELL.fullmatch(words[0]) else ""


def calls_of_patch(call_id: object, patch: str) -> Iterator[Call]:
    """Make a call for each file of a patch, in the form that OpenAI's models write."""
    for verb, path in _PATCHED.findall(patch):
        yield Call(str(call_id), "apply_patch", {"path": path}, "write" if verb == "Add" else "edit", path)
