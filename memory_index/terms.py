"""Text to search terms: stemmed words, whole identifiers and paths beside their parts, and CJK pairs."""

import re
import threading
import unicodedata
import zlib
from collections.abc import Container, Iterator
from functools import cache, lru_cache

import Stemmer
from anyascii import anyascii

from memory_index.languages import (
    ENGLISH,
    function_words,
    grammar_characters,
    latin_languages,
    may_be_foreign,
    script_languages,
    topical_spans,
)

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
# Scripts written without spaces, and Hangul, whose particles attach to the word.
_UNSPACED = f"\u0e00-\u0e7f\u3040-\u30ff\uac00-\ud7af{_HAN}"
_WORD = rf"(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]){{1,80}}"
_TOKEN = re.compile(rf"(?P<run>[{_UNSPACED}]+)|{_WORD}(?:[./\\-]{_WORD}){{0,12}}")
_PLAIN_WORD = re.compile("[a-zß-öø-\u052f\u1e00-\u1fff]{2,40}")  # Latin, Greek or Cyrillic
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINERS = tuple(map(re.compile, (r"[/\\]", r"\.", "[_-]")))  # the loosest first
_ACCENTS = re.compile("[\u0300-\u036f]")
_SPECIAL_LATIN = re.compile("[\u00c0-\u02af]")
_PARTICLE = "[的了吗呢吧是がをはのにでもと이가을를은는에의]"
# Compiled on first use: these ranges take milliseconds.
_ONE_CHARACTER_WORD = rf"(?:^|(?<={_PARTICLE}))[{_HAN}\uac00-\ud7af](?={_PARTICLE}|$)"
_EMPHASIS = frozenset(["ALL", "AND", "ANY", "ARE", "BOTH", "NO", "NOT", "NOW", "ONLY", "PLEASE", "THE", "THIS", "VERY"])
_NEIGHBOURHOOD = 24  # characters
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    return [term for _, term in located_terms(text)]


def located_terms(text: str) -> Iterator[tuple[int, str]]:
    """Yield each term with about the offset of the word that it came from."""
    text = unicodedata.normalize("NFKC", text)
    for start, end, ignored in topical_spans(text):
        for token in _TOKEN.finditer(text, start, end):
            word = token[0]
            if token["run"]:
                yield from ((token.start() + at, term) for at, term in _run_terms(word))
            elif word.isupper() and _is_acronym(token):
                yield token.start(), word.lower()
            elif not ignored or word.lower() not in ignored:
                for term in _word_terms(word):
                    yield token.start(), term


def aliases(text: str) -> list[str]:
    """List what else a passage is found by: each Han character, and its words' stems in its own language.

    They come on top of its terms, so a wrong guess at the language loses no match.
    """
    text = unicodedata.normalize("NFKC", text)
    if not may_be_foreign(text):
        return []
    found = re.findall(f"[{_HAN}]", text)
    for language in latin_languages(text, clues_needed=1):
        words = [word for word in plain_words(text) if word not in function_words(language) and word not in ENGLISH]
        found += [language_mark(language), *(stem_in(language, word) for word in words)]
    return found


def language_mark(language: str) -> str:
    """Give the term by which an index shows that it holds this language."""
    return f"{language}:"


@lru_cache(maxsize=100_000)
def stem_in(language: str, word: str) -> str:
    return language_mark(language) + _fold(_stem(language, word))


def plain_words(text: str) -> list[str]:
    """List the words in lower case, those inside identifiers too."""
    return _PLAIN_WORD.findall(_CASE_CHANGE.sub(" ", unicodedata.normalize("NFKC", text)).lower())


def matched_words(text: str, weights: dict[str, float]) -> dict[str, str]:
    """Give the text's own spelling of each weighted term that it holds, with that term, weightiest first."""
    found: dict[str, str] = {}
    for token in _TOKEN.finditer(text):
        if run := token["run"]:
            found |= {term: term for term in (*terms(run), *run) if term in weights and term in run}
        for term, word in () if run else _spellings(token[0], weights):
            found.setdefault(term, word)
    return {found[term]: term for term in sorted(found, key=lambda term: (-round(weights[term], 1), -len(term)))}


