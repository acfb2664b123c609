"""The files that Claude Code puts into every context by itself, and which a hint therefore leaves out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.base import MemhintError
from memory_index.base.text import expand_home, real_path
from ranker.hosts.claude_code.installer import claude_code_home
from ranker.settings.config import read_text

_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_INDEX_LINES, _INDEX_BYTES = 200, 25_000  # it cuts MEMORY.md at either
_IMPORT_HOPS = 5
_MAX_BYTES = 1_000_000
_CODE_OR_IMPORT = re.compile(
    r"^ {0,3}(```|~~~)(?s:.*?)(?:^ {0,3}\1|\Z)|`[^`\n]*`|(?<!\S)@((?:\\ |[^\s#])+)", re.MULTILINE
)
_ONLY_FOR_SOME_PATHS = re.compile(r"---\n(?:(?!---).*\n)*?paths *:")


def always_loaded(start: Path, memory: Path | None) -> Iterator[str]:
    """A subagent does not get the index of the `memory`."""
    folders = [start, *start.parents]
    files = [folder / name for folder in folders for name in _INSTRUCTIONS if _text(folder / name)]
    files = [*(files or (folder / "AGENTS.md" for folder in folders)), claude_code_home() / "CLAUDE.md"]
    for home in {claude_code_home(), *(folder / ".claude" for folder in folders)}:
        with suppress(OSError):
            files += [rule for rule in (home / "rules").rglob("*.md") if not _ONLY_FOR_SOME_PATHS.match(_text(rule))]
    loaded: set[Path] = set()
    for _ in range(_IMPORT_HOPS):
        texts = {
            file: text for file in {Path(real_path(str(file))) for file in files} - loaded if (text := _text(file))
        }
        loaded |= texts.keys()
        imports = ((file, name) for file, text in texts.items() for _, name in _CODE_OR_IMPORT.findall(text) if name)
        files = [file.parent / expand_home(name.replace("\\ ", " ").replace("\0", "")) for file, name in imports]
    yield from map(str, loaded)
    if (
        memory
        and (index := _text(memory / "MEMORY.md"))
        and index.count("\n") <= _INDEX_LINES
        and len(index.encode()) <= _INDEX_BYTES
    ):
        yield str(memory / "MEMORY.md")


def _text(file: Path) -> str:
    with suppress(MemhintError, OSError):
        return read_text(file) if file.stat().st_size <= _MAX_BYTES else ""
    return ""
