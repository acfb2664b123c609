"""Whether a note says of itself that it no longer holds."""

import re

from memory_index.parse.frontmatter import Fields

# These say so wherever they stand as a label. The rest may as well be about an option that the note weighs.
_PLAIN = "super[sc]eded|deprecated|obsolete|outdated|out[ -]of[ -]date|archived|retired"
_WORD = (
    rf"({_PLAIN}|replaced|rejected|withdrawn|abandoned|cancell?ed|reverted|revoked|stale|expired|invalid(?:ated)?"
    r"|inactive|discontinued|historical|legacy)"
)
_STATUS_FIELDS = ("status", "state", "lifecycle")
_UNSET = ("", "false", "no", "null", "none", "~", "0", "n/a")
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


def retirement(fields: Fields, body: list[str]) -> str:
    """Give the word that the note uses, such as `superseded`, or nothing for a current note."""
    for key, values in fields.items():
        said = " ".join(values).lower()
        if key in _STATUS_FIELDS and (found := re.match(rf"{_MARKUP}{_WORD}", said)):
            return found[1]
        is_set = said not in _UNSET if key.endswith("by") else re.match(r"true|yes|\d{4}-", said)
        if is_set and (found := re.fullmatch(rf"(?:is_)?{_WORD}(?:_?(?:by|at|on))?", key)):
            return found[1]
    opening = "\n".join(line[:300] for line in body[:_OPENING_LINES])
    # Under a second heading, other than the status, a label is about that section.
    opening = re.split(r"(?i)\n#{2,} (?!status)", opening)[0]
    found = _LABELS.search(opening)
    return next(filter(None, found.groups())).lower() if found else ""