def _spellings(word: str, wanted: Container[str]) -> Iterator[tuple[str, str]]:
    """Yield a word if it is wanted whole, and else the wanted parts of a path or an identifier, each after its term."""
    own = terms(word)
    if own and own[0] in wanted:
        yield own[0], word
    elif any(term in wanted for term in own):
        splits = [parts for joiner in _JOINERS if len(parts := joiner.split(word)) > 1]
        yield from (found for parts in splits[:1] for part in parts for found in _spellings(part, wanted))


@lru_cache(maxsize=100_000)
def _word_terms(token: str) -> tuple[str, ...]:
    """Split `src/max_retries.py` into itself, `max_retries.py`, `max_retries`, and then each plain word."""
    token = token.replace("\\", "/")
    parts = [part for part in re.split(r"[\s./_-]+", _CASE_CHANGE.sub(" ", token)) if part]
    words = [part.lower() for part in parts]
    acronyms = [] if token.isupper() else [part.lower() for part in parts if _spells_function_word(part)]
    stems = [word_stem(word) for word in words if not _is_function_word(word)] + acronyms
    if len(words) < 2:
        return tuple(stems)
    wholes = dict.fromkeys([token, token.rpartition("/")[2], *re.split("[./]", token)])
    # Stemmed and without joiners, so that `dry-run`, `dry_run` and `dryRun` meet, and `GitHub` meets `github`.
    joined = [word_stem(word) for whole in wholes if (word := re.sub("[_-]", "", whole).lower())]
    return (*dict.fromkeys(whole for whole in joined if whole not in stems + words), *stems)


def word_stem(word: str) -> str:
    """Stem a word by its script alone, so that it gives the same term in any text."""
    if not word.isascii() and (languages := script_languages(word)):
        return _fold(_stem(languages[0], word))
    return _stem("english", _fold(word))


def term_id(term: str) -> int:
    """Hash a term to 32 bits, which are enough: a rare collision only adds one stray match."""
    return zlib.crc32(term.encode())


def _run_terms(run: str) -> Iterator[tuple[int, str]]:
    """Yield the pairs of characters, and the characters that stand between particles as words of their own."""
    if _is_function_word(run):
        return
    pairs = [(at, run[at : at + 2]) for at in range(max(1, len(run) - 1))]
    singles = [(word.start(), word[0]) for word in re.finditer(_ONE_CHARACTER_WORD, run) if len(run) > 1]
    yield from ((at, term) for at, term in pairs + singles if not grammar_characters().issuperset(term))


def _is_function_word(word: str) -> bool:
    return word in (ENGLISH if word.isascii() else function_words(*script_languages(word)))


def _spells_function_word(word: str) -> bool:
    return len(word) > 1 and word.isupper() and word.lower() in ENGLISH and word not in _EMPHASIS


def _is_acronym(token: re.Match[str]) -> bool:
    """Tell `ask IT` from `DO IT` and `FIX IT TODAY`."""
    if not _spells_function_word(token[0]):
        return False
    text, start, end = token.string, token.start(), token.end()
    before = text[max(0, start - _NEIGHBOURHOOD) : start].rpartition("\n")[2].split()
    after = re.sub(r"^\S+", "", text[end : end + _NEIGHBOURHOOD].partition("\n")[0]).split()
    is_shouted = " ".join(before + after).isupper()
    beside = (word.strip(".,!?") for word in before[-1:] + after[:1])
    return not is_shouted and not any(len(word) > 1 and word.isupper() and word.lower() in ENGLISH for word in beside)


def _fold(word: str) -> str:
    """Take off accents, and spell letters such as ł, ø and æ in ASCII."""
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return _SPECIAL_LATIN.sub(lambda letter: anyascii(letter[0]).lower(), bare)


def _stem(language: str, word: str) -> str:
    with _stemmer_lock:
        return stemmer.stemWord(word) or word if (stemmer := _stemmer(language)) else word


@cache
def _stemmer(language: str) -> Stemmer.Stemmer | None:
    return Stemmer.Stemmer(language, 0) if language in Stemmer.algorithms() else None
