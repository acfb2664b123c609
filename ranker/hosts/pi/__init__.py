"""Pi, through `../pi_extension.mjs`: what that asks, and what it is answered. Installed loaders name its path."""

from itertools import chain
from pathlib import Path
from typing import Any

from ranker.backends.relay import AgentModel
from ranker.hosts.events import Events, Moment, Trigger, reply_to_plugin
from ranker.hosts.headless import HeadlessHost
from ranker.hosts.host import Host, SessionFiles
from ranker.hosts.installer import Installer
from ranker.hosts.pi import installer
from ranker.hosts.pi.transcript import FORMAT, subagent_under
from ranker.state import Kind, State
from ranker.transcripts.branches import last_steps
from ranker.transcripts.events import Step

_JUDGE = Path(__file__).parent.with_name("pi_judge.mjs")
_SKILLS = (".pi/skills", ".agents/skills")


def parse(event: dict[str, Any]) -> Trigger:
    """Read an event. It has the session's `branch` for a hint, its `entries` for evidence, or else only a `text`."""
    cwd, kind = event["cwd"], Kind(event["kind"])
    if event.get("is_coming"):
        return Trigger(Moment.BEFORE_COMPACTION, cwd)
    if event.get("entries") is not None:
        moment = Moment.EVIDENCE
    else:
        moment = Moment.COMMAND if event.get("manual") else Moment.MESSAGE if kind is Kind.COLD else Moment.COMPACTION
    entries = event.get("branch") or event.get("entries") or []
    subagent = subagent_under(event["parent"], event["session"]) if event.get("parent") else None
    return Trigger(
        moment,
        cwd,
        subagent.session if subagent else event.get("session"),
        steps=(Step(FORMAT.events_of(entry), cwd, FORMAT.link(entry).step) for entry in entries),
        cause=event.get("cause"),
        context_is_new=bool(event.get("context_is_new")),
        in_context=chain(
            event.get("in_context", []), () if moment is Moment.EVIDENCE else installer.always_loaded(Path(cwd))
        ),
        state=State.from_text(event["text"], kind) if "text" in event else None,
        model=AgentModel(**event["model"]) if event.get("model") else None,
        subagent=subagent,
        parent_steps=last_steps(subagent.parent if subagent else None, FORMAT),
    )


_HEADLESS = HeadlessHost(
    "Pi",
    ("pi", "--mode", "rpc", "--no-session", "--no-tools", "--offline", "-e", str(_JUDGE)),
    lambda question: {"type": "prompt", "message": f"/memhint-ask {question}"},
    notice="message",
)
HOST = Host(
    "pi",
    "Pi",
    Events(parse, reply_to_plugin, has_plugin=True, lends_model=True, keeps_evidence=True, skill_folders=_SKILLS),
    SessionFiles(FORMAT, installer.session_folders),
    Installer(
        program="pi",
        home=installer.pi_home,
        plan=installer.plan,
        search_tool="memhint config set rank_tool true",
        memory_places=installer.memory_places,
        package_file=installer.package_file,
        servers=installer.configured_servers,
        default_server=installer.default_server,
        borrow_model=_HEADLESS,
    ),
)
