"""A cleaned state, weighed: the newest work and the user's latest message count most."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memory_index.base.arrays import Floats, Ints
from memory_index.terms import located_terms

_HALF_LIFE_CHARACTERS = 300
_OLDEST_WEIGHT = 0.1
_WINDOW_BYTES = 600
_MAX_WINDOWS = 8
_USER_TURN = re.compile(r"^\[user\]:?\s(.*?)(?=^\[\w+\]|\Z)", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_PLEASANTRY = re.compile(
    r"hi|hello|hey|yo|there|thanks?|thx|ty|you|a|lot|much|so|very|cheers|ok(?:ay)?|yes|yep|yeah|no|nope|sure|great"
    r"|good|morning|evening|nice|cool|perfect|bye|please|continue|proceed|go|on|ahead|lgtm|\d+|你好|谢谢|好的|继续"
)
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?=\s|\Z)")


@dataclass(frozen=True)
class Query:
    state: str

    @cached_property
    def has_topic(self) -> bool:
        """False for a greeting, a thank-you or a slash command without words after it."""
        words = (word[0].lower() for word in re.finditer(r"\w+", _SLASH_COMMAND.sub("", self.state)))
        return bool(self.term_weights) and not all(map(_PLEASANTRY.fullmatch, words))

    def weights_at(self, offsets: Ints | Floats) -> Floats:
        recency = 0.5 ** (np.maximum(len(self.state) - offsets, 0) / _HALF_LIFE_CHARACTERS)
        start, end = self._latest_user_turn
        # A long message is mostly pasted text, so within it too the end counts most.
        asked = np.where(
            (start <= offsets) & (offsets <= end), 0.5 ** (np.abs(end - offsets) / _HALF_LIFE_CHARACTERS), 0
        )
        weights: Floats = _OLDEST_WEIGHT + (1 - _OLDEST_WEIGHT) * np.maximum(recency, asked)
        return weights

    @cached_property
    def term_weights(self) -> dict[str, float]:
        """Each term once, at its weightiest place: repeats in a summary say more about its format than its topic."""
        located = list(located_terms(self.state))
        weights: dict[str, float] = {}
        for (_, term), weight in zip(located, self.weights_at(np.array([at for at, _ in located])), strict=True):
            weights[term] = max(weights.get(term, 0.0), float(weight))
        return weights

    @cached_property
    def windows(self) -> list[tuple[int, int]]:
        """The spans that are embedded, weightiest first. Keywords cover the rest of a longer state."""
        spans = []
        end = len(self.state)
        while end > 0:
            text = self.state[max(0, end - _WINDOW_BYTES) : end].encode()[-_WINDOW_BYTES:].decode(errors="ignore")
            start = end - len(text)
            if start > 0:
                start += max(text.find("\n", 0, len(text) // 3), 0) or text.find(" ", 0, len(text) // 3) + 1
            spans.append((start, end))
            end = start
        order = np.argsort(-self.weights_at(np.array([end for _, end in spans])), kind="stable")
        # The opening usually states the goal, so it is always among them.
        return list(dict.fromkeys([*(spans[at] for at in order[: _MAX_WINDOWS - 1]), *spans[-1:]]))

    @cached_property
    def _latest_user_turn(self) -> tuple[int, int]:
        turns = [turn.span(1) for turn in _USER_TURN.finditer(self.state)]
        return turns[-1] if turns else (-1, -1)
