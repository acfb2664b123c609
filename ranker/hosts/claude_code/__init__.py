"""Claude Code, through its command hooks: their events, and the replies that it takes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError, Run
from ranker.hosts.claude_code import folders, install
from ranker.hosts.claude_code.commands import expanded
from ranker.hosts.claude_code.transcript import FORMAT, compaction, is_from_the_user
from ranker.hosts.host import Answer, Host, Moment, Trigger
from ranker.settings.config import project_root
from ranker.transcripts.branches import read_steps
from ranker.transcripts.events import Event, Said, Step

_TAIL_BYTES = 8 * 2**20
_INDEX_LINES = 200  # of MEMORY.md, which the host sends by itself


def parse(event: dict[str, Any]) -> Trigger | None:
    name, source, prompt = event.get("hook_event_name"), event.get("source"), event.get("prompt") or ""
    cwd, session = event.get("cwd") or str(Path.cwd()), str(event.get("session_id"))
    latest: Event
    if event.get("agent_id"):
        return None
    if name == "SessionStart" and source == "compact":
        moment, latest = Moment.COMPACTION, compaction("")
    elif name == "UserPromptSubmit" and is_from_the_user(prompt):
        moment, latest = Moment.MESSAGE, Said("user", expanded(prompt, cwd))
    elif name == "SessionStart" and source != "resume":
        # The transcript cannot tell: a fork has none yet, and a cleared session's already holds lines.
        return Trigger(Moment.START, cwd, session, context_is_new=source in ("startup", "clear"))
    else:
        return None
    path = Path(event.get("transcript_path") or "")
    beside = path.parent / "memory" if path.is_absolute() else None
    steps = chain(_steps(path), [Step([latest], cwd)])
    return Trigger(moment, cwd, session, steps, in_context=_index_in_context(cwd), fallback_folder=beside)


def render(trigger: Trigger, answer: Answer) -> dict[str, Any]:
    reply: dict[str, Any] = {"systemMessage": answer.advice} if answer.advice else {}
    if answer.text:
        name = "SessionStart" if trigger.moment is Moment.COMPACTION else "UserPromptSubmit"
        reply["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": answer.text}
    return reply


def _steps(path: Path) -> Iterator[Step]:
    with suppress(MemhintError, OSError):  # there may be no transcript yet
        yield from read_steps(path, [FORMAT], Run(), _TAIL_BYTES)


def _index_in_context(cwd: str) -> Iterator[str]:
    index = folders.claude_code_memory(project_root(Path(cwd))) / "MEMORY.md"
    with suppress(OSError):
        if index.is_file() and index.read_bytes().count(b"\n") <= _INDEX_LINES:
            yield str(index)


HOST = Host(
    name="claude-code",
    plan=install.plan,
    parse=parse,
    render=render,
    transcript=FORMAT,
    session_folders=folders.session_folders,
    memory_folder=folders.claude_code_memory,
)
