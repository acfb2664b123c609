"""Where Codex keeps its memory and its sessions, and the instructions that it loads by itself."""

import os
from collections.abc import Iterator
from pathlib import Path

from memory_index.base.text import expand_home
from ranker.hosts.host import Place, first_in_each
from ranker.settings.project import Checkout, find_checkout

_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md")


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
