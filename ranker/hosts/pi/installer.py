"""Pi on disk: its memory, sessions and servers, and memhint's extension, which loads the one in this package."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memory_index.base import MemhintError
from memory_index.base.text import absolute, expand_home
from ranker.hosts.installer import Change, Place, first_in_each, loader_file
from ranker.hub.spec import Server, parse_spec
from ranker.settings.config import Config, read_text
from ranker.settings.project import Checkout

_LLAMA = "llama.cpp"
_MOVED = "sessionDir"
_PACKAGE = "ranker/hosts/pi_package.js"
_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
_MARK = "// Written by `memhint install pi`"
_LOADER = """{mark}, and removed by `memhint uninstall pi`.
const setup = {setup};

export default async function (pi) {{
  try {{
    (await import(setup.extension)).default(pi, setup);
  }} catch {{
    const advice = `memhint is gone. Install it again and run: memhint install pi. Or delete ${{setup.loader}}`;
    pi.on("session_start", (event, ctx) => event.reason === "startup" && ctx.ui.notify(advice, "warning"));
  }}
}}
"""


def pi_home() -> Path:
    return expand_home(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def memory_places(checkout: Checkout) -> Iterator[Place]:
    if moved := os.environ.get("PI_MEMORY_DIR"):
        yield Place(absolute(checkout.start / expand_home(moved)), "Pi's memory, by PI_MEMORY_DIR")
    yield Place(pi_home() / "memory", "Pi's memory")


def always_loaded(start: Path) -> Iterator[str]:
    yield from first_in_each([pi_home(), start, *start.parents], _INSTRUCTIONS)
    yield from filter(os.path.isfile, (str(start / ".pi" / name) for name in ("SYSTEM.md", "APPEND_SYSTEM.md")))


def session_folders(project: Path) -> Iterator[Path]:
    """Find those of the project and its subfolders, and of others whose paths begin alike."""
    prefix = "--" + re.sub(r"[/\\:]", "-", str(project).lstrip("/\\")) + "-"
    usual = (folder for folder in (pi_home() / "sessions").glob("*") if folder.name.startswith(prefix))
    # A folder that the user chose holds the sessions of every project, side by side.
    files = (project / ".pi/settings.json", "settings.json")
    chosen = [os.environ.get("PI_CODING_AGENT_SESSION_DIR"), *(_read(file, _MOVED).get(_MOVED) for file in files)]
    names = (name for name in chosen if name and isinstance(name, str) and "\0" not in name)
    moved = filter(os.path.isdir, (absolute(project / expand_home(name)) for name in names))
    return iter(dict.fromkeys([*usual, *moved]))


def package_file(checkout: Checkout) -> Path | None:
    """Find the settings that list a copy of memhint's repository as a package."""
    for file in (checkout.root / ".pi/settings.json", pi_home() / "settings.json"):
        with suppress(TypeError, LookupError):
            for package in _read(file)["packages"]:
                source = package if isinstance(package, str) else package["source"]
                if "memhint" in source or os.path.exists(file.parent / source / _PACKAGE):  # noqa: PTH110 - never raises
                    return file
    return None


def configured_servers() -> list[Server]:
    """List the servers, with that of Pi's default model first."""
    return list(dict.fromkeys(filter(None, [default_server(), *_servers().values()])))


def default_server() -> Server | None:
    settings, servers = _read("settings.json"), _servers()
    provider = settings.get("defaultProvider") or next(iter(servers), None)
    server = servers.get(str(provider))
    return server and replace(server, model=str(settings.get("defaultModel") or ""))


def _servers() -> dict[str, Server]:
    urls = {}
    with suppress(AttributeError):
        providers = _read("models.json").get("providers", {}).items()
        urls = {name: entry.get("baseUrl") for name, entry in providers if entry.get("api") == "openai-completions"}
    urls.setdefault(_LLAMA, os.environ.get("LLAMA_BASE_URL"))
    with suppress(LookupError, TypeError):
        urls[_LLAMA] = _read("auth.json")[_LLAMA]["env"]["LLAMA_BASE_URL"]
    return {name: spec for name, url in urls.items() if isinstance(spec := parse_spec(str(url)), Server)}


def _read(name: str | Path, wanted: str = "") -> dict[str, Any]:
    """Parse a file only if it holds the wanted text, as the parser is too slow for every hook."""
    with suppress(MemhintError, OSError, ValueError, RecursionError):
        if wanted in (text := read_text(pi_home() / name)):
            import json5  # Pi allows comments and trailing commas

            content = json5.loads(text)
            if isinstance(content, dict):
                return content
    return {}


def plan(project: Path | None, config: Config | None) -> list[Change]:
    """Plan to install the extension for this config, or to remove it for None."""
    path = (project / ".pi" if project else pi_home()) / "extensions" / "memhint.js"
    script = Path(__file__).parent.with_name("pi_extension.mjs")
    return [loader_file(path, _MARK, _LOADER if config else None, "extension", script)]
