"""memhint's hooks in Claude Code's settings."""

import json
import math
import re
import shlex
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from ranker.hosts.claude_code.folders import claude_code_home
from ranker.hosts.host import COMMAND, Change
from ranker.settings.config import Config, read_text

_OURS = re.compile(r"(?:-m ranker|memhint['\"]?) hook claude-code")
_SPARE_SECONDS = 15
_EARLY = "PreCompact"
# After a manual compaction, Claude Code would show the model this hook's command line.
_MATCHERS = {_EARLY: {"matcher": "auto"}}
_GONE = (
    "memhint is no longer where its hooks expect it. Install it again and run: memhint install claude-code. "
    "Or remove its hooks with /hooks."
)


def _settings_file(project: Path | None) -> Path:
    # The command holds a path on this machine, so it does not belong in a project's shared settings.
    return project / ".claude" / "settings.local.json" if project else claude_code_home() / "settings.json"


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the hooks for this config, or to remove them for None."""
    path = _settings_file(project)
    before = read_text(path) if path.exists() else None
    try:
        settings = json.loads((before or "").strip() or "{}")
        changed = _with_hooks(settings, hooks := _hooks(config) if config else {})
        is_optional = settings == _with_hooks(settings, {event: hooks[event] for event in hooks if event != _EARLY})
    except ValueError as error:
        raise MemhintError(f"{path} is not valid JSON, so it was left as it is: {error}.") from error
    except (TypeError, AttributeError) as error:
        raise MemhintError(f"{path} is not shaped as Claude Code's settings are, so it was left as it is.") from error
    if changed == settings:
        return [Change(path, before, before)]
    indent = re.search(r"\n([ \t]+)", before or "")
    after = json.dumps(changed, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    return [Change(path, before, after, is_optional)]


def _hooks(config: Config) -> dict[str, dict[str, Any]]:
    command = shlex.join([Path(COMMAND[0]).as_posix(), *COMMAND[1:], "hook", "claude-code"])
    timeout = math.ceil(config.longest_deadline) + _SPARE_SECONDS
    # The hook itself always exits 0. These fallbacks run only when it is gone, and an exit of 2 would block the prompt.
    fallbacks = {
        "SessionStart": f"echo {shlex.quote(json.dumps({'systemMessage': _GONE}))}",
        "UserPromptSubmit": "true",
        _EARLY: "true",
    }
    hooks: dict[str, dict[str, Any]] = {
        event: {"type": "command", "command": f"{command} 2>/dev/null || {fallback}", "timeout": timeout}
        for event, fallback in fallbacks.items()
    }
    hooks[_EARLY]["async"] = True
    return hooks


def _with_hooks(settings: dict[str, Any], wanted: dict[str, dict[str, Any]]) -> dict[str, Any]:
    events = dict(settings.get("hooks", {}).items())
    for event in dict.fromkeys([*events, *wanted]):
        groups = events.get(event, [])
        if not isinstance(groups, list):
            raise TypeError
        ours = [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]
        if ours == ([wanted[event]] if event in wanted else []):
            continue
        events[event] = [kept for group in groups if (kept := _without_ours(group))]
        events[event] += [_MATCHERS.get(event, {}) | {"hooks": [wanted[event]]}] if event in wanted else []
        if not events[event]:
            del events[event]
    if events == settings.get("hooks", {}):
        return settings
    return settings | {"hooks": events} if events else {key: value for key, value in settings.items() if key != "hooks"}


def _without_ours(group: dict[str, Any]) -> dict[str, Any] | None:
    others = [hook for hook in group.get("hooks", []) if not _is_ours(hook)]
    if others == group.get("hooks", []):
        return group
    return group | {"hooks": others} if others else None


def _is_ours(hook: dict[str, Any]) -> bool:
    return bool(_OURS.search(hook.get("command", "")))
