"""Codex on disk: its memory and sessions, and memhint's hooks, which only the user may approve."""

import hashlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from memory_index.base.text import expand_home
from ranker.hosts.command_hooks import EARLY, NEEDED, HookFile
from ranker.hosts.installer import Change, Place, first_in_each
from ranker.settings.config import Config, read_text
from ranker.settings.project import Checkout, find_checkout

_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md")
_SUMMARY_BYTES = 10_000  # it cuts a longer one, at about 2,500 tokens
_PACKAGE = "memhint@memhint"
_SUBAGENT = "SubagentStart"
_DEFAULTS = {"timeout": 600, "async": False}


def codex_home() -> Path:
    return expand_home(os.environ.get("CODEX_HOME") or "~/.codex")


def memory_places(checkout: Checkout) -> Iterator[Place]:
    yield Place(codex_home() / "memories", "Codex's memories")


def session_folders(project: Path | None = None) -> Iterator[Path]:
    """List them all: a folder holds one day's sessions, of any project."""
    yield from (codex_home() / "sessions").glob("*/*/*")
    yield codex_home() / "archived_sessions"


def always_loaded(start: Path) -> Iterator[str]:
    yield from first_in_each([codex_home(), *find_checkout(start).levels], _INSTRUCTIONS)
    summary = codex_home() / "memories/memory_summary.md"
    with suppress(OSError):
        if summary.stat().st_size <= _SUMMARY_BYTES and setting(read_settings(), "features", "memories") is True:
            yield str(summary)


def read_settings() -> dict[str, Any]:
    with suppress(MemhintError, ValueError, RecursionError):
        return tomllib.loads(read_text(codex_home() / "config.toml"))
    return {}


def setting(value: Any, *keys: str) -> Any:
    with suppress(LookupError, TypeError):
        for key in keys:
            value = value[key]
        return value
    return None


def _hook_file(project: Path | None) -> HookFile:
    path = (project / ".codex" if project else codex_home()) / "hooks.json"
    return HookFile(path, "codex", "remove its hooks with /hooks", {EARLY: "", _SUBAGENT: ""}, needs_approval=True)


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install, or to remove for None."""
    return [_hook_file(project).plan(config)]


def package_file(checkout: Checkout) -> Path | None:
    return codex_home() / "config.toml" if setting(read_settings(), "plugins", _PACKAGE, "enabled") else None


def approval(checkout: Checkout) -> str | None:
    settings = read_settings()
    if setting(settings, "features", "hooks") is False:
        return f"Codex runs no hook while {codex_home() / 'config.toml'} sets `hooks = false` under [features]."
    hooks = [hook for own in (None, checkout.root) for hook in _hooks(_hook_file(own), settings)]
    for event in (*NEEDED, _SUBAGENT) if package_file(checkout) else ():
        hooks.append((event, bool(_trusted_hash(settings, f"{_PACKAGE}:codex.json", event, 0, 0))))
    approved = {event for event, is_approved in hooks if is_approved}
    if not approved.issuperset(NEEDED):
        return (
            "Codex skips memhint's hooks until you approve them. When it next starts, it asks you to review four: "
            f"{', '.join((*NEEDED, EARLY))} and {_SUBAGENT}. Trust them there, or later with /hooks."
        )
    if (_SUBAGENT, False) in hooks and _SUBAGENT not in approved:
        return (
            f"Codex skips memhint's hook for subagents until you approve it. Trust {_SUBAGENT} when it next starts, "
            "or later with /hooks."
        )
    return None


def _hooks(file: HookFile, settings: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Yield the event of each of memhint's hooks that gives hints, and whether that hook is approved."""
    for event in (*NEEDED, _SUBAGENT):
        with suppress(MemhintError, ValueError, LookupError, TypeError, AttributeError):
            groups = json.loads(read_text(file.path))["hooks"][event]
            for number, at in file.ours(groups):
                hook = _DEFAULTS | groups[number]["hooks"][at]
                if (for_windows := hook.pop("commandWindows", None)) and sys.platform == "win32":
                    hook["command"] = for_windows
                # Codex stores this hash of what the user saw.
                seen = groups[number] | {"event_name": _name(event), "hooks": [hook]}
                text = json.dumps(seen, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                sources = (file.path, file.path.parent.resolve() / file.path.name)
                stored = [_trusted_hash(settings, str(source), event, number, at) for source in sources]
                yield event, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" in stored


def _trusted_hash(settings: dict[str, Any], source: str, event: str, group: int, at: int) -> object:
    keys = ("hooks", "state", f"{source}:{_name(event)}:{group}:{at}")
    return setting(settings, *keys, "enabled") is not False and setting(settings, *keys, "trusted_hash")


def _name(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()
