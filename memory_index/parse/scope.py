"""Where a note holds: for which files, and in which project."""

import re
from collections.abc import Container, Iterator

from memory_index.parse.frontmatter import Fields
from memory_index.parse.markdown import Section

_GLOB_FIELDS = ("globs", "paths", "applyto", "filematchpattern")  # of Cursor, Claude Code, Copilot and Kiro
_MOST_GLOBS = 100
_FOLDER_LINE = re.compile(r"(?:[-*] )?(?:cwd:|applies_to:.{0,200}?\bcwd ?=)([^;]*)")  # as Codex writes its memories
_FOLDER = re.compile(r"(?<![\w.])(?:~?/|[A-Za-z]:[\\/])(?:(?! and | or | \()[^,\"'`])*")


def globs_in(fields: Fields) -> list[str]:
    lists = (value[:1000] for key in _GLOB_FIELDS for value in fields.get(key, []))
    globs = (one.strip(" \"'") for listed in lists for one in re.split(r",(?![^{]*})", listed))
    return [expanded for glob in globs if glob for expanded in _expanded(glob)][:_MOST_GLOBS]


def _expanded(glob: str) -> Iterator[str]:
    """Spell out the last `{a,b}`, which .gitignore's syntax lacks."""
    if braces := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", glob):
        yield from (braces[1] + choice.strip() + braces[3] for choice in braces[2].split(","))
    else:
        yield glob


def folders_of(fields: Fields, sections: list[Section], lines: list[str], code: Container[int]) -> list[list[str]]:
    """List for each section the folders in which it was learnt, if it says so, or a section that holds it does."""
    stated: dict[tuple[str, ...], list[str]] = {(): _folders(" , ".join(fields.get("cwd", [])))}
    found = []
    for section in sections:
        own = (
            _FOLDER_LINE.match(lines[at]) for at in range(section.start_line - 1, section.end_line) if at not in code
        )
        if "cwd" in section.text and (line := next(filter(None, own), None)):
            stated[section.headings] = _folders(line[1])
        above = (stated.get(section.headings[:depth]) for depth in range(len(section.headings), -1, -1))
        found.append(next(filter(None, above), []))
    return found


def _folders(text: str) -> list[str]:
    return [folder.strip().replace("\\", "/").rstrip("/.") for folder in _FOLDER.findall(text[:1000])]
