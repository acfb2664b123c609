"""A cleaned state, weighed: the newest work and the user's latest message count most."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats, Ints
from memory_index.base.text import opening_and_end
from memory_index.terms import located_terms
from ranker.state import Role, State
from ranker.state.clean import MAX_STATE_CHARACTERS

_HALF_LIFE_CHARACTERS = 300
_OLDEST_WEIGHT = 0.1
_TOOL_CALL_WEIGHT = 0.1  # a run of calls has many rare words, which would drown the request
_WINDOW_BYTES = 600
_MAX_WINDOWS = 8
_PLEASANTRY = re.compile(
    r"hi|hello|hey|yo|there|thanks?|thx|ty|you|a|lot|much|so|very|cheers|ok(?:ay)?|yes|yep|yeah|no|nope|sure|great"
    r"|good|morning|evening|nice|cool|perfect|bye|please|continue|proceed|go|on|ahead|lgtm|\d+|你好|谢谢|好的|继续"
)
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?=\s|\Z)")


@dataclass(frozen=True)
class Query:
    state: State

    @property
    def text(self) -> str:
        return self.state.text

    @cached_property
    def has_topic(self) -> bool:
        """Tell a request from a greeting, a thank-you or a slash command without words after it."""
        words = (word[0].lower() for word in re.finditer(r"\w+", _SLASH_COMMAND.sub("", self.text)))
        return bool(self.term_weights) and not all(map(_PLEASANTRY.fullmatch, words))

    def weights_at(self, offsets: Ints | Floats) -> Floats:
        """Weigh places in the text."""
        recency = 0.5 ** (np.maximum(len(self.text) - offsets, 0) / _HALF_LIFE_CHARACTERS)
        start, end = self._request_span
        # A long message is mostly pasted text, so within it too the end counts most.
        asked = ((start <= offsets) & (offsets <= end)) * 0.5 ** (np.abs(end - offsets) / _HALF_LIFE_CHARACTERS)
        weights: Floats = _OLDEST_WEIGHT + (1 - _OLDEST_WEIGHT) * np.maximum(recency, asked)
        for start, end in self.state.spans(Role.TOOLS):
            weights[(start <= offsets) & (offsets <= end)] *= _TOOL_CALL_WEIGHT
        return weights

    @cached_property
    def term_weights(self) -> dict[str, float]:
        """Weigh each term once, at its weightiest place: a summary's repeats say more of its format than its topic."""
        located = list(located_terms(self.text))
        weights: dict[str, float] = {}
        for (_, term), weight in zip(located, self.weights_at(np.array([at for at, _ in located])), strict=True):
            weights[term] = max(weights.get(term, 0.0), float(weight))
        return weights

    @cached_property
    def windows(self) -> list[tuple[int, int]]:
        """Choose the spans that are embedded, weightiest first. Keywords cover the rest of a longer state."""
        spans = []
        end = len(self.text)
        while end > 0:
            text = self.text[max(0, end - _WINDOW_BYTES) : end].encode()[-_WINDOW_BYTES:].decode(errors="ignore")
            start = end - len(text)
            if start > 0:
                start += max(text.find("\n", 0, len(text) // 3), 0) or text.find(" ", 0, len(text) // 3) + 1
            if start < self._request_span[1] < end:  # a window weighs as its end does, so one ends with the request
                start = self._request_span[1]
            spans.append((start, end))
            end = start
        order = np.argsort(-self.weights_at(np.array([end for _, end in spans])), kind="stable")
        # The opening usually states the goal, so it is always among them.
        return list(dict.fromkeys([*(spans[at] for at in order[: _MAX_WINDOWS - 1]), *spans[-1:]]))

    @cached_property
    def _request_span(self) -> tuple[int, int]:
        return next(reversed(self.state.spans(Role.USER)), (-1, -1))

    def for_judge(self, characters: int) -> str:
        """Give the text. A judge cuts the middle out of a long one, so then the request is repeated at its end."""
        if len(self.text) <= characters or not self.state.request or self.text.endswith(self.state.request):
            return self.text
        return f"{self.text}\n[{Role.USER}]\n{opening_and_end(self.state.request, characters // 3)}"


def weigh(state: State, run: Run) -> Query:
    """Make the query, and say if any of the state could not be used."""
    if not state.text:
        run.notify("The state holds only an old hint or host boilerplate, so nothing is hinted.")
    if len(state.given) > MAX_STATE_CHARACTERS:
        run.notify(f"Only the state's last {MAX_STATE_CHARACTERS:,} characters were read.")
    return Query(state)
