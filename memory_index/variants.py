"""The other forms in which the notes hold a state's words: inflected in their language, or spelled a little apart."""

import re
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from breame.spelling import get_american_spelling, get_british_spelling

from memory_index.dictionary import Dictionary
from memory_index.languages import LATIN, function_words, languages_of, latin_languages
from memory_index.terms import language_mark, plain_words, stem_in, word_stem

Held = Callable[[Iterable[str]], set[str]]  # those of the terms that some note holds

_MAX_WORDS = 500
_MAX_RESPELLED = 8
# The shorter a word, the more other words lie one letter away. Only English has a dictionary to rule those out.
_SHORTEST, _LONG, _LONGEST = 5, 7, 20
_PLURAL_ENDINGS = ("en", "es", "er")  # for a note too terse to show its language
# The -ise and -ize of words that no list has yet, and umlauts that are spelled out.
_SPELLING_RULES = [
    (r"(?<=\w{3})is(?=e|ing|at)", "iz"),
    (r"(?<=\w{3})iz(?=e|ing|at)", "is"),
    (r"(?<=[aou])e(?=\w{3})", ""),
]


@dataclass(frozen=True)
class Variants:
    forms: dict[str, set[str]]  # for each of the state's terms that counts, the other terms that count as it
    corrections: dict[str, str] = field(default_factory=dict)  # for each misspelled word

    def corrected(self, text: str) -> str:
        return re.sub(r"[^\W\d_]+", lambda word: self.corrections.get(word[0].lower(), word[0]), text)


def find_variants(text: str, weights: dict[str, float], held: Held, english: Dictionary) -> Variants:
    """Look for the text's weightiest words in the notes. The work is bounded, however long the text."""
    if not text:
        return Variants({term: set() for term in weights})
    stems = {word: stem for word in dict.fromkeys(plain_words(text)) if (stem := word_stem(word)) in weights}
    words = sorted(stems, key=lambda word: -weights[stems[word]])[:_MAX_WORDS]
    known = held([*map(language_mark, LATIN), *(stems[word] for word in words)])
    languages = [language for language in LATIN if language_mark(language) in known]

    # One function word is too little to tell a language by, unless the notes are in that language.
    spoken = sorted(set(languages).intersection(latin_languages(text, clues_needed=1))) if languages else []
    ignored = {stems[word] for word in function_words(*spoken) & stems.keys()}
    forms: dict[str, set[str]] = {term: set() for term in weights if term not in ignored}
    others = {word: _other_forms(word, languages) for word in words if stems[word] in forms}
    known |= held(set().union(*others.values()) - known)

    unknown = [word for word in others if stems[word] not in known and not others[word] & known]
    # Where the notes share no other word with a request, it is likelier to be about something else than mistyped.
    trusted = len(others) - len(unknown) + (len(others) <= 2)
    shortest = _LONG if spoken or languages_of(text[-1000:]) else _SHORTEST
    candidates = [word for word in unknown if shortest <= len(word) <= _LONGEST] if trusted else []
    respelled = dict(list(_near_spellings(candidates[:_MAX_RESPELLED], held, english).items())[:trusted])
    for word in others:
        forms[stems[word]] |= others[word] & known | set(map(word_stem, respelled.get(word, [])))
    return Variants(forms, {word: near[0] for word, near in respelled.items() if word not in english})


def _other_forms(word: str, languages: list[str]) -> set[str]:
    spellings = {
        get_american_spelling(word),
        get_british_spelling(word),
        *(re.sub(*rule, word) for rule in _SPELLING_RULES),
    }
    return {*map(word_stem, spellings - {word}), *(stem_in(language, word) for language in languages)}


def _near_spellings(words: list[str], held: Held, english: Dictionary) -> dict[str, list[str]]:
    """Find the held words one slip of the hand away, English ones first."""
    nearby = {word: {slip: word_stem(slip) for slip in _slips(word)} for word in words}
    known = held(stem for stems in nearby.values() for stem in stems.values() if len(stem) >= _SHORTEST - 1)
    found = {}
    for word, stems in nearby.items():
        slips = (slip for slip, stem in stems.items() if stem in known)
        if near := [slip for slip in slips if _is_plausible(word, slip, stems[slip], english)]:
            found[word] = sorted(near, key=lambda slip: (slip not in english, len(slip), slip))
    return found


def _is_plausible(word: str, held: str, stem: str, english: Dictionary) -> bool:
    """Two English words are not each other's typo, nor does short nonsense stand for a word with its stem."""
    is_jargon = not english.has_a_word_from(stem.removesuffix("i"))  # or the note's own typo
    if word in english:
        return is_jargon and len(word) >= _LONG
    return is_jargon or len(word) > _LONG or held.removesuffix("s") == stem or held in english


def _slips(word: str) -> set[str]:
    last = ord(max(word))
    letters = string.ascii_lowercase if word <= "ɏ" else "".join(map(chr, range(last - 32, last + 32))).lower()
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    slips = {head + tail[1::-1] + tail[2:] for head, tail in cuts}
    slips |= {head + letter + tail for head, tail in cuts[1:] for letter in letters}
    if len(word) > _SHORTEST:
        slips |= {head + letter + tail[1:] for head, tail in cuts for letter in ("", *letters)}
        slips |= {form for ending in _PLURAL_ENDINGS for form in (word + ending, word.removesuffix(ending))}
    return slips
