"""A note's lines to bounded sections, cut at the headings that a CommonMark parser finds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from memory_index.base.text import one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Sizes are UTF-8 bytes, which follow token counts across scripts better than characters do.
BLOCK_BYTES = 3200
_HEADING_CHARACTERS = 120


@dataclass(frozen=True)
class Section:
    headings: tuple[str, ...]
    start_line: int  # 1-based and inclusive, as is end_line
    end_line: int
    text: str  # without the heading's own lines


@dataclass(frozen=True)
class Outline:
    sections: list[Section]
    bare_headings: list[str]  # those with no text of their own


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without HTML blocks, a heading right under a tag such as <details> still counts.
    return MarkdownIt("commonmark", {"html": False}).disable(["inline", "text_join"])


def plain_text(markdown: str) -> str:
    """Take the markup out of inline Markdown. Links keep their text."""
    parser = _parser()
    tokens = parser.inline.parse(markdown, parser, {}, [])
    return "".join(" " if token.type.endswith("break") else token.content for token in tokens)


def outline(lines: list[str], first_line: int = 0) -> Outline:
    """Split `lines[first_line:]`, numbering lines as in the whole file."""
    found = Outline([], [])
    trail: list[tuple[int, str]] = []
    heading_start = body_start = first_line
    for level, title, start, end in [*_headings(lines, first_line), (0, "", len(lines), len(lines))]:
        titles = tuple(title for _, title in trail if title)
        parts = list(pieces(lines[body_start:start], BLOCK_BYTES))
        for number, (first, last, text) in enumerate(parts):
            opens_at = heading_start if number == 0 and trail else body_start + first
            found.sections.append(Section(titles, opens_at + 1, body_start + last + 1, text))
        if trail and not parts:
            found.bare_headings.append(trail[-1][1])
        trail = [*(entry for entry in trail if entry[0] < level), (level, title)]
        heading_start, body_start = start, end
    return found


def _headings(lines: list[str], first_line: int) -> Iterator[tuple[int, str, int, int]]:
    tokens = _parser().parse("\n".join(lines[first_line:]))
    for position, token in enumerate(tokens):
        if token.type != "heading_open" or token.level or not token.map:
            continue
        source = tokens[position + 1].content
        start, end = (first_line + line for line in token.map)
        # A long paragraph above a rule is a heading to CommonMark, but its author meant text.
        if len(source) <= 4 * _HEADING_CHARACTERS and end - start <= 3:
            yield int(token.tag[1]), one_line(plain_text(source), _HEADING_CHARACTERS), start, end


def pieces(lines: list[str], limit: int) -> Iterator[tuple[int, int, str]]:
    """Cut into runs of similar size within `limit` bytes: (first line, last line, text). Leave blank ones out."""
    parts = [(number, part) for number, line in enumerate(lines) for part in _wrap(line, limit - 1)]
    sizes = [len(part.encode()) + 1 for _, part in parts]
    target = sum(sizes) / max(1, math.ceil(sum(sizes) / limit))
    start = filled = 0
    for position in range(len(parts) + 1):
        at_end = position == len(parts)
        # A blank line is the best place to cut, so it may come a little early.
        if at_end or filled + sizes[position] > limit or filled >= target * (1 if parts[position][1] else 0.85):
            run = parts[start:position]
            written = [at for at, (_, part) in enumerate(run) if part.strip(" \t-*_=")]
            if written:
                run = run[written[0] : written[-1] + 1]
                yield run[0][0], run[-1][0], "\n".join(part for _, part in run)
            start, filled = position, 0
        if not at_end:
            filled += sizes[position]


def _wrap(line: str, limit: int) -> Iterator[str]:
    line = line.rstrip()
    start = 0
    while True:
        part = line[start : start + limit].encode()[:limit].decode(errors="ignore")
        if start + len(part) == len(line):
            yield part
            return
        part = part[: part.rfind(" ", len(part) // 2) + 1] or part
        yield part
        start += len(part)
