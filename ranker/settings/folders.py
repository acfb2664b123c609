"""The project around a working directory, and the memory folders that agents keep for it."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from memory_index.base.errors import NoMemoryError
from memory_index.base.paths import expand_home

PROJECT_FILE = ".memhint.toml"
_IN_PROJECT = (".pi/memory", ".serena/memories", "memory-bank")


def project_root(start: Path) -> Path:
    """The enclosing repository; outside one, the nearest folder with a project config or a memory folder."""
    folders = [start, *start.parents]
    if repository := next((folder for folder in folders if (folder / ".git").exists()), None):
        return repository
    markers = (PROJECT_FILE, "MEMORY.md", *_IN_PROJECT)
    below_home = folders[: folders.index(Path.home())] if Path.home() in folders else folders
    return next((folder for folder in below_home if any((folder / name).exists() for name in markers)), start)


def agent_folders(root: Path) -> list[Path]:
    """The places in use. Raises an error that lists them all if there is none."""
    personal = [claude_code_memory(root), pi_home() / "memory"]
    inside = [root / name for name in (*_IN_PROJECT, "MEMORY.md")]
    # A folder called `memory` with no MEMORY.md is more often source code.
    if (root / "MEMORY.md").exists() or (root / "memory" / "MEMORY.md").exists():
        inside.append(root / "memory")
    found = [place for place in personal if place.is_dir()]
    found += [place for place in inside if place.exists() and place.resolve().is_relative_to(root.resolve())]
    if not found:
        looked = "".join(f"\n  {place}" for place in [*personal, *inside])
        raise NoMemoryError(
            f"No memory folder found. Looked for:{looked} (with memory/ beside it)\n"
            "Name one with --memory DIR, or save it: memhint config set memory DIR"
        )
    return found


def pi_home() -> Path:
    return expand_home(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def claude_code_home() -> Path:
    return expand_home(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def claude_code_memory(root: Path) -> Path:
    claude_home = claude_code_home()
    # Only the user's own settings may move it: a repository's could point anywhere.
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        moved = Path(json.loads((claude_home / "settings.json").read_bytes())["autoMemoryDirectory"])
        return root / expand_home(moved)
    return claude_home / "projects" / claude_code_slug(_main_worktree(root)) / "memory"


def claude_code_slug(folder: Path) -> str:
    return re.sub("[^A-Za-z0-9]", "-", str(folder))


def _main_worktree(root: Path) -> Path:
    """Linked worktrees share the memory of their repository."""
    with suppress(OSError, ValueError):
        link = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        # The repository must name this folder in return, or an unpacked archive could claim any project's memory.
        back = link / os.fsdecode((link / "gitdir").read_bytes()).strip()
        if link.parts[-3:-1] == (".git", "worktrees") and back.resolve() == (root / ".git").resolve():
            return link.resolve().parents[2]
    return root
