"""Custom commands and skills. A hook gets only the name that the user typed, though the file states the task."""

import re
from contextlib import suppress
from pathlib import Path

from memory_index.base import MemhintError
from memory_index.parse.frontmatter import split_front_matter
from ranker.hosts.claude_code.installer import claude_code_home
from ranker.settings.config import read_text
from ranker.settings.project import project_root

_TYPED = re.compile(r"\s*/([\w-]+(?::[\w-]+)*)(?:\s+(.*))?", re.DOTALL)
_STORED = re.compile(r"<command-name>(/[^<]+)</command-name>(?:\s*<command-args>(.*)</command-args>)?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(?:ARGUMENTS(?:\[\d+\])?|\d)")
_MAX_BYTES = 100_000


def expanded(message: str, cwd: str) -> str:
    """Put a command's instructions before its arguments, in the way that Pi expands a skill."""
    stored = message.startswith("<command-") and _STORED.search(message)
    if not cwd or not (typed := _TYPED.fullmatch(" ".join(stored.groups("")) if stored else message)):
        return message
    name = typed[1].replace(":", "/")
    for home in (claude_code_home(), Path(cwd, ".claude"), project_root(Path(cwd)) / ".claude"):
        for path in (home / "skills" / name / "SKILL.md", home / "commands" / f"{name}.md"):
            with suppress(OSError, RuntimeError, MemhintError):
                # A repository's link could lead to any of the user's files.
                is_own = home == claude_code_home() or path.resolve().is_relative_to(home.parent.resolve())
                if is_own and path.stat().st_size <= _MAX_BYTES:
                    lines = read_text(path).split("\n")
                    fields, start = split_front_matter(lines)
                    text = _PLACEHOLDER.sub("", "\n".join([*fields.get("description", []), *lines[start:]]))
                    return f'<skill name="{typed[1]}">\n{text}\n</skill>\n{(typed[2] or "").strip()}'
    return message
