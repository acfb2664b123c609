"""memhint's command hooks in Claude Code's settings, and the mod that takes their place in a build that can run it."""

import json
from dataclasses import replace
from pathlib import Path

from ranker.hosts.claude_code.folders import claude_code_home
from ranker.hosts.command_hooks import EARLY, HookFile
from ranker.hosts.installer import COMMAND, Change, own_file
from ranker.settings.config import Config, read_text

PLUGIN = Path(__file__).parent.with_name("plugin")
SPAWNING_TOOLS = ("Agent", "Task")  # the second in older builds
_MARK = "// Written by `memhint install claude-code`"
_ABOUT = "Written by `memhint install claude-code`, and removed by `memhint uninstall claude-code`."


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install for this config, or to remove for None."""
    home = project / ".claude" if project else claude_code_home()
    # The command holds a path on this machine, so it does not belong in a project's shared settings.
    name = "settings.local.json" if project else "settings.json"
    # After a manual compaction, Claude Code would show the model the early hook's command line.
    further = {EARLY: "auto", "PreToolUse": "|".join(SPAWNING_TOOLS)}
    file = HookFile(home / name, "claude-code", f"delete its hooks from {name}", further, takes_args=True)
    return [file.plan(config), *_plan_mod(home / "skills" / "memhint", is_wanted=bool(config))]


def _plan_mod(folder: Path, is_wanted: bool) -> list[Change]:
    """Claude Code loads a plugin that lies among the skills. It can import only its own files, so they are copied."""
    code = {name: read_text(PLUGIN / name) for name in ("claude_code.mjs", "exchange.mjs")}
    code["command.mjs"] = f"export default {json.dumps(COMMAND)};\n"
    files = {name: (_MARK, f"{_MARK}, in format version 1.\n{text}") for name, text in code.items()}
    manifests: dict[str, dict[str, object]] = {
        "hooks/hooks.json": {"modules": ["../claude_code.mjs"]},
        ".claude-plugin/plugin.json": {"name": "memhint"},
    }
    for name, fields in manifests.items():
        files[name] = json.dumps({"description": _ABOUT})[:-1], json.dumps({"description": _ABOUT} | fields) + "\n"
    changes = (own_file(folder / name, mark, text if is_wanted else None) for name, (mark, text) in files.items())
    return [replace(change, folder=folder) for change in changes]
