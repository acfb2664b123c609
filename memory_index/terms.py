"""Text to search terms: stemmed words, whole identifiers and paths beside their parts, and CJK pairs."""

import re
import threading
import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache

import Stemmer

# Scripts written without spaces, and Hangul, whose particles attach to the word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_WORD = rf"(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]){{1,80}}"
_TOKEN = re.compile(rf"(?P<run>[{_UNSPACED}]+)|{_WORD}(?:[./\\-]{_WORD}){{0,12}}")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after again all also am an and any are as at be because been before being both but by can could d
        did didn do does doesn doing don each for from had has have having he her here hers him his how i if im in into
        is isn it its just let lets ll m me more most my no nor not now of on once only or other our own please pls re s
        same she should so some such t than that the their them then there these they this those to too ve very was we
        were what whats when where which while who whom why will with would you your""",
    )
)
_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    return [term for _, term in located_terms(text)]


def located_terms(text: str) -> Iterator[tuple[int, str]]:
    """Yield each term with about the offset of the word that it came from."""
    for token in _TOKEN.finditer(unicodedata.normalize("NFKC", text)):
        if run := token["run"]:
            for offset in range(max(1, len(run) - 1)):
                yield token.start() + offset, run[offset : offset + 2]
        else:
            for term in _word_terms(token[0]):
                yield token.start(), term


def matched_words(text: str, weights: dict[str, float]) -> list[str]:
    """List the text's own spellings of the weighted terms that it holds, weightiest first."""
    found: dict[str, tuple[float, str]] = {}
    for token in _TOKEN.finditer(unicodedata.normalize("NFKC", text)):
        matched = [term for term in terms(token[0]) if term in weights]
        for term in matched if token["run"] else matched[:1]:
            found.setdefault(term, (weights[term], term if token["run"] else token[0]))
    return [word for _, word in sorted(found.values(), key=lambda entry: (-round(entry[0], 1), -len(entry[1])))]


@lru_cache(maxsize=100_000)
def _word_terms(token: str) -> tuple[str, ...]:
    """Split `src/max_retries.py` into itself, `max_retries.py`, `max_retries`, and then each plain word."""
    token = _ACCENTS.sub("", unicodedata.normalize("NFD", token)).replace("\\", "/")
    words = [word.casefold() for word in re.split(r"[\s./_-]+", _CASE_CHANGE.sub(" ", token)) if word]
    with _stemmer_lock:
        stems: list[str] = _stemmer.stemWords([word for word in words if word not in _STOP_WORDS])
        if len(words) < 2:
            return tuple(stems)
        wholes = dict.fromkeys([token, token.rpartition("/")[2], *re.split("[./]", token)])
        # Stemmed and without joiners, so that `dry-run`, `dry_run` and `dryRun` meet, and `GitHub` meets `github`.
        joined = _stemmer.stemWords([re.sub("[_-]", "", whole).casefold() for whole in wholes])
    return (*dict.fromkeys(whole for whole in joined if whole and whole not in stems + words), *stems)


def term_id(term: str) -> int:
    """Hash a term to 32 bits, which are enough: a rare collision only adds one stray match."""
    return zlib.crc32(term.encode())
