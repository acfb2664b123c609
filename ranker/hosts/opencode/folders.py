"""Where OpenCode keeps its settings and its sessions, and the instructions that it loads by itself."""

import os
from collections.abc import Iterator
from pathlib import Path

from memory_index.base.text import expand_home
from ranker.hosts.installer import first_in_each
from ranker.settings.project import find_checkout


def opencode_home() -> Path:
    usual = expand_home(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "opencode"
    return expand_home(moved) if (moved := os.environ.get("OPENCODE_CONFIG_DIR")) else usual


def data_folder() -> Path:
    return expand_home(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "opencode"


def databases() -> list[Path]:
    """List them. A preview build has one of its own."""
    named = [data_folder() / name] if (name := os.environ.get("OPENCODE_DB")) else []
    return list(dict.fromkeys(filter(os.path.isfile, [*named, *sorted(data_folder().glob("opencode*.db"))])))


def always_loaded(start: Path) -> Iterator[str]:
    yield from first_in_each([opencode_home(), *find_checkout(start).levels], ("AGENTS.md",))
