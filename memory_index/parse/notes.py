"""One note's text to its blocks (what a hint points at), their descriptions, and passages (what search matches)."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from memory_index.base.text import one_line
from memory_index.parse.frontmatter import Fields, split_front_matter
from memory_index.parse.markdown import Section, outline, pieces, plain_text
from memory_index.parse.retired import retirement
from memory_index.parse.toc import Entry

DescribedBy = Literal["user", "author", "model", "extract"]

PASSAGE_BYTES = 800
_CARD_FIELDS = ("title", "name", "description", "summary", "read_when", "tags")

DescriptionLookup = Callable[[str], str | None]
Override = tuple[str, int | None, str]  # heading, part, description
Overrides = dict[str, list[Override]]  # by the note's path_key
DESCRIPTION_CHARACTERS = 160
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_LINE_MARKUP = re.compile(r"^[ \t>]*(?:[-*+] (?:\[[ xX]\] )?|\d+[.)] |[-|: ]{3,}$|```.*|~~~.*)?", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?](?= )|[。！？]")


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
    retired: str = ""  # the word with which it says that it no longer holds


@dataclass
class NoteContext:
    """What shapes a note's blocks besides its own text."""

    listed_as: list[Entry] = field(default_factory=list)  # its lines in tables of contents
    listing_lines: list[int] = field(default_factory=list)  # its own lines that list another note
    overrides: list[Override] = field(default_factory=list)


def build_note(name: Path, lines: list[str], context: NoteContext, described: DescriptionLookup | None = None) -> Note:
    """Parse a note. `name` is its path inside its folder."""
    # A listing line counts for the note that it lists, so a table of contents cannot crowd that note out.
    listing = set(context.listing_lines)
    lines = ["" if number in listing else line for number, line in enumerate(lines)]
    fields, body_start = split_front_matter(lines)
    found = outline(lines, body_start)
    sections = found.sections
    if not sections and fields and not listing:
        sections = [Section((), 1, body_start, "")]
    if not sections:
        return Note([], [])

    authored = _authored(fields, [entry.remark for entry in context.listed_as if entry.remark])
    title = one_line(" ".join(fields.get("title", [])), 120) or next(iter(sections[0].headings), "")
    note = Note([], [Passage(0, _card(name, title, fields, context.listed_as))], retirement(fields, lines[body_start:]))
    parts: Counter[str] = Counter()
    for number, section in enumerate(sections):
        heading = " > ".join(section.headings)
        parts[heading] += 1
        edited = [text for at, part, text in context.overrides if at == heading and part in (None, parts[heading])]
        source: DescribedBy
        if edited:
            description, source = shorten(edited[-1]), "user"
        elif authored:
            description, source = authored, "author"
        elif described and (by_model := described(_digest(heading, section.text))):
            description, source = by_model, "model"
        else:
            description, source = _extracted(fields, section.text), "extract"
        span = section.start_line, section.end_line
        note.blocks.append(Block(heading, parts[heading], *span, description, source, section.text))
        place = " > ".join(dict.fromkeys(filter(None, [title, *section.headings]))) or _words(name)
        texts = [text for _, _, text in pieces(section.text.split("\n"), PASSAGE_BYTES)]
        texts += [description] if source in ("user", "model") else []
        note.passages.extend(Passage(number, f"{place}\n{text}") for text in texts)

    # Other front matter and headings without text belong to no block, but must stay findable.
    shown = {heading for section in sections for heading in section.headings}
    loose = [value for key, values in fields.items() if key not in _CARD_FIELDS for value in values]
    loose += [heading for heading in found.bare_headings if heading not in shown and not listing]
    note.passages.extend(Passage(0, f"{title}\n{text}") for _, _, text in pieces(loose, PASSAGE_BYTES))
    return note


def _card(name: Path, title: str, fields: Fields, listed_as: list[Entry]) -> str:
    said = [_words(name), title, *(value for key in _CARD_FIELDS for value in fields.get(key, []))]
    # Generated tables of contents repeat the front matter.
    known = {name.name, ", ".join(fields.get("read_when", []))}
    said += [text for entry in listed_as[:3] for text in (entry.label, entry.remark) if text not in known]
    return "\n".join(dict.fromkeys(filter(None, said)))[: 2 * PASSAGE_BYTES]


def _words(name: Path) -> str:
    return re.sub(r"[-_/\\]+", " ", str(name.with_suffix("")))


def _digest(heading: str, text: str) -> str:
    return hashlib.sha256(f"{heading}\n{text}".encode()).hexdigest()


def shorten(text: str) -> str:
    return one_line(text, DESCRIPTION_CHARACTERS)


def _authored(fields: Fields, remarks: list[str]) -> str:
    """Take what the author says the note is for, in its front matter or in a table of contents."""
    if stated := fields.get("description") or fields.get("summary"):
        return shorten(" ".join(stated))
    if occasions := fields.get("read_when"):
        titles = "".join(f"{title}. " for title in fields.get("title", []))
        return shorten(f"{titles}Read when {'; '.join(occasions)}")
    return shorten(plain_text(remarks[0][:1000])) if remarks else ""


def _extracted(fields: Fields, text: str) -> str:
    """Take the block's first sentence, after the note's title and tags if it has them."""
    prose = _COMMENT.sub("", _FENCED.sub("", text))
    opening = one_line(plain_text(_LINE_MARKUP.sub("", prose if prose.strip() else text).strip()[:600]), 600)
    if end := _SENTENCE_END.search(opening, 30):
        opening = opening[: end.end()]
    label = " ".join(fields.get("title", []))
    if tags := fields.get("tags"):
        label += f" ({', '.join(tags)})"
    return shorten(": ".join(part for part in (one_line(label, 90), opening) if part))
