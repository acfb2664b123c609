"""Text and paths as people save and type them, and text made safe to show."""

import json
import os
import re
import unicodedata
from pathlib import Path

WRONG_ENCODING = "its encoding is not Unicode, or not throughout. Save it as UTF-8."
NOTE_SUFFIXES = (".md", ".markdown", ".mdc", ".mdx")
NOTE_EXTENSION = r"\.(?:md[cx]?|markdown)"
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Unicode's default ignorable and annotation characters: a model reads them, and a person cannot.
_UNSEEN = (
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufffb\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Persian, the Indic scripts and emoji are spelled with a single joiner or selector after one of their own signs.
_SPELLING = rf"(?:(?<=[^\0-\x7f\s])(?:\ufe0f?\u200d|[\u200c\ufe0e\ufe0f])(?!{_UNSEEN})|\ufe0f\u20e3)"
_INVISIBLE = re.compile(f"(?={_UNSEEN})(?!{_SPELLING}){_UNSEEN}+")
# What could pass for a tag or a chat marker: <|im_end|>, </memhint>, <think>, [INST].
MARKER = re.compile(r"<(?=\s*[/|｜\w!?])|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_\w+)\])")


def decode(data: bytes, errors: str = "strict") -> str:
    """Read UTF-8, 16 or 32. The bytes of a legacy code page do not say which it is, so they raise UnicodeError."""
    return data.decode(json.detect_encoding(data), errors)


def normalise(text: str) -> str:
    """Compose accents, end lines with `\\n`, and replace what UTF-8 cannot encode."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and invisible characters as escapes."""
    for pattern in (UNPRINTABLE, _INVISIBLE):
        text = pattern.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return text


def without_markers(text: str) -> str:
    """Drop what is invisible, and put a look-alike for each bracket that could begin a tag or a chat marker."""
    return MARKER.sub(lambda marker: "‹" if marker[0] == "<" else "(", _INVISIBLE.sub("", text))


def one_line(text: str, limit: int) -> str:
    """Shorten to one line of at most `limit` printable characters, at a word where there is one."""
    line = " ".join(UNPRINTABLE.sub(" ", text[: limit * 8]).split())
    if len(line) <= limit:
        return line
    cut = line.rfind(" ", 0, limit)
    is_unspaced = unicodedata.east_asian_width(line[limit - 1]) == "W"
    return line[: cut if cut > 0 and not is_unspaced else limit - 1].rstrip(" ,;:…") + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def opening_and_end(text: str, size: int) -> str:
    """Shorten to about `size` bytes. The opening states the goal and the end is the newest work, so the middle goes."""
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text
    return b"\n...\n".join([data[: size // 8], data[size // 8 - size - 1 :]]).decode(errors="ignore")


def expand_home(path: str | Path) -> Path:
    """Expand `~`. The name of an unknown user stays as it is, where Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: str | Path) -> Path:
    """Make a path absolute. A linked folder keeps the user's spelling, unless `..` makes that unsafe."""
    path = expand_home(path).absolute()
    return Path(os.path.realpath(path)) if ".." in path.parts else path


def existing_part(path: Path) -> Path:
    """Find the part of a path that exists as it is spelled, whatever signs it holds."""
    return next((part for part in (path, *path.parents) if os.path.lexists(part)), Path(path.anchor))


def real_path(path: str) -> str:
    """Resolve the links in a path from a transcript, which may hold what no file's name can."""
    return os.path.realpath(_NOT_IN_A_PATH.sub("", path))


def path_key(path: str | Path) -> str:
    """Spell a path in one way, whether its accents are composed or not."""
    return normalise(os.path.normpath(path))
