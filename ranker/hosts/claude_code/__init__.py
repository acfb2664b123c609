"""Claude Code, through command hooks or `../plugin/claude_code.mjs`, which sends the same events with more in them."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from ranker.backends.relay import AgentModel
from ranker.hosts.claude_code import installer
from ranker.hosts.claude_code.commands import expanded
from ranker.hosts.claude_code.loaded import always_loaded
from ranker.hosts.claude_code.transcript import FORMAT, compaction, is_from_the_user
from ranker.hosts.command_hooks import render
from ranker.hosts.events import Events, Moment, Trigger
from ranker.hosts.headless import HeadlessHost
from ranker.hosts.host import Host, SessionFiles
from ranker.hosts.installer import Installer, mcp_command
from ranker.settings.project import find_checkout
from ranker.transcripts.branches import last_steps
from ranker.transcripts.events import Event, Said, Step, Subagent

_FLAGS = (
    "-p --input-format stream-json --output-format stream-json --verbose --no-session-persistence --strict-mcp-config"
)


def parse(event: dict[str, Any]) -> Trigger | None:
    name = event.get("hook_event_name")
    source = event.get("source")
    prompt = event.get("prompt") or ""
    cwd, session = event.get("cwd") or str(Path.cwd()), str(event.get("session_id"))
    start = _project_folder(cwd)
    mod = event.get("mod") or {}
    path = Path(event.get("transcript_path") or "")
    subagent = None
    latest: Event
    if name == "PreToolUse" and (task := _task_in(event)):
        # `SubagentStart` tells neither the task nor the call, so among several it could not be told whose it is.
        is_fork = event["tool_input"].get("subagent_type") == "fork"
        subagent = Subagent(str(event.get("tool_use_id") or os.urandom(16).hex()), session, path, is_fork)
        moment, latest = Moment.MESSAGE, Said("user", task)
    elif event.get("agent_id"):
        return None
    elif name == "SessionStart" and source == "compact":
        moment = Moment.COMPACTION
        latest = compaction(mod.get("summary", ""), is_late=not mod.get("summary"))
    elif name == "UserPromptSubmit" and is_from_the_user(prompt):
        moment, latest = Moment.MESSAGE, Said("user", expanded(prompt, start))
    elif name == "PreCompact":
        moment, latest = Moment.BEFORE_COMPACTION, compaction("", is_late=True)
    elif name == "SessionStart" and source != "resume":
        # The transcript cannot tell: a fork has none yet, and a cleared session's already holds lines.
        return Trigger(Moment.START, start, session, context_is_new=source in ("startup", "clear"))
    else:
        return None
    memory = next(installer.memory_places(find_checkout(Path(start)))).path
    beside = path.parent / "memory" if path.is_absolute() and not os.path.lexists(memory) else None
    earlier, own = last_steps(path, FORMAT), [Step([latest], cwd)]
    loaded = always_loaded(Path(start), None if subagent else beside or memory)
    trigger = Trigger(moment, start, session, own, mod.get("cause"), in_context=loaded, fallback_folder=beside)
    if subagent:
        trigger = replace(trigger, subagent=subagent, parent_steps=earlier)
    else:
        trigger = replace(trigger, steps=chain(earlier, own))
    return replace(trigger, model=AgentModel(**mod["model"]), is_from_mod=True) if mod else trigger


def _task_in(event: dict[str, Any]) -> str:
    """Give the task of a call that starts a subagent on this machine."""
    given = event.get("tool_input")
    if event.get("tool_name") not in installer.SPAWNING_TOOLS or not isinstance(given, dict):
        return ""
    is_new_here = not given.get("resume") and given.get("isolation") != "remote"
    return given["prompt"] if is_new_here and isinstance(given.get("prompt"), str) else ""


def _project_folder(cwd: str) -> str:
    """Stay with the session's project wherever the agent goes, but follow it into a package or a worktree."""
    if not (began := os.environ.get("CLAUDE_PROJECT_DIR")) or began == cwd:
        return cwd
    first, now = find_checkout(Path(began)), find_checkout(Path(cwd))
    is_further_in = now.root != first.root or now.start.is_relative_to(first.start)
    return cwd if now.is_repository and now.repository == first.repository and is_further_in else began


_HEADLESS = HeadlessHost(
    "Claude Code",
    ("claude", *_FLAGS.split(), "--tools", "", "--plugin-dir", str(installer.PLUGIN)),
    lambda question: {"type": "user", "message": {"role": "user", "content": question}},
    notice="text",
    environment={"MEMHINT_LENDS_MODEL": "1"},
)
HOST = Host(
    "claude-code",
    "Claude Code",
    Events(parse, render, lends_model=True, skill_folders=(".claude/skills",)),
    SessionFiles(FORMAT, installer.session_folders),
    Installer(
        program="claude",
        home=installer.claude_code_home,
        plan=installer.plan,
        search_tool=mcp_command("claude"),
        memory_places=installer.memory_places,
        package_file=installer.package_file,
        permission_advice=installer.permission_advice,
        borrow_model=_HEADLESS,
    ),
)
