"""Short descriptions without a model: the author's own words, else the block's opening."""

import re

from memory_index.base.text import one_line
from memory_index.parse.frontmatter import Fields
from memory_index.parse.markdown import plain_text

DESCRIPTION_CHARACTERS = 160
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_LINE_MARKUP = re.compile(r"^[ \t>]*(?:[-*+] (?:\[[ xX]\] )?|\d+[.)] |[-|: ]{3,}$|```.*|~~~.*)?", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?](?= )|[。！？]")


def shorten(text: str) -> str:
    return one_line(text, DESCRIPTION_CHARACTERS)


def authored(fields: Fields, remarks: list[str]) -> str:
    """What the author says the note is for, in its front matter or in a table of contents."""
    if stated := fields.get("description") or fields.get("summary"):
        return shorten(" ".join(stated))
    if occasions := fields.get("read_when"):
        return shorten(
            " ".join([*(f"{title}." for title in fields.get("title", [])), "Read when", "; ".join(occasions)])
        )
    return shorten(plain_text(remarks[0][:1000])) if remarks else ""


def extracted(fields: Fields, text: str) -> str:
    """The block's first sentence, after the note's title and tags if it has them."""
    prose = _COMMENT.sub("", _FENCED.sub("", text))
    opening = one_line(plain_text(_LINE_MARKUP.sub("", prose if prose.strip() else text).strip()[:600]), 600)
    if end := _SENTENCE_END.search(opening, 30):
        opening = opening[: end.end()]
    label = " ".join(fields.get("title", []))
    if tags := fields.get("tags"):
        label += f" ({', '.join(tags)})"
    return shorten(": ".join(part for part in (one_line(label, 90), opening) if part))
