"""Codex, through its command hooks."""

from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from ranker.hosts.codex import folders, install
from ranker.hosts.codex.transcript import FORMAT, is_from_the_user
from ranker.hosts.command_hooks import last_steps, render
from ranker.hosts.host import Host, Moment, Trigger
from ranker.transcripts.events import Compacted, Event, Injected, Said, Step, is_from_the_model


def parse(event: dict[str, Any]) -> Trigger | None:
    name, source, prompt = event.get("hook_event_name"), event.get("source"), event.get("prompt") or ""
    cwd, session = event.get("cwd") or str(Path.cwd()), str(event.get("session_id"))
    steps, loaded = last_steps(Path(event.get("transcript_path") or ""), FORMAT), folders.always_loaded(Path(cwd))
    if event.get("agent_id"):
        return None
    if name == "UserPromptSubmit" and is_from_the_user(prompt):
        latest = Step([Said("user", prompt)], cwd)
        return Trigger(Moment.MESSAGE, cwd, session, chain(steps, [latest]), in_context=loaded)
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


def _newest_first(steps: list[Step]) -> Iterator[Event]:
    return (event for step in reversed(steps) for event in reversed(step.events))


HOST = Host(
    name="codex",
    title="Codex",
    program="codex",
    home=folders.codex_home,
    plan=install.plan,
    parse=parse,
    render=render,
    transcript=FORMAT,
    session_folders=folders.session_folders,
    memory_places=folders.memory_places,
    package_file=install.package_file,
    approval=install.approval,
)
