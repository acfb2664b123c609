"""The parts of a note that are a form, and no topic: a template's blanks, and the ids in a log's head."""

import re

from memory_index.parse.prose import Prose

_PLACEHOLDER = re.compile(
    r"\{\{[^{}]{0,200}\}\}|<%[^%]{0,200}%>|\$?\{\w[\w -]{0,60}\}|<\w[\w -]{0,60}>|\bTBD\b|YYYY-MM-DD"
)
# A list's or a table's signs, and a label with nothing after it.
_EMPTY = re.compile(r"(?:[\W_]|\d+[.)])*(?:\w[\w /()-]{0,40}[*_]*:[\W_]*)?")
_TABLE_RULE = re.compile(r"\|[ :|-]+")
_USUAL_LABEL, _LONGEST_LABEL = 2.4, 3  # words of a heading, in the mean and at most
_LONGEST_FORM = 200  # lines
_ID_KEY = re.compile(r"(?:\b|_)(?:id|key|uuid|guid|hash|session|thread|run|trace)\Z|(?-i:[a-z]I[dD])\Z", re.IGNORECASE)
_FIELD_LINE = re.compile(r"^([-* ]*(\w[\w -]{0,30}?)[*_]*:[*_]* +)`?(\S{1,200}?)`?$", re.MULTILINE)


def is_blank(prose: Prose) -> bool:
    """Tell a template from a note whose headings are all that it has to say."""
    if len(prose.lines) > _LONGEST_FORM or prose.captions:
        return False
    headed = {at for heading in prose.headings for at in range(heading.start, heading.end)}
    headed |= {at - 1 for at, line in enumerate(prose.lines) if _TABLE_RULE.fullmatch(line.strip())}
    body = [line.strip() for at, line in enumerate(prose.lines) if at not in headed and line.strip()]
    if not all(len(line) <= 200 and _EMPTY.fullmatch(_PLACEHOLDER.sub("", line)) for line in body):
        return False
    sizes = [len(_PLACEHOLDER.sub("", one.source).split()) for one in prose.headings[1:]]
    are_labels = len(sizes) > 1 and max(sizes) <= _LONGEST_LABEL and sum(sizes) <= _USUAL_LABEL * len(sizes)
    has_blanks = any(line.strip("-*_ ") or len(line) < 3 for line in body)  # more than a rule across the page
    has_blanks |= any(_PLACEHOLDER.search(heading.source) for heading in prose.headings)
    return bool(sizes or body) and (has_blanks or are_labels)


def searched_value(key: str, value: str) -> str:
    """Keep of an id such as `bot:main:cron:0f3a` only what tells it from the others, and none of its words."""
    parts = re.findall(r"[^\W_]+", value)
    own = [part for part in parts if not part.isalpha()]
    return " ".join(own) if own and " " not in value and _ID_KEY.search(key) else value


def without_ids(text: str) -> str:
    def searched(line: re.Match[str]) -> str:
        value = searched_value(line[2], line[3])
        return line[0] if value == line[3] else value

    return _FIELD_LINE.sub(searched, text)
