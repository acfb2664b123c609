"""OpenCode 1 and 2, through `../opencode_plugin.mjs`. Installed loaders name its path."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from ranker.backends.relay import AgentModel
from ranker.hosts.events import Events, Moment, Trigger, reply_to_plugin
from ranker.hosts.host import Host, SessionDatabase
from ranker.hosts.installer import Installer, mcp_command
from ranker.hosts.opencode import installer, transcript
from ranker.state import Kind
from ranker.transcripts.events import Compacted, Said, Step, Subagent

_TAIL_MESSAGES = 1000
_SKILLS = (".opencode/skills", "opencode/skills", ".claude/skills", ".agents/skills")


def parse(event: dict[str, Any]) -> Trigger:
    """Read an event. Its `text`, the message or the summary, stands in for a session that cannot be read."""
    cwd = event["cwd"]
    kind = Kind(event["kind"])
    session = str(event.get("session"))
    text = event.get("text") or ""
    if event.get("is_coming"):
        return Trigger(Moment.BEFORE_COMPACTION, cwd)
    latest = Said("user", text) if kind is Kind.COLD else Compacted(text)
    parent, is_old = event.get("parent"), event.get("line") == 1
    return Trigger(
        Moment.MESSAGE if kind is Kind.COLD else Moment.COMPACTION,
        cwd,
        parent or session,
        list(_steps(session, is_old)) or [Step([latest], cwd)],
        context_is_new=bool(event.get("context_is_new")),
        in_context=installer.always_loaded(Path(cwd)),
        model=AgentModel(**event["model"]) if event.get("model") else None,
        subagent=Subagent(session, parent) if parent else None,
        parent_steps=_steps(parent, is_old) if parent else (),
    )


def _steps(session: str, is_old: bool) -> Iterator[Step]:
    for file in installer.databases():
        with suppress(MemhintError):
            yield from list(transcript.steps(file / session, most=_TAIL_MESSAGES, prefers_old=is_old))
            return


HOST = Host(
    "opencode",
    "OpenCode",
    Events(parse, reply_to_plugin, has_plugin=True, lends_model=True, skill_folders=_SKILLS),
    SessionDatabase(installer.databases, transcript.sessions, transcript.steps),
    Installer("opencode", installer.opencode_home, installer.plan, search_tool=mcp_command("opencode")),
)
