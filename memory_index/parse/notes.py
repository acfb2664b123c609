"""One note's text to its blocks (what a hint points at), their descriptions, and passages (what search matches)."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from memory_index.base import Split
from memory_index.base.text import one_line
from memory_index.parse import descriptions
from memory_index.parse.descriptions import shorten
from memory_index.parse.frontmatter import Fields, split_front_matter
from memory_index.parse.markdown import BLOCK_BYTES, Section, outline, pieces
from memory_index.parse.retired import retirement
from memory_index.parse.toc import Entry

DescribedBy = Literal["user", "author", "model", "extract"]

PASSAGE_BYTES = 800
_CARD_FIELDS = ("title", "name", "description", "summary", "read_when", "tags")

DescriptionLookup = Callable[[str], str | None]
Override = tuple[str | None, int | None, str]  # heading, part, description; no heading means the whole note
Overrides = dict[str, list[Override]]  # by the note's path_key
_ABOUT_CHARACTERS = 800
_REMARK_CHARACTERS = 60


@dataclass(frozen=True)
class Block:
    heading: str  # the heading path, outermost first
    part: int  # counts the blocks of a note that share a heading, from 1
    start_line: int
    end_line: int
    description: str
    described_by: DescribedBy
    text: str

    @property
    def digest(self) -> str:
        return _digest(self.heading, self.text)


@dataclass(frozen=True)
class Passage:
    block: int
    text: str


@dataclass(frozen=True)
class Note:
    blocks: list[Block]
    passages: list[Passage]  # the first is the note's card: its name and what its author says of it
    whole: Block | None = None  # the note as one block, with only the opening of its text; None if it has no blocks
    about: str = ""  # that block's description at more length, for a judge
    retired: str = ""  # the word with which it says that it no longer holds

    def split_into(self, split: Split) -> list[Block]:
        return [self.whole] if self.whole and split is Split.NOTES else self.blocks


@dataclass
class NoteContext:
    """What shapes a note's blocks besides its own text."""

    listed_as: list[Entry] = field(default_factory=list)  # its lines in tables of contents
    listing_lines: list[int] = field(default_factory=list)  # its own lines that list another note
    overrides: list[Override] = field(default_factory=list)


def build_note(name: Path, lines: list[str], context: NoteContext, described: DescriptionLookup | None = None) -> Note:
    """Parse a note. `name` is its path inside its folder."""
    # A listing line counts for the note that it lists, so a table of contents cannot crowd that note out.
    listing, last_line = set(context.listing_lines), len(lines) - (not lines[-1])
    lines = ["" if number in listing else line for number, line in enumerate(lines)]
    fields, body_start = split_front_matter(lines)
    found = outline(lines, body_start)
    sections = found.sections
    if not sections and fields and not listing:
        sections = [Section((), 1, body_start, "")]
    if not sections:
        return Note([], [])

    title = one_line(" ".join(fields.get("title", [])), 120) or next(iter(sections[0].headings), "")
    authored = descriptions.authored(fields, [entry.remark for entry in context.listed_as if entry.remark])
    by_user = next((text for heading, _, text in reversed(context.overrides) if heading is None), "")

    def describe(heading: str, part: int, text: str, extract: Callable[[], str]) -> tuple[str, DescribedBy]:
        edited = [said for at, own, said in context.overrides if at == heading and own in (None, part)]
        if edited or by_user:
            return edited[-1] if edited else by_user, "user"
        if authored:
            return authored, "author"
        by_model = described and described(_digest(heading, text))
        return (by_model, "model") if by_model else (extract(), "extract")

    heading, text = _as_one(sections)
    extract = partial(descriptions.of_note, fields, sections, heading)
    source: DescribedBy
    said, source = (by_user, "user") if by_user else describe(heading, 1, text, extract)
    whole = Block(heading, 1, 1, last_line, shorten(said), source, text)
    if source == "author" and len(said) < _REMARK_CHARACTERS:  # a few words beside a link say too little for a judge
        said = f"{said.rstrip('.')}. {descriptions.of_note({}, sections, heading)}"
    card = Passage(0, _card(name, title, fields, context.listed_as, said if source == "user" else ""))
    note = Note([], [card], whole, one_line(said, _ABOUT_CHARACTERS), retirement(fields, lines[body_start:]))
    parts: Counter[str] = Counter()
    for number, section in enumerate(sections):
        heading = " > ".join(section.headings)
        parts[heading] += 1
        said, source = describe(
            heading, parts[heading], section.text, partial(descriptions.of_block, fields, section.text)
        )
        description = shorten(said)
        span = section.start_line, section.end_line
        note.blocks.append(Block(heading, parts[heading], *span, description, source, section.text))
        place = " > ".join(dict.fromkeys(filter(None, [title, *section.headings]))) or _words(name)
        texts = [text for _, _, text in pieces(section.text.split("\n"), PASSAGE_BYTES)]
        texts += [description] if source in ("user", "model") and said != by_user else []
        note.passages.extend(Passage(number, f"{place}\n{text}") for text in texts)

    # Other front matter and headings without text belong to no block, but must stay findable.
    shown = {heading for section in sections for heading in section.headings}
    loose = [value for key, values in fields.items() if key not in _CARD_FIELDS for value in values]
    loose += [heading for heading in found.bare_headings if heading not in shown and not listing]
    note.passages.extend(Passage(0, f"{title}\n{text}") for _, _, text in pieces(loose, PASSAGE_BYTES))
    return note


def _as_one(sections: list[Section]) -> tuple[str, str]:
    """Find the heading that holds all the sections, if one does, and the opening of their text."""
    if len(sections) == 1:
        return " > ".join(sections[0].headings), sections[0].text
    outermost = {section.headings[0] for section in sections if section.headings}
    text = "\n".join(line for section in sections for line in (*section.headings[-1:], section.text))
    return outermost.pop() if len(outermost) == 1 else "", text[:BLOCK_BYTES]


def _card(name: Path, title: str, fields: Fields, listed_as: list[Entry], by_user: str) -> str:
    said = [_words(name), title, by_user, *(value for key in _CARD_FIELDS for value in fields.get(key, []))]
    # Generated tables of contents repeat the front matter.
    known = {name.name, ", ".join(fields.get("read_when", []))}
    said += [text for entry in listed_as[:3] for text in (entry.label, entry.remark) if text not in known]
    return "\n".join(dict.fromkeys(filter(None, said)))[: 2 * PASSAGE_BYTES]


def _words(name: Path) -> str:
    return re.sub(r"[-_/\\]+", " ", str(name.with_suffix("")))


def _digest(heading: str, text: str) -> str:
    return hashlib.sha256(f"{heading}\n{text}".encode()).hexdigest()
