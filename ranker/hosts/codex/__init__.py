"""Codex, through its command hooks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from ranker.hosts.codex import installer
from ranker.hosts.codex.transcript import FORMAT, is_from_the_user, task_of
from ranker.hosts.command_hooks import render
from ranker.hosts.events import Events, Moment, Trigger
from ranker.hosts.host import Host, SessionFiles
from ranker.hosts.installer import Installer, mcp_command
from ranker.transcripts.branches import ODD_ENTRY, entry_of, last_steps, lines_from, subagent_of
from ranker.transcripts.events import Call, Compacted, Event, Injected, Said, Step, is_from_the_model


def parse(event: dict[str, Any]) -> Trigger | None:
    name = event.get("hook_event_name")
    source = event.get("source")
    prompt = event.get("prompt") or ""
    cwd, session = event.get("cwd") or str(Path.cwd()), str(event.get("session_id"))
    path = Path(event.get("transcript_path") or "")
    loaded = installer.always_loaded(Path(cwd))
    steps = last_steps(path, FORMAT)
    subagent = subagent_of(path, FORMAT) if event.get("agent_id") else None
    parent_steps = last_steps(subagent.parent if subagent else None, FORMAT)
    if subagent and name == "SubagentStart":
        prompt = _named_task(path, last_steps(subagent.parent, FORMAT))
    if prompt and is_from_the_user(prompt) and (subagent or not event.get("agent_id")):
        steps = chain(steps, [Step([Said("user", prompt)], cwd)])
        trigger = Trigger(Moment.MESSAGE, cwd, session, steps, in_context=loaded)
        return replace(trigger, subagent=subagent, parent_steps=parent_steps)
    if event.get("agent_id"):
        return None
    if name == "PreCompact":
        return Trigger(Moment.BEFORE_COMPACTION, cwd, session)
    if name != "SessionStart":
        return None
    if source not in ("compact", "resume", "fork"):
        return Trigger(Moment.START, cwd, session, context_is_new=True)
    # Codex tells of a manual compaction at the next message, and not at all if the user has left in between.
    known = list(steps)
    unanswered = list(takewhile(lambda one: not is_from_the_model(one), _newest_first(known)))
    if not any(isinstance(one, Compacted) for one in unanswered):
        if source != "compact":
            return Trigger(Moment.START, cwd, session) if source == "fork" else None
        known.append(Step([Compacted("", is_late=True)], cwd))
    elif isinstance(next(one for one in unanswered if isinstance(one, Compacted | Injected)), Injected):
        return None  # it has its hint
    return Trigger(Moment.COMPACTION, cwd, session, known, in_context=loaded)


def _named_task(rollout: Path, parent_steps: Iterator[Step]) -> str:
    """Find the task of a subagent that has a name, in the call that gave both. Any other gets its task as a prompt."""
    with suppress(MemhintError, *ODD_ENTRY):
        header = entry_of(next(lines_from(rollout, 0))[0]) or {}
        name = header["payload"]["agent_path"].rpartition("/")[2]
        for call in _newest_first(list(parent_steps)):
            if isinstance(call, Call) and call.tool == "spawn_agent" and call.arguments.get("task_name") == name:
                return task_of(name, call.arguments["message"])
    return ""


def _newest_first(steps: list[Step]) -> Iterator[Event]:
    return (event for step in reversed(steps) for event in reversed(step.events))


HOST = Host(
    "codex",
    "Codex",
    Events(parse, render),
    SessionFiles(FORMAT, installer.session_folders),
    Installer(
        program="codex",
        home=installer.codex_home,
        plan=installer.plan,
        search_tool=mcp_command("codex"),
        memory_places=installer.memory_places,
        package_file=installer.package_file,
        approval=installer.approval,
    ),
)
