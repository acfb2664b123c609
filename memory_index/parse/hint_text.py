"""How a hint is marked, what an old one pointed to, and how it is taken out of a state or a note."""

import re

from memory_index.base.text import NOTE_EXTENSION, real_path

OPENING = "<memhint> Automatic, optional hint: these memory notes may be relevant. Read only what helps."
CLOSING = "</memhint>"
MAX_CHARACTERS = 5000  # with the paths, and well within what the hosts pass on


def _wrapped(words: str) -> str:
    # Summarisers wrap, indent and quote the lines that they copy.
    return r"[\s>]+".join(map(re.escape, words.split()))


_HEAD = _wrapped(OPENING.removeprefix("<memhint> "))
_POINTER_LINES = r"(?:[ \t]*\n[ \t>]*- [^\n]*:\d+-\d+ [^\n]*)*"
_HINTS = re.compile(
    # Whole; cut short before its closing tag; or another tool's list of paths and scores.
    rf"<memhint>\s*Automatic(?:(?!<memhint>).){{0,{MAX_CHARACTERS}}}?</memhint>"
    rf"|(?:<memhint>\s*)?{_HEAD}{_POINTER_LINES}(?:\s*</memhint>)?"
    r"|Memory files that may be relevant[^\n]{0,40}:(?:\s+(?:- )?[^\n]{1,400}?\.(?:md|markdown) [01]\.\d+)+",
    re.DOTALL,
)
# A path that opens a line of a hint, ours or another tool's.
_POINTER = re.compile(rf'(?im)^[-* \t]{{0,8}}"?((?:[/~]|\w:\\)[^\n]{{1,400}}?{NOTE_EXTENSION})\b')


def pointed_at(hint: str) -> list[str]:
    """List the real paths of a hint's notes."""
    return [real_path(path) for path in _POINTER.findall(hint)]


def strip_hints(text: str) -> str:
    """Take out every hint. Line breaks stay, so that line numbers remain true."""
    return _HINTS.sub(lambda hint: "\n" * hint[0].count("\n"), text)
