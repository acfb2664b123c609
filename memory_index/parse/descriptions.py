"""What a note or a block is about, in a line: as its author says, or as extracted from its text."""

import re
from collections.abc import Iterator
from itertools import pairwise

from memory_index.base.text import one_line
from memory_index.parse.frontmatter import Fields
from memory_index.parse.markdown import Section, plain_text
from memory_index.parse.prose import EMBED

_DESCRIPTION_CHARACTERS = 160
_SENTENCE_CHARACTERS = 80  # on a note's card, which leaves room for some headings
_SHORTEST_SENTENCE = 30  # characters
OCCASION_FIELDS = ("read_when", "applies_when", "when_to_use")
_OPENING_SECTIONS = 4
_SHORTEST_PROSE, _SHORTEST_STATEMENT = 30, 15  # bytes
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_LINE_MARKUP = re.compile(
    r"^[ \t>]*(?:[-|: ]{3,}$|```.*|~~~.*|(?:</?\w[^<>\n]{0,200}> *)+$"
    r"|(?:(?:[-*+]|\d+[.)])(?: |$))?(?:\[(?:[ xX/>-]|![\w-]+)\][+-]?(?: |$))?)",
    re.MULTILINE,
)
_WIKI_LINK = re.compile(r"\[\[(?:[^][|]{1,300}\|)?([^][]{1,300})\]\]")
_SENTENCE_END = re.compile(r"[.!?](?= [^a-z\d])|[。！？]")
_CLAUSE_END = re.compile(rf"{_SENTENCE_END.pattern}|;(?= )|；|(?= [—–-] )|(?= \()")
_ENTRY = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)]) |\|)")
_ENTRY_START = re.compile(rf"\n(?:\n+|§\n|(?={_ENTRY.pattern}))")
# Enough for a pointer, as a hook has no time to import a whole parser.
_INLINE_MARKUP = re.compile(r"\[([^][]{1,300})\]\([^()]{0,2000}\)|\*\*|`")
_SAYS_WHEN = re.compile(r"(?:(?:use|read)(?: \w+){0,2} )?(?:when|whenever|before|after|if)\b", re.IGNORECASE)
_ABBREVIATION = re.compile(
    r"\b(?:\w|(?:\w\.)+\w|incl|excl|approx|ca|cf|vs|etc|esp|resp|min|max|no|nr|fig|sec|ref|dr|mr|mrs|ms|prof|st|inc|ltd"
    r"|dept|bzw|ggf|inkl|vgl)\.\Z",
    re.IGNORECASE,
)
# A field with a short value, such as `Status: draft`, or a list of them.
_FIELD = r"[-*_ ]*[\w ]{1,24}[*_]*:[*_]* (?:\S*(?: \S+){0,4}|\S+(?:, \S+)+|.*\d{4}.{0,20} [AP]M\b.{0,12}|.*\.md\)) *$"
_FIELDS = re.compile(rf"(?:{_FIELD}(?<![.?!])\n*)*", re.MULTILINE)
# A call-out, table, tag, badge, field or entry in a list of links.
_NO_PROSE = re.compile(rf"\s*(?:> *(?:\[!|\*\*)|[|<]|:::|\[?!\[|(?:[-*+]|\d+[.)]) +\[.*\)\s*$|{_FIELD})")
_NUMBERING = re.compile(r"^[\d.]+[.)]? ")


def shorten(text: str) -> str:
    """Keep the opening sentences or clauses that fit. Only if there are none, cut after a word."""
    line = one_line(text, 2 * _DESCRIPTION_CHARACTERS)
    if len(line) <= _DESCRIPTION_CHARACTERS:
        return line
    sentences, clauses = (
        max((end for end in _ends(line, pattern) if end <= _DESCRIPTION_CHARACTERS), default=0)
        for pattern in (_SENTENCE_END, _CLAUSE_END)
    )
    end = sentences if clauses - sentences < _SHORTEST_SENTENCE else clauses
    return line[:end].rstrip(";；") or one_line(line, _DESCRIPTION_CHARACTERS)


def is_cut(description: str) -> bool:
    return description.endswith("…")


def occasions_in(fields: Fields) -> list[str]:
    return [occasion for key in OCCASION_FIELDS for occasion in fields.get(key, [])]


def read_when(occasions: list[str]) -> str:
    said = "; ".join(occasions)
    return said if _SAYS_WHEN.match(said) else f"Read when {said}"


