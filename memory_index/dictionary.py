"""The words of English, by which a typo is told from a word that the notes merely lack."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from breame.spelling import get_american_spelling


@dataclass
class Dictionary:
    """pyspellchecker's, as raw JSON: searching that is ten times quicker than loading it."""

    unpacked: Path | None = None  # where to keep it, since unpacking would be a tenth of a hook

    def __contains__(self, word: str) -> bool:
        return self.has_a_word_from(f'{get_american_spelling(word)}"')

    def has_a_word_from(self, letters: str) -> bool:
        return letters.isascii() and f'"{letters}'.encode() in self._json

    @cached_property
    def _json(self) -> bytes:
        with suppress(OSError):
            if self.unpacked and (kept := self.unpacked.read_bytes()).rstrip().endswith(b"}"):  # so it is whole
                return kept
        import gzip
        import pkgutil

        words = gzip.decompress(pkgutil.get_data("spellchecker", "resources/en.json.gz") or b"")
        with suppress(OSError):
            if self.unpacked:
                self.unpacked.touch(mode=0o600)
                self.unpacked.write_bytes(words)
        return words
