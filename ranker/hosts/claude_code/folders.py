"""Where Claude Code keeps its settings, its memory and its sessions."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.base.text import expand_home


def claude_code_home() -> Path:
    return expand_home(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def claude_code_memory(root: Path) -> Path:
    claude_home = claude_code_home()
    # Only the user's own settings may move it: a repository's could point anywhere.
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        moved = Path(json.loads((claude_home / "settings.json").read_bytes())["autoMemoryDirectory"])
        return root / expand_home(moved)
    return claude_home / "projects" / _slug(_main_worktree(root)) / "memory"


def session_folders(project: Path) -> Iterator[Path]:
    """Find those of the project and its subfolders, and of others whose paths begin alike."""
    return (claude_code_home() / "projects").glob(f"{_slug(project)}*")


def _slug(folder: Path) -> str:
    return re.sub("[^A-Za-z0-9]", "-", str(folder))


def _main_worktree(root: Path) -> Path:
    """Find the repository of a linked worktree, whose memory it shares."""
    with suppress(OSError, ValueError):
        link = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        # The repository must name this folder in return, or an unpacked archive could claim any project's memory.
        back = link / os.fsdecode((link / "gitdir").read_bytes()).strip()
        if link.parts[-3:-1] == (".git", "worktrees") and back.resolve() == (root / ".git").resolve():
            return link.resolve().parents[2]
    return root
