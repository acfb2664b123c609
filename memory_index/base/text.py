"""Bytes to text, and text made safe to show. Every file that people save is read through here."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_HIGH_RUN = re.compile("[\udc80-\udcff](?:[@-~]?[^\x00-\x7f]){2,}")
_SAMPLE_BYTES = 2**16
_FEW_STRAYS = 5
_SURROGATE = re.compile("[\ud800-\udfff]")
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# What could pass for a tag or a chat marker: <|im_end|>, </memhint>, <think>, [INST].
MARKER = re.compile(r"<(?=\s*[/|｜\w!?])|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_\w+)\])")


def decode(data: bytes) -> str:
    """Unicode text with `\\n` line ends. Bytes that are not UTF-8 are read as Windows-1252, one by one."""
    text = data.decode(*_codec(data))
    return _repaired(text).replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path, limit: int) -> Iterator[str | None]:
    """A file's lines as `decode` would give them, one at a time. None stands for a line over the limit."""
    with path.open("rb") as raw:
        encoding, errors = _codec(raw.read(2000))
    with path.open(encoding=encoding, errors=errors) as file:
        while line := file.readline(limit):
            if len(line) < limit or line.endswith("\n"):
                yield line if line.isascii() else _repaired(line)
                continue
            while line and not line.endswith("\n"):
                line = file.readline(2**20)
            yield None


def is_foreign(data: bytes) -> bool:
    """Whether it looks like GBK, Shift JIS, KOI8 or the like, which Windows-1252 would turn into nonsense."""
    text = data[:_SAMPLE_BYTES].decode(*_codec(data))
    strays = len(_ESCAPED_BYTE.findall(text))
    # In Western text such a byte stands alone among letters. In the others they come in runs, or at every other byte.
    return strays > _FEW_STRAYS and sum(map(len, _HIGH_RUN.findall(text))) > strays / 2


def _codec(data: bytes) -> tuple[str, str]:
    wide = next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked_utf16(data)
    return (wide, "replace") if wide else ("utf-8", "surrogateescape")


def _repaired(text: str) -> str:
    text = _ESCAPED_BYTE.sub(lambda byte: bytes([ord(byte[0]) - 0xDC00]).decode("cp1252", "replace"), text)
    return text.lstrip("\ufeff")


def _unmarked_utf16(data: bytes) -> str | None:
    even, odd = data[:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) * 8 > min(len(data), 2000) and min(even, odd) * 8 < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def normalise(text: str) -> str:
    """Composed accents, `\\n` line ends, and nothing that UTF-8 cannot encode."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))


def printable(text: str) -> str:
    """The text with line breaks, terminal escapes and direction overrides spelled out as escapes."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def without_markers(text: str) -> str:
    """The text with a look-alike for each opening bracket that could begin a tag or a chat marker."""
    return MARKER.sub(lambda marker: "‹" if marker[0] == "<" else "(", text)


def one_line(text: str, limit: int) -> str:
    """At most `limit` printable characters on one line, cut at a word where there is one."""
    line = " ".join(UNPRINTABLE.sub(" ", text[: limit * 8]).split())
    if len(line) <= limit:
        return line
    cut = line.rfind(" ", limit * 2 // 3, limit)
    return line[: cut if cut > 0 else limit - 1].rstrip(" ,;:") + "…"
