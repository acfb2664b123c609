"""What Pi keeps on disk: its sessions, and the model servers that it is configured with. Nothing is contacted."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from memory_index.base.text import expand_home
from ranker.hub.spec import Server, parse_spec
from ranker.settings.config import read_text

_LLAMA = "llama.cpp"


def pi_home() -> Path:
    return expand_home(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def session_folders(project: Path) -> Iterator[Path]:
    """Find those of the project and its subfolders, and of others whose paths begin alike."""
    prefix = "--" + re.sub(r"[/\\:]", "-", str(project).lstrip("/\\")) + "-"
    return (folder for folder in (pi_home() / "sessions").glob("*") if folder.name.startswith(prefix))


def configured_servers() -> list[Server]:
    """List the servers, with that of Pi's default model first."""
    urls = {}
    with suppress(AttributeError):
        providers = _read("models.json").get("providers", {}).items()
        urls = {name: entry.get("baseUrl") for name, entry in providers if entry.get("api") == "openai-completions"}
    urls.setdefault(_LLAMA, os.environ.get("LLAMA_BASE_URL"))
    with suppress(LookupError, TypeError):
        urls[_LLAMA] = _read("auth.json")[_LLAMA]["env"]["LLAMA_BASE_URL"]
    settings = _read("settings.json")
    specs = []
    for name in sorted(urls, key=lambda name: name != settings.get("defaultProvider")):
        model = settings.get("defaultModel") if name == settings.get("defaultProvider") else None
        if isinstance(server := parse_spec(str(urls[name])), Server):
            specs.append(replace(server, model=str(model or "")))
    return specs


def _read(name: str) -> dict[str, Any]:
    with suppress(MemhintError, ValueError, RecursionError):
        if isinstance(content := json.loads(read_text(pi_home() / name)), dict):
            return content
    return {}
