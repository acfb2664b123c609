"""A cleaned state, weighed: the newest work and the user's latest message count most, and what was pasted least."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats
from memory_index.base.text import opening_and_end
from memory_index.terms import located_terms, term_id
from ranker.state import Kind, Role, State, intent
from ranker.state.clean import MAX_STATE_CHARACTERS, finished_spans
from ranker.state.days import without_days
from ranker.state.pastes import is_frame, pasted_spans

_HALF_LIFE_CHARACTERS = 300
_OLDEST_WEIGHT = 0.1
_OPENING_WEIGHT = 0.5  # of a long request, which opens with its goal and ends with its question
_SUMMARY_WEIGHT = 0.6  # at its end, however many turns were kept after it: they may be mere chatter
_TOOL_CALL_WEIGHT = 0.1  # a run of calls has many rare words, which would drown the request
_FINISHED_SHARE = 0.2
_EMBEDDED_SHARE = 0.25  # a line that counts for less is left to the keywords
_WINDOW_BYTES = 600
_MAX_WINDOWS = 8
_QUOTE_WORDS = 4
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Window:
    text: str
    weight: float


@dataclass(frozen=True)
class Query:
    state: State
    quotes: tuple[tuple[int, int], ...] = ()  # pasted spans that a note quotes, which count as if they were asked

    @property
    def text(self) -> str:
        return self.state.text

    @cached_property
    def has_topic(self) -> bool:
        return intent.has_topic(self.text)

    @property
    def has_subject(self) -> bool:
        """Tell whether it has a topic, or at least names the command or the ticket that does."""
        return self.has_topic or intent.points_elsewhere(self.asked)

    @property
    def is_only_about_days(self) -> bool:
        return intent.has_topic(self.asked) and not intent.has_topic(without_days(self.asked))

    @cached_property
    def is_small_talk(self) -> bool:
        return intent.is_small_talk(self.text)

    @cached_property
    def is_routine(self) -> bool:
        return intent.is_routine(self.asked)

    @cached_property
    def is_plain(self) -> bool:
        """Tell whether the latest message itself says what it is about."""
        is_vague = not self.has_topic or self.is_routine or intent.points_elsewhere(self.asked)
        return bool(self.quotes) or not is_vague

    @cached_property
    def asked(self) -> str:
        """Give the latest message without what was pasted into it."""
        start, end = self._request_span
        pasted = {a for a, _, _ in self._pastes}
        lines = re.finditer(".+", self.text[start:end])
        return "\n".join(line[0] for line in lines if start + line.start() not in pasted)

    @cached_property
    def term_weights(self) -> dict[str, float]:
        """Weigh each term once, at its weightiest place: a summary's repeats say more of its format than its topic."""
        return {term: float(self._weights[at]) for term, at in self._term_places.items()}

    @property
    def term_ids(self) -> tuple[int, ...]:
        return tuple(map(term_id, self.term_weights))

    @cached_property
    def windows(self) -> list[Window]:
        """Choose what is embedded, weightiest first. Keywords cover the rest of a longer state."""
        places = np.flatnonzero(self._shares[:-1] >= _EMBEDDED_SHARE)  # of the characters that are kept
        text = self.text if len(places) == len(self.text) else "".join(self.text[at] for at in places.tolist())
        request_end = int(np.searchsorted(places, self._request_span[1]))
        # Most of a summary is old work, whose windows together would outweigh the newest.
        power = 2 if self.state.kind is Kind.COMPACTION else 1
        found = []
        end = len(text)
        while end > 0:
            part = text[max(0, end - _WINDOW_BYTES) : end].encode()[-_WINDOW_BYTES:].decode(errors="ignore")
            start = end - len(part)
            if start > 0:
                start += max(part.find("\n", 0, len(part) // 3), 0) or part.find(" ", 0, len(part) // 3) + 1
            if start < request_end < end:  # a window weighs as its end does, so one ends with the request
                start = request_end
            found.append(Window(text[start:end], float(self._weights[places[end - 1]]) ** power))
            end = start
        weightiest = sorted(found, key=lambda window: -window.weight)[: _MAX_WINDOWS - 1]
        return list(dict.fromkeys([*weightiest, *found[-1:]]))  # the opening usually states the goal

    @cached_property
    def pasted(self) -> list[tuple[int, int]]:
        """Find the lines that were pasted into the latest message, without the frames of a stack trace."""
        start, end = self._request_span
        return [(a, b) for a, b, _ in self._pastes if start <= a < end and not is_frame(self.text[a:b])]

    def with_quotes(self, passages: Iterable[str]) -> "Query":
        """Give full weight to the pasted phrases that these passages hold word for word."""
        held = {phrase for passage in passages for phrase, _, _ in _phrases(passage, 0, len(passage))}
        pasted = (found for start, end in self.pasted for found in _phrases(self.text, start, end))
        quotes = tuple((start, end) for phrase, start, end in pasted if phrase in held)
        return replace(self, quotes=quotes) if quotes else self

    def for_judge(self, characters: int, is_raw: bool = False) -> str:
        """Give the text. A judge cuts the middle out of a long one, so then the request is repeated at its end."""
        text = self.state.raw_text if is_raw else self.text
        if len(text) <= characters or not self.state.request or text.endswith(self.state.request):
            return text
        return f"{text}\n[{Role.USER}]\n{opening_and_end(self.state.request, characters // 3)}"

    @cached_property
    def _request_span(self) -> tuple[int, int]:
        return next(reversed(self.state.spans(Role.USER)), (0, 0))

    @cached_property
    def _term_places(self) -> dict[str, int]:
        places: dict[str, int] = {}
        weights = self._weights.tolist()
        for offset, term in located_terms(self.text):
            at = min(offset, len(self.text))
            if weights[at] >= weights[places.get(term, at)]:
                places[term] = at
        return places

    @cached_property
    def _pastes(self) -> list[tuple[int, int, float]]:
        messages = self.state.spans(Role.USER)
        return [(at + a, at + b, share) for at, end in messages for a, b, share in pasted_spans(self.text[at:end])]

    @cached_property
    def _shares(self) -> Floats:
        """Give 1 for each character, or less where it was pasted or tells of finished work: (characters + 1,)."""
        shares = np.ones(len(self.text) + 1)
        for start, end in finished_spans(self.state.summary) if self.state.kind is Kind.COMPACTION else ():
            shares[start:end] = _FINISHED_SHARE
        for start, end, share in [*self._pastes, *((start, end, 1) for start, end in self.quotes)]:
            shares[start:end] = share
        return shares

    @cached_property
    def _weights(self) -> Floats:
        """Weigh each character: (characters + 1,)."""
        # Distances leave pastes out, so that a long one does not push the request into the past.
        places = np.cumsum(self._shares**2) / _HALF_LIFE_CHARACTERS
        nearness = 0.5 ** (places[-1] - places)
        for end, _ in self.state.spans(Role.THEN)[-1:]:
            nearness[:end] = np.maximum(nearness[:end], _SUMMARY_WEIGHT * 0.5 ** (places[end] - places[:end]))
        start, end = self._request_span
        asked = places[start:end]
        opening = _OPENING_WEIGHT * 0.5 ** (asked - places[start])
        nearness[start:end] = np.maximum(0.5 ** (places[end] - asked), opening)
        weights: Floats = (_OLDEST_WEIGHT + (1 - _OLDEST_WEIGHT) * nearness) * self._shares
        for start, end in self.state.spans(Role.TOOLS):
            weights[start:end] *= _TOOL_CALL_WEIGHT
        return weights


def _phrases(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """Yield each run of a few words, with its span. Numbers and punctuation differ from one failure to the next."""
    words = list(_WORD.finditer(text, start, end))
    for at in range(len(words) - _QUOTE_WORDS + 1):
        run = words[at : at + _QUOTE_WORDS]
        yield " ".join(word[0].lower() for word in run), run[0].start(), run[-1].end()


def weigh(state: State, run: Run) -> Query:
    """Make the query, and say if any of the state could not be used."""
    if not state.text:
        run.notify("The state holds only an old hint or host boilerplate, so nothing is hinted.")
    if len(state.given) > MAX_STATE_CHARACTERS:
        run.notify(f"Only the state's first and last {MAX_STATE_CHARACTERS // 2:,} characters were read.")
    return Query(state)
