"""Where Codex keeps its memory and its sessions, and the instructions that it loads by itself."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from memory_index.base.text import expand_home
from ranker.hosts.installer import Place, first_in_each
from ranker.settings.config import read_text
from ranker.settings.project import Checkout, find_checkout

_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md")
_SUMMARY_BYTES = 10_000  # it cuts a longer one, at about 2,500 tokens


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
