"""BERT's uncased tokeniser. llama.cpp's and Hugging Face's each take 80 ms to load, which is a fifth of a hook."""

import string
import unicodedata

_WORD_START = "\u2581"  # as a GGUF spells the pieces
_LONGEST_WORD = 100
_IDEOGRAPHS = ("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH")


class _Cleaning(dict[int, str]):
    """For `str.translate`: drops accents and control characters, and makes a word of each sign and ideograph."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind, name = unicodedata.category(character), unicodedata.name(character, "")
        if kind == "Mn" or character == "\ufffd" or (kind in ("Cc", "Cf", "Co", "Cs") and character not in "\t\n\r"):
            self[code] = ""
        elif kind[0] == "P" or character in string.punctuation or name.startswith(_IDEOGRAPHS):
            self[code] = f" {character} "
        else:
            self[code] = character
        return self[code]


class WordPieces:
    def __init__(self, pieces: list[str], unknown: int) -> None:
        self._ids, self._unknown = dict(zip(pieces, range(len(pieces)), strict=True)), unknown
        self._cleaning = _Cleaning()

    def tokenise(self, text: str) -> list[int]:
        words = unicodedata.normalize("NFD", text.lower()).translate(self._cleaning).split()
        return [token for word in words for token in self._split(word)]

    def close(self) -> None:
        self._ids.clear()

    def _split(self, word: str) -> list[int]:
        """Take the longest piece at each place. A word with a place that no piece fits is unknown as a whole."""
        rest, tokens = _WORD_START + word, []
        while rest and len(word) <= _LONGEST_WORD:
            if not (end := next((end for end in range(len(rest), 0, -1) if rest[:end] in self._ids), 0)):
                break
            tokens.append(self._ids[rest[:end]])
            rest = rest[end:]
        return [self._unknown] if rest else tokens