def authored(fields: Fields, remarks: list[str]) -> str:
    """Take what the author says the note is for, in its front matter or in a table of contents."""
    if stated := fields.get("description") or fields.get("summary"):
        return " ".join(stated)
    if occasions := occasions_in(fields):
        return "".join(f"{title}. " for title in fields.get("title", [])) + read_when(occasions)
    return plain_text(remarks[0][:1000]) if remarks else ""


def entries_in(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the entries of a list, or the rows of a table, each after its first and last line from 0."""
    starts, ends = zip(*((cut.end(), cut.start()) for cut in _ENTRY_START.finditer(f"\n\n{text}\n\n")), strict=True)
    for start, end in zip(starts, ends[1:], strict=False):
        entry = text[start - 2 : end - 2]
        if _ENTRY.match(entry) or "\n§\n" in text:
            first = text.count("\n", 0, start - 2)
            yield first, first + entry.count("\n"), entry


def statements(text: str) -> Iterator[str]:
    """Yield what can stand alone in a block: an entry of a list or a row of a table, else each of its sentences."""
    for entry in _ENTRY_START.split(_without_code(text)):
        plain = _WIKI_LINK.sub(r"\1", EMBED.sub("", _LINE_MARKUP.sub("", entry)))
        line = " ".join(_INLINE_MARKUP.sub(r"\1", plain).split()).strip("| ")
        is_whole = len(line) <= _DESCRIPTION_CHARACTERS and _ENTRY.match(entry)
        for start, end in pairwise([0, *([] if is_whole else _ends(line, _SENTENCE_END)), len(line)]):
            sentence = line[start:end].strip()
            if len(sentence.encode()) >= _SHORTEST_STATEMENT and not sentence.endswith(":"):
                yield sentence


def of_block(fields: Fields, text: str, otherwise: str = "") -> str:
    """Take the block's first sentence, after the note's title and tags if it has them. Fields are no sentence."""
    prose = _FIELDS.sub("", _without_code(text).lstrip("\n"), count=1)
    if not (sentence := _first_sentence(prose)) and otherwise and _FIELDS.fullmatch(text):
        return otherwise
    return _labelled(fields, sentence or _first_sentence(text))


def of_note(fields: Fields, sections: list[Section], title: str, is_for_card: bool = False) -> str:
    """Take the note's first sentence of prose, and then its main headings."""
    opening = opening_prose(sections)
    main = (next((heading for heading in section.headings if heading != title), "") for section in sections)
    headings = [_NUMBERING.sub("", heading) for heading in dict.fromkeys(main) if heading]
    if not headings:
        return of_block(fields, opening or sections[0].text)
    sentence = _first_sentence(opening)
    sentence = one_line(sentence, _SENTENCE_CHARACTERS) if is_for_card else sentence
    return _labelled(fields, f"{sentence} Covers: {'; '.join(headings)}".lstrip())


def opening_prose(sections: list[Section]) -> str:
    return next((found for section in sections[:_OPENING_SECTIONS] for found in _paragraphs(section.text)), "")


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in _without_code(text).split("\n\n"):
        lines = paragraph.strip("\n").split("\n")
        start = next((at for at, line in enumerate(lines) if not _NO_PROSE.match(line[:200])), len(lines))
        is_call_out = start and lines[0].lstrip().startswith(">")
        prose = "\n".join(lines[start:])
        if len(prose.encode()) >= _SHORTEST_PROSE and not is_call_out:
            yield prose


def _without_code(text: str) -> str:
    return _FENCED.sub("", text)


def _first_sentence(text: str) -> str:
    opening = _WIKI_LINK.sub(r"\1", EMBED.sub("", _LINE_MARKUP.sub("", text).strip()[:1200])[:600])
    opening = one_line(plain_text(opening), 600)
    return opening[: next(_ends(opening, _SENTENCE_END), None)]


def _ends(line: str, pattern: re.Pattern[str]) -> Iterator[int]:
    """Find where sentences or clauses end: not in brackets, after an abbreviation, or after only a few words."""
    start = 0
    for found in pattern.finditer(line):
        said = line[start : found.end()]
        is_open = said.count("(") > said.count(")") or _ABBREVIATION.search(said[-12:])
        if found.end() > _SHORTEST_SENTENCE and not is_open:
            start = found.end()
            yield start


def _labelled(fields: Fields, text: str) -> str:
    label = " ".join(fields.get("title", []))
    if tags := fields.get("tags"):
        label += f" ({', '.join(tags)})"
    return shorten(": ".join(part for part in (one_line(label, 90), text) if part))
