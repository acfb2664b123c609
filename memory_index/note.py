"""A note as the index keeps it. A hook that finds no note changed needs none of the parser."""

import hashlib
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from memory_index.base import Split

DescribedBy = Literal["user", "author", "model", "extract"]
Override = tuple[str | None, int | None, str]  # heading, part, description; no heading means the whole note
Overrides = dict[str, list[Override]]  # by the note's path_key


class Entry(NamedTuple):
    """A line of a table of contents."""

    line: int  # 0-based
    target: str  # as path_key gives it
    label: str
    remark: str
    is_link: bool = False  # as opposed to a bare file name


class Reference(NamedTuple):
    kind: Literal["file", "link", "wikilink"]  # a link is to a note
    target: str
    line: int  # from 1


class Status(NamedTuple):
    word: str = ""  # with which it is retired, such as `superseded`
    line: int = 1
    expires: str = ""  # the last day on which it holds
    successor: str = ""  # the path of the note that replaces it


class Succession(NamedTuple):
    other: str  # a note, as this one names it
    replaces: bool  # this one replaces the other, and not the other this one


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
        return block_digest(self.heading, self.text)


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
    status: Status = field(default_factory=Status)
    # Fields, captions and outer headings, which a block's range may leave out: the nearest block, a line, the text.
    asides: list[tuple[int, int, str]] = field(default_factory=list)
    occasions: list[str] = field(default_factory=list)  # on which its author says to read it
    title: str = ""
    aliases: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    has_prose: bool = False  # near its top
    is_blank: bool = False  # a form that nobody has filled in

    @property
    def retired(self) -> str:
        """Give the word for why it no longer holds, or nothing for a current note."""
        is_past = self.status.expires and self.status.expires < date.today().isoformat()
        return self.status.word or ("superseded" if self.status.successor else "expired" if is_past else "")

    def split_into(self, split: Split) -> list[Block]:
        return [self.whole] if self.whole and split is Split.NOTES else self.blocks


@dataclass
class NoteContext:
    """What shapes a note's blocks besides its own text."""

    listed_as: list[Entry] = field(default_factory=list)  # its lines in tables of contents
    listing_lines: list[int] = field(default_factory=list)  # its own lines that list another note
    overrides: list[Override] = field(default_factory=list)
    successor: str = ""  # the path of the note that replaces it, whichever of the two says so


@dataclass(frozen=True)
class Parsed:
    """A note, with what a ranking must know of it without loading it."""

    note: Note
    successions: list[Succession] = field(default_factory=list)
    globs: list[str] = field(default_factory=list)  # of the files that it governs
    folders: dict[int, list[str]] = field(default_factory=dict)  # by passage: the projects that it is for, if not all


def block_digest(heading: str, text: str) -> str:
    return hashlib.sha256(f"{heading}\n{text}".encode()).hexdigest()
