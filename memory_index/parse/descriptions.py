"""What a note or a block is about, in a line: as its author says, or as extracted from its text."""

import re
from collections.abc import Iterator

from memory_index.base.text import one_line
from memory_index.parse.frontmatter import Fields
from memory_index.parse.markdown import Section, plain_text

_DESCRIPTION_CHARACTERS = 160
_SENTENCE_CHARACTERS = 80  # of a whole note's description, which leaves room for some headings
_OPENING_SECTIONS = 4
_SHORTEST_PROSE = 30  # bytes
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_LINE_MARKUP = re.compile(r"^[ \t>]*(?:[-*+] (?:\[[ xX]\] )?|\d+[.)] |[-|: ]{3,}$|```.*|~~~.*)?", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?](?= )|[。！？]")
# A call-out, table, tag, badge or entry in a list of links; or a field with a short value, such as `Status: draft`.
_NO_PROSE = re.compile(
    r"\s*(?:> *(?:\[!|\*\*)|[|<]|:::|\[?!\[|(?:[-*+]|\d+[.)]) +\[.*\)\s*$"
    r"|[-*_ ]*[\w ]{1,24}[*_]*:[*_]* \S*(?: \S+){0,4} *$)"
)
_NUMBERING = re.compile(r"^[\d.]+[.)]? ")


def shorten(text: str) -> str:
    return one_line(text, _DESCRIPTION_CHARACTERS)


def authored(fields: Fields, remarks: list[str]) -> str:
    """Take what the author says the note is for, in its front matter or in a table of contents."""
    if stated := fields.get("description") or fields.get("summary"):
        return " ".join(stated)
    if occasions := fields.get("read_when"):
        titles = "".join(f"{title}. " for title in fields.get("title", []))
        return f"{titles}Read when {'; '.join(occasions)}"
    return plain_text(remarks[0][:1000]) if remarks else ""


def of_block(fields: Fields, text: str) -> str:
    """Take the block's first sentence, after the note's title and tags if it has them."""
    prose = _without_code(text)
    return _labelled(fields, _first_sentence(prose if prose.strip() else text))


def of_note(fields: Fields, sections: list[Section], title: str) -> str:
    """Take the note's first sentence of prose, and then its main headings."""
    opening = next((found for section in sections[:_OPENING_SECTIONS] for found in _paragraphs(section.text)), "")
    main = (next((heading for heading in section.headings if heading != title), "") for section in sections)
    headings = [_NUMBERING.sub("", heading) for heading in dict.fromkeys(main) if heading]
    if not headings:
        return of_block(fields, opening or _COMMENT.sub("", sections[0].text))
    sentence = one_line(_first_sentence(opening), _SENTENCE_CHARACTERS)
    return _labelled(fields, f"{sentence} Covers: {'; '.join(headings)}".lstrip())


def _paragraphs(text: str) -> Iterator[str]:
    for paragraph in _without_code(text).split("\n\n"):
        lines = paragraph.strip("\n").split("\n")
        start = next((at for at, line in enumerate(lines) if not _NO_PROSE.match(line[:200])), len(lines))
        is_call_out = start and lines[0].lstrip().startswith(">")
        if len((prose := "\n".join(lines[start:])).encode()) >= _SHORTEST_PROSE and not is_call_out:
            yield prose


def _without_code(text: str) -> str:
    return _COMMENT.sub("", _FENCED.sub("", text))


def _first_sentence(text: str) -> str:
    opening = one_line(plain_text(_LINE_MARKUP.sub("", text).strip()[:600]), 600)
    return opening[: end.end()] if (end := _SENTENCE_END.search(opening, 30)) else opening


def _labelled(fields: Fields, text: str) -> str:
    label = " ".join(fields.get("title", []))
    if tags := fields.get("tags"):
        label += f" ({', '.join(tags)})"
    return shorten(": ".join(part for part in (one_line(label, 90), text) if part))
