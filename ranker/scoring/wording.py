"""What a pointer says of its note: why to read it now, and which words it shares with the state."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from memory_index.languages import function_words
from memory_index.parse.descriptions import entries_in, is_cut, read_when, shorten, statements
from memory_index.terms import matched_words, terms
from ranker.search.blocks import Candidate
from ranker.search.retrieve import Search
from ranker.state.intent import is_routine

_MATCHES, _LONGEST_WORD, _LEAST_SHARE = 3, 30, 1 / 4  # of the weightiest match
_SUBJECT_WEIGHT = 3.0  # of a word that says what the note or the block is about
_FEWEST_ENTRIES = 3  # of a list
_ASIDES = 50  # of a note's fields and outer headings
_BARE_SIGN = re.compile(r"[A-Za-z]|\d\d?")
_NO_WORDS = re.compile(r"\bhttps?\b|\bwww\.|\[redacted\]", re.IGNORECASE)


@dataclass(frozen=True)
class Wording:
    candidate: Candidate
    search: Search

    def description(self, is_chosen_by_text: bool) -> str:
        """Give the occasion that matched, else the written description, else the sentence that matches best."""
        block, note = self.candidate.block, self.candidate.note
        if block.described_by == "user":
            return block.description
        own, is_written = block.description, block.described_by != "extract"
        occasion = max(note.occasions, key=self._weight, default="")
        if (weight := self._weight(occasion)) and (not is_written or occasion in own or weight >= self._weight(own)):
            return shorten(read_when([occasion]))
        if is_written:
            return own
        others = map(shorten, statements(self.candidate.section.text))
        # What a whole note is about counts for more than one of its sentences.
        lead = 2 if block is note.whole and len(note.blocks) > 1 else 1

        def merit(text: str) -> tuple[bool, float, bool]:
            weight = is_chosen_by_text * self._weight(text) * (lead if text is own else 1)
            return not is_cut(text), weight, bool(weight) and text is not own  # which may run over several entries

        return max([own, *others], key=merit)

    def lines_of_the_entry(self) -> tuple[int, int] | None:
        """Name the lines of the one entry that matched, where the description of its list says nothing of it."""
        block = self.candidate.block
        if block.described_by == "extract" or block is not self.candidate.section or self._weight(block.description):
            return None
        weighed = sorted((self._weight(text), first, last) for first, last, text in entries_in(block.text))
        is_whole = block.text.count("\n") <= block.end_line - block.start_line  # as no long line was wrapped
        if len(weighed) < _FEWEST_ENTRIES or not is_whole or weighed[-1][0] <= 2 * weighed[-2][0]:
            return None
        start = block.end_line - block.text.count("\n")
        return start + weighed[-1][1], start + weighed[-1][2]

    def matches(self) -> list[str]:
        """List the weightiest words of both the state and the note, as the note spells them."""
        weights = {word: weight for word, weight in self._shared(self._text).items() if len(word) <= _LONGEST_WORD}
        least = _LEAST_SHARE * max(weights.values(), default=0)
        chosen: list[str] = []
        for word in weights:
            if weights[word] >= least and not set(terms(word)) <= set(terms(" ".join(chosen))):
                chosen.append(word)
        return chosen[:_MATCHES]

    def _weight(self, text: str) -> float:
        return sum(self._shared(text).values())

    def _shared(self, text: str) -> dict[str, float]:
        return {
            word: self._weights[term]
            for word, term in matched_words(text, self._weights).items()
            if not _is_common(word) or {term} == set(terms(self.candidate.section.heading.rpartition(" > ")[2]))
        }

    @cached_property
    def _text(self) -> str:
        note, section = self.candidate.note, self.candidate.section
        text = "\n".join([section.heading, section.text, *(text for _, _, text in note.asides[:_ASIDES])])
        return _NO_WORDS.sub(" ", self.search.query.state.without_secrets(text))

    @cached_property
    def _weights(self) -> dict[str, float]:
        """Weigh each of the state's terms by its rarity, and by how much this note is about it."""
        keywords, note = self.search.keywords, self.candidate.note
        subject = set(terms(f"{self.candidate.section.heading}\n{note.passages[0].text}"))
        counts = Counter(terms(self._text))
        forms = {form: keywords.weights[term] for term, own in keywords.variants.forms.items() for form in own}
        return {
            term: weight * (1 + math.log(counts[term] or 1)) * (_SUBJECT_WEIGHT if term in subject else 1)
            for term, weight in (forms | keywords.weights).items()
        }


def _is_common(word: str) -> bool:
    """Tell a word that any text may hold. Even so, `index` or `state` may be all that a heading says."""
    return word.lower() in function_words("english") or is_routine(word) or bool(_BARE_SIGN.fullmatch(word))
