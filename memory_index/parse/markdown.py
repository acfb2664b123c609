"""A note's prose to bounded sections, cut at its headings."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from memory_index.base.text import one_line
from memory_index.parse.prose import Heading, Prose

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Sizes are UTF-8 bytes, which follow token counts across scripts better than characters do.
BLOCK_BYTES = 3200
_HEADING_CHARACTERS = 120
_INLINE_MARKUP = re.compile(r"[\\`*_\[<&]")


@dataclass(frozen=True)
class Section:
    headings: tuple[str, ...]
    start_line: int  # 1-based and inclusive, as is end_line
    end_line: int
    text: str  # without the heading's own lines


@dataclass(frozen=True)
class Outline:
    sections: list[Section]
    outer_headings: list[tuple[int, str]]  # those above others, each with its line from 1
    loose_headings: list[tuple[int, str]]  # those with no section or several, or too long to be shown whole


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False})


def plain_text(markdown: str) -> str:
    """Take the markup out of inline Markdown. Links keep their text."""
    if not _INLINE_MARKUP.search(markdown):
        return markdown
    parser = _parser()
    tokens = parser.inline.parse(markdown, parser, {}, [])
    return "".join(" " if token.type.endswith("break") else token.content for token in tokens)


def outline(prose: Prose) -> Outline:
    found, lines = Outline([], [], []), prose.lines
    trail: list[tuple[int, str]] = []
    above = Heading(0, "", 0, 0)
    for heading in [*prose.headings, Heading(0, "", len(lines), len(lines))]:
        whole = plain_text(above.source)
        title, is_outer = one_line(whole, _HEADING_CHARACTERS), 0 < above.level < heading.level
        trail = [*(entry for entry in trail if entry[0] < above.level), (above.level, title)]
        titles = tuple(title for _, title in trail if title)
        parts = list(pieces(lines[above.end : heading.start], BLOCK_BYTES))
        for number, (first, last, text) in enumerate(parts):
            opens_at = above.start if number == 0 and above.level else above.end + first
            found.sections.append(Section(titles, opens_at + 1, above.end + last + 1, text))
        if title and is_outer:
            found.outer_headings.append((above.start + 1, whole))
        if title and (len(parts) != 1 or title.endswith("…")):
            found.loose_headings.append((above.start + 1, whole))
        above = heading
    return found


def pieces(lines: list[str], limit: int) -> Iterator[tuple[int, int, str]]:
    """Cut into runs of similar size within `limit` bytes: (first line, last line, text). Leave blank ones out."""
    parts = [(number, part) for number, line in enumerate(lines) for part in _wrap(line, limit - 1)]
    sizes = [len(part.encode()) + 1 for _, part in parts]
    left = sum(sizes)  # from `start` on
    target = left / max(1, math.ceil(left / limit))
    start = filled = 0
    for position in range(len(parts) + 1):
        at_end = position == len(parts)
        # A blank line is the best place to cut, so it may come a little early.
        is_full = not at_end and left > limit and filled >= target * (1 if parts[position][1] else 0.85)
        if at_end or is_full or filled + sizes[position] > limit:
            run = parts[start:position]
            written = [at for at, (_, part) in enumerate(run) if part.strip(" \t-*_=")]
            if written:
                run = run[written[0] : written[-1] + 1]
                yield run[0][0], run[-1][0], "\n".join(part for _, part in run)
            start, filled, left = position, 0, left - filled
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
