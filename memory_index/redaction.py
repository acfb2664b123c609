"""Takes secrets out of text.

A note is redacted whole as it is indexed, so nothing that is made from the index can hold one of its secrets. A state
is searched as it is, and redacted wherever it is stored, sent or shown.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from memory_index.secret_patterns import PLAIN_WORDS, Span, secret_spans

MASK = "[redacted]"
_GRAM = 4  # characters, by which a piece of a known secret is recognised
_PIECE = 8  # from this length, even inside another word
_WORD = re.compile(rf"""[^\s"'`,;:=()<>\[\]{{}}…]{{{_GRAM},}}""")


@dataclass(frozen=True)
class _Scan:
    masked: str
    spans: list[Span]
    grams: frozenset[str]  # of its secrets
    words: frozenset[str]  # outside them, if it has any

    def without_pieces(self, text: str) -> str:
        return _WORD.sub(lambda word: self._in_word(word[0]), text)

    def _in_word(self, word: str) -> str:
        """Mask it if it is a piece of a secret, or else any long piece that it holds."""
        if self.grams.isdisjoint(word[at : at + _GRAM] for at in range(0, len(word), _PIECE - _GRAM)):
            return word
        known, parts, done = "".join("01"[gram in self.grams] for gram in _grams(word)), [], 0
        for found in re.finditer("1+", known):
            start, end = max(found.start(), done), found.end() + _GRAM - 1
            piece = word[start:end]
            # A password that is a word, such as the database's name, is not hidden where it is only that word.
            is_public = PLAIN_WORDS.match(piece) and self.words.issuperset(re.findall(r"[^\W_]+", piece))
            if (len(piece) >= _PIECE or piece == word.rstrip(".")) and not is_public:
                parts += [word[done:start], MASK]
                done = end
        return "".join([*parts, word[done:]])


@lru_cache(maxsize=8)  # a run stores and sends one state in several forms
def _scan(text: str) -> _Scan:
    parts, grams, done = [], set[str](), 0
    spans = sorted(secret_spans(text))
    for start, end in spans:
        if start >= done:
            parts += [text[done:start], MASK]
        if end > done:
            parts.append("\n" * text.count("\n", max(start, done), end))  # so that a note's lines keep their numbers
            grams.update(_grams(text[max(start, done - _GRAM) : end]))
        done = max(done, end)
    masked = "".join([*parts, text[done:]])
    return _Scan(masked, spans, frozenset(grams), frozenset(re.findall(r"[^\W_]+", masked) if grams else ()))


def _grams(text: str) -> Iterator[str]:
    return (text[at : at + _GRAM] for at in range(len(text) - _GRAM + 1))


def redact(text: str, *sources: str) -> str:
    """Put MASK for each secret, and for each piece of one that stands alone.

    Call it before a text is cut or reworded. Where it is too late for that, give what the text was made from.
    """
    scans = [scan for scan in map(_scan, dict.fromkeys([*sources, text])) if scan.grams]
    masked = _scan(text).masked
    for scan in scans:
        masked = MASK.join(map(scan.without_pieces, masked.split(MASK)))
    return masked


def without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/#\s]*@", "", text)


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _scan(text).spans]


def redact_all(value: Any, *sources: str) -> Any:
    """Redact each text in what JSON could hold, but for the paths of notes, which must still open."""
    if isinstance(value, dict):
        return {key: one if key == "path" else redact_all(one, *sources) for key, one in value.items()}
    if isinstance(value, list):
        return [redact_all(one, *sources) for one in value]
    return redact(value, *sources) if isinstance(value, str) else value
