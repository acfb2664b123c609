"""Claude Code on disk: its settings, memory and sessions, and memhint's command hooks and mod among them."""

import json
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from memory_index.base.text import absolute, expand_home
from ranker.hosts.command_hooks import EARLY, HookFile
from ranker.hosts.installer import COMMAND, Change, Place, own_file
from ranker.settings.config import Config, read_text
from ranker.settings.project import Checkout
from ranker.transcripts.branches import Format, Link, first_cwd

_LONGEST_SLUG = 200
_ITS_MEMORY = "Claude Code's memory"
# Only an entry's folder is needed here, and the full format imports this module.
_ANY_ENTRY = Format("", (), lambda entry: (), lambda entry: Link("", "", "", cwd=str(entry.get("cwd") or "")))
PLUGIN = Path(__file__).parent.with_name("plugin")
SPAWNING_TOOLS = ("Agent", "Task")  # the second in older builds
_MARK = "// Written by `memhint install claude-code`"
_ABOUT = "Written by `memhint install claude-code`, and removed by `memhint uninstall claude-code`."


def claude_code_home() -> Path:
    return expand_home(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def memory_places(checkout: Checkout) -> Iterator[Place]:
    """List them, with the one that it writes to first."""
    for file, settings in _settings(checkout):
        moved = settings.get("autoMemoryDirectory")
        if isinstance(moved, str) and moved and "\0" not in moved:
            # A repository's settings could point anywhere.
            is_own = file.parent == claude_code_home()
            place = Place(absolute(checkout.root / expand_home(moved)), _ITS_MEMORY, None if is_own else file)
            yield place
            if is_own or checkout.contains(place.path):
                break
    else:
        top = checkout.repository if checkout.is_linked else checkout.root
        for folder in [top] if checkout.is_repository else reversed(checkout.levels):
            yield Place(_project_folder(folder) / "memory", _ITS_MEMORY)
    yield Place(claude_code_home() / "agent-memory", "subagents' memory")


def session_folders(project: Path) -> Iterator[Path]:
    """Find those of the project and its subfolders, and of others whose paths begin alike; and their subagents'."""
    alike = (claude_code_home() / "projects").glob(f"{_slug(project)[:_LONGEST_SLUG]}*")
    for folder in filter(None, [_named_folder(), *alike]):
        yield from (folder, *folder.glob("*/subagents/**/"))


def package_file(checkout: Checkout) -> Path | None:
    for file, settings in _settings(checkout):
        with suppress(LookupError, TypeError):
            return file if settings["enabledPlugins"]["memhint@memhint"] else None
    return None


def permission_advice(checkout: Checkout, folders: list[Path]) -> str | None:
    allowed = [checkout.root, *(place.path for place in memory_places(checkout))]
    for _, settings in _settings(checkout):
        with suppress(LookupError, TypeError):
            allowed += [checkout.root / expand_home(name) for name in settings["permissions"]["additionalDirectories"]]
    free = [os.path.realpath(str(place).replace("\0", "")) for place in allowed]
    if not (outside := [str(folder) for folder in folders if not any(map(folder.resolve().is_relative_to, free))]):
        return None
    setting = json.dumps({"permissions": {"additionalDirectories": outside}}, ensure_ascii=False)[1:-1]
    return (
        "Claude Code asks for permission to read a hinted note outside the project. To allow it for good, add this to "
        f"{claude_code_home() / 'settings.json'}: {setting}"
    )


def _settings(checkout: Checkout) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Read the settings files, with the one that wins first."""
    folders = [folder / ".claude" for folder in (checkout.start, checkout.root)]
    files = [folder / name for name in ("settings.local.json", "settings.json") for folder in folders]
    for file in dict.fromkeys([*files, claude_code_home() / "settings.json"]):
        with suppress(MemhintError, OSError, ValueError, RecursionError):
            settings = json.loads(read_text(file) or "{}")
            if isinstance(settings, dict):
                yield file, settings


def _named_folder() -> Path | None:
    name = os.environ.get("CLAUDE_CONFIG_DIR") and os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME")
    return claude_code_home() / "projects" / name if name else None


def _project_folder(project: Path) -> Path:
    projects, slug = claude_code_home() / "projects", _slug(project)
    if (named := _named_folder()) or len(slug) <= _LONGEST_SLUG:
        return named or projects / slug
    # A long name is cut, and gets a hash. Builds differ in that hash, so this one only tells two such folders apart.
    hashed = 0
    for unit in _utf16(project):
        hashed = (hashed * 31 + unit + 2**31) % 2**32 - 2**31
    alike = sorted(projects.glob(f"{slug[:_LONGEST_SLUG]}-*"))
    for folder in alike:
        suffix = folder.name[_LONGEST_SLUG + 1 :]
        if re.fullmatch("[0-9a-z]+", suffix) and int(suffix, 36) == abs(hashed):
            return folder
    for folder in alike:
        began = [Path(cwd) for path in folder.glob("*.jsonl") if (cwd := first_cwd(path, _ANY_ENTRY))]
        if project in began or (len(alike) == 1 and not began):
            return folder
    return projects / slug[:_LONGEST_SLUG]


def _slug(folder: Path) -> str:
    return re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, _utf16(folder))))


def _utf16(folder: Path) -> list[int]:
    """Spell a path as JavaScript does, to which an emoji is two characters."""
    return [unit for (unit,) in struct.iter_unpack("<H", str(folder).encode("utf-16-le", "surrogatepass"))]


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
