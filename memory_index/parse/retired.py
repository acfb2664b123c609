"""Whether a note no longer holds: by its own status or its date, or because another replaces it."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import date

from memory_index.base.text import NOTE_EXTENSION
from memory_index.note import Status, Succession
from memory_index.parse.frontmatter import Fields
from memory_index.parse.references import LINK, WIKILINK, target_of

# These say so wherever they stand as a label. The rest may as well be about an option that the note weighs.
_PLAIN = "super[sc]eded|deprecated|obsolete|outdated|out[ -]of[ -]date|archived|retired"
_WORD = (
    rf"({_PLAIN}|replaced|rejected|withdrawn|abandoned|cancell?ed|reverted|revoked|stale|expired|invalid(?:ated)?"
    r"|inactive|discontinued|historical|legacy)"
)
# A label that is left unfilled, as in "Superseded by: none", or that is about a part of the note.
_TAKEN_BACK = re.compile(
    r"[^\w\n]*(?:in[ _-]part|part(?:ial)?ly)\b"
    r"|(?<=by)[^\w\n]*(?:(?:none|nothing|n/?a|tbd)\b|(?<=[^y])$(?!\n *(?:[-*] )?\[))",
    re.IGNORECASE | re.MULTILINE,
)
_STATUS_FIELDS = ("status", "state", "lifecycle")
_UNSET = ("", "false", "no", "null", "none", "~", "0", "n/a", "-", "tbd")
_OPENING_LINES = 12
_MARKUP = r"(?:[^\w\n]|_){0,12}"
# A note that only speaks of something deprecated is not itself so: the word must stand as a label.
_LABELS = re.compile(
    rf"""^{_MARKUP}(?:status|state){_MARKUP}\n*{_MARKUP}{_WORD}\b
      | \A\s*\#\ (?:.*[(\[])?({_PLAIN})(?:[)\]:]|\ by\ .*[)\]])
      | ^(?![-*+]\ |\#){_MARKUP}(?:(?:note|warning|important){_MARKUP})?
        (?:this\ (?:note|page|doc|document|decision|plan|adr)\ (?:is|was|has\ been)\ (?:now\ )?{_WORD}
          | ({_PLAIN})[*_]*(?:[:.!]|$) | {_WORD}\ (?:by|in\ favou?r\ of)\b)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_EXPIRY = re.compile(r"expires?(?:_(?:at|on))?|expir(?:y|ation)(?:_date)?|valid_?(?:until|till|to|through)|until")
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_NOTE = "note|page|doc|document|file|decision|plan|adr|rfc|spec|guide|runbook|proposal|design|version|one"
_LEAD_IN = (
    rf"(?:(?:the|our|my|earlier|old|older|previous|original|in|at|on|from|{_NOTE}"
    r"|approach|advice|guidance|procedure)s? +)*"
)
_REPLACES = re.compile(
    rf"""(?:(?P<itself>\bthis\ (?:{_NOTE})\ ) | (?:^{_MARKUP}|[.!]\ )(?:(?:this|it)\ )?)(?:now\ |fully\ )?
         (?:super[sc]edes|replaces|obsoletes)[*_:\s]+""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_REPLACED = re.compile(
    r"(?:super[sc]eded|replaced|obsoleted|deprecated)[ _](?:by|in favou?r of)[*_:\s]+", re.IGNORECASE
)
_NAMED = re.compile(
    rf"{_LEAD_IN}(?:{LINK}|{WIKILINK}|`(?P<code>[^`]+)`|[\"“](?P<quoted>[^\"”]+)[\"”]"
    rf"|(?P<bare>[\w./-]+{NOTE_EXTENSION})\b|(?P<numbered>(?:adr|rfc)[ -]?\d+)"
    rf"|(?P<worded>[\w -]{{3,60}}?) (?:{_NOTE})\b(?! (?:in|at|on) |\W*[`\[]|[ -]?\d))[*_]*",
    re.IGNORECASE,
)
_IN_PART = re.compile(
    r"['’]s|,? *\(?(?:§|(?:section|step|in part|part(?:ial)?ly|only|for|where|except)\b)", re.IGNORECASE
)
_AND = re.compile(r",? and |, ")
_SEARCHED_LINES = 300


def status_of(fields: Fields, lines: list[str], body_start: int) -> Status:
    word, expires = _retirement(fields, lines[body_start:]), ""
    for key in filter(_EXPIRY.fullmatch, fields):
        with suppress(ValueError, IndexError):
            expires = date(*map(int, _DAY.findall(fields[key][0])[0])).isoformat()
    sought = word or expires[:4]
    numbered = enumerate(lines[: body_start + _OPENING_LINES], 1)
    return Status(word, next((at for at, line in numbered if sought and sought in line.lower()), 1), expires)


def successions(fields: Fields, lines: list[str], code: Container[int], is_retired: bool) -> Iterator[Succession]:
    """Find the notes that this one says it replaces whole, and if it is retired, the one that replaces it."""
    for key, values in fields.items():
        if re.fullmatch("super[sc]edes|replaces|obsoletes|(?:super[sc]eded|replaced)_?by", key):
            named = (name for value in values for name in [*_names_at(value, 0)] or [value])
            yield from (Succession(name, not key.endswith("by")) for name in named)
    text = "\n".join("" if at in code else line[:1000] for at, line in enumerate(lines[:_SEARCHED_LINES]))
    opening = len(re.split(r"(?i)\n#{2,} (?!status|links|context)", text)[0])
    for found in _REPLACES.finditer(text):
        if found["itself"] or found.start() < opening:  # further down, "this" is more often a function or a step
            yield from (Succession(name, True) for name in _names_at(text, found.end()))
    for said in (*fields.get("status", []), text[:opening]) if is_retired else ():
        if found_by := _REPLACED.search(said):
            yield from (Succession(name, False) for name in _names_at(said, found_by.end()))


def _names_at(text: str, at: int) -> Iterator[str]:
    while (found := _NAMED.match(text, at)) and not _IN_PART.match(text, found.end()):
        if "#" not in (name := found[found.lastgroup or 0]):  # a link to a section
            yield target_of(name)
        if not (more := _AND.match(text, found.end())):
            return
        at = more.end()


def _retirement(fields: Fields, body: list[str]) -> str:
    """Give the word that the note uses, such as `superseded`, or nothing for a current note."""
    for key, values in fields.items():
        said = " ".join(values).lower()
        if key in _STATUS_FIELDS and (found := re.match(rf"{_MARKUP}{_WORD}", said)):
            return "" if _TAKEN_BACK.match(said, found.end()) else found[1]
        is_set = said not in _UNSET if key.endswith("by") else re.match(r"true|yes|\d{4}-", said)
        if is_set and (found := re.fullmatch(rf"(?:is_)?{_WORD}(?:_?(?:by|at|on))?", key)):
            return found[1]
    opening = "\n".join(line[:300] for line in body[:_OPENING_LINES])
    # Under a second heading, other than the status, a label is about that section.
    opening = re.split(r"(?i)\n#{2,} (?!status)", opening)[0]
    found = next((one for one in _LABELS.finditer(opening) if not _TAKEN_BACK.match(opening, one.end())), None)
    return next(filter(None, found.groups())).lower() if found else ""
