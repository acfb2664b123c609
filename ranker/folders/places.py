"""The places that are plainly written for agents, and so are read without asking."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.sources import is_note_name
from ranker.hosts import HOSTS
from ranker.hosts.installer import Place
from ranker.settings.project import MEMORY_PLACES, Checkout

_MEMORY, _RULES = "agents' memory", "rules for agents"
_FIXED = {
    **dict.fromkeys(MEMORY_PLACES, _MEMORY),
    **dict.fromkeys((".claude/agent-memory", ".claude/agent-memory-local"), "subagents' memory"),
    **{f".{tool}/rules": _RULES for tool in ("agent", "agents", "amazonq", "augment", "claude", "continue", "cursor")},
    **{f".{tool}/rules": _RULES for tool in ("kilocode", "roo", "trae", "windsurf")},
    **dict.fromkeys((".clinerules", ".kiro/steering", ".junie/guidelines.md"), _RULES),
    **dict.fromkeys((".github/instructions", ".github/copilot-instructions.md"), _RULES),
}
_DOCS = r"(?:docs?|documentation|\.agents?|\.ai|\.claude)/"
# Paths in lower case. Outside the documentation, `solutions` and `lessons` are more often a course's.
_PARENTS = re.compile(rf"{_DOCS}|(?:{_DOCS})?architecture/")
_BY_NAME = {
    re.compile(r"(?:.*/)?(?:adrs?|decisions|(?:architecture.)?decision.(?:records|log)|architecture.decisions)/"): (
        "decision records"
    ),
    re.compile(rf"\.?learnings/|{_DOCS}(?:solutions|learnings|learned|lessons(?:.learned)?)/"): (
        "solutions and learnings"
    ),
}


def agent_places(checkout: Checkout) -> list[Place]:
    """List where agents may keep notes for this project. Most of these do not exist."""
    places = [place for host in HOSTS.values() for place in host.installer.memory_places(checkout)]
    places.append(Place(Path.home() / ".serena/memories/global", "Serena's global memories"))
    for level in checkout.levels:
        named = dict(_FIXED)
        for copy in dict.fromkeys([level, checkout.main / level.relative_to(checkout.root)]):
            named |= _by_name(copy)
            # A folder called `memory` with no MEMORY.md is more often source code.
            if any(os.path.lexists(copy / name) for name in ("MEMORY.md", "memory/MEMORY.md")):
                named["memory"] = _MEMORY
        places += [Place(checkout.locate(level / name), reason, checkout.root) for name, reason in named.items()]
    return places


def _by_name(level: Path, parent: str = "") -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        for name in sorted(f"{parent}{entry.name}/" for entry in os.scandir(level / parent) if entry.is_dir()):
            if _PARENTS.fullmatch(name.lower()):
                yield from _by_name(level, name)
            for pattern, reason in _BY_NAME.items():
                # A lone README is that of a package of source code with such a name.
                if pattern.fullmatch(name.lower()) and has_notes(level / name, besides="readme.md"):
                    yield name, reason


def has_notes(place: Path, besides: str = "") -> bool:
    names = (name for _, _, names in os.walk(place) for name in names) if place.is_dir() else [place.name]
    return any(is_note_name(name) and name.lower() != besides for name in names)
