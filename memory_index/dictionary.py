"""The words of English, by which a typo is told from a word that the notes merely lack."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from breame.spelling import get_american_spelling


@dataclass
class Dictionary:
    """pyspellchecker's words, as raw JSON. Loading its own dictionary would add 0.18 s to a hook's 0.25."""

    cache: Path | None = None

    def __contains__(self, word: str) -> bool:
        return self.has_a_word_from(f'{get_american_spelling(word)}"')

    def has_a_word_from(self, letters: str) -> bool:
        return letters.isascii() and f'"{letters}'.encode() in self._json

    @cached_property
    def _json(self) -> bytes:
        with suppress(OSError):
            if self.cache and (kept := self.cache.read_bytes()).endswith(b"]"):  # so it is whole
                return kept
        from spellchecker import SpellChecker

        words = json.dumps(list(SpellChecker())).encode()
        with suppress(OSError):
            if self.cache:
                self.cache.touch(mode=0o600)
                self.cache.write_bytes(words)
        return words
