"""The agent's state: what the user asked, and what the agent has done about it."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from memory_index.base.text import normalise
from memory_index.parse.hint_text import strip_hints
from memory_index.redaction import redact
from ranker.state.clean import clean, within_limit

_LABEL = re.compile(r"^\[(\w+)\]:?\s?", re.MULTILINE)


class Kind(StrEnum):
    COLD = "cold"
    COMPACTION = "compaction"


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOLS = "tools"  # a run of calls, one on each line
    THEN = "then"  # empty: a summary ends here, and the turns that it left out begin
    OTHER = "other"  # a part of a summary that has a label of its own, which stays in its text


@dataclass(frozen=True)
class Turn:
    role: Role
    text: str


@dataclass(frozen=True)
class State:
    kind: Kind
    summary: str = ""
    turns: tuple[Turn, ...] = ()  # oldest first; all text is cleaned
    files: tuple[str, ...] = ()  # read or changed in this session, newest last, without the notes
    notes_read: tuple[str, ...] = ()  # or changed, in this session
    visible: frozenset[str] = frozenset()  # notes that the agent can still see, which a hint leaves out
    is_delegated: bool = False  # it is a subagent's task, and the files and the notes read are its parent's
    given: str = field(default="", compare=False)  # the text before cleaning, if the state came as one
    raw: str = field(default="", compare=False)  # a summary as its writer left it, with any later turns

    @classmethod
    def from_text(cls, given: str, kind: Kind) -> "State":
        """Read a state that comes as text. Lines that open with `[user]` or the like begin turns, as in `text`."""
        text = clean(given, is_summary=kind is Kind.COMPACTION)
        labels = list(_LABEL.finditer(text))
        if not labels and kind is Kind.COLD:
            return cls(kind, turns=(Turn(Role.USER, text),), given=given)
        starts = [*(label.start() for label in labels), len(text) + 1]
        turns = [
            Turn(Role(name), text[label.end() : end - 1])
            if (name := label[1].lower()) in (Role.USER, Role.ASSISTANT, Role.TOOLS, Role.THEN)
            else Turn(Role.OTHER, text[label.start() : end - 1])
            for label, end in zip(labels, starts[1:], strict=True)
        ]
        return cls(kind, text[: max(starts[0] - 1, 0)], tuple(turns), given=given)

    @property
    def request(self) -> str:
        """Give the user's latest message."""
        return next((turn.text for turn in reversed(self.turns) if turn.role is Role.USER), "")

    @property
    def text(self) -> str:
        return self._layout[0]

    @property
    def source(self) -> str:
        """Give the text that is recorded, and from which `from_text` makes the state again."""
        return self.given or self.text

    @property
    def raw_text(self) -> str:
        """Give the text with its summary neither cleaned nor put in another order, and only old hints taken out."""
        raw = (self.raw or self.given) if self.kind is Kind.COMPACTION else ""
        return strip_hints(normalise(within_limit(raw))).strip() or self.text

    def without_secrets(self, text: str) -> str:
        """Redact a text in the light of the whole state, which may name a secret that the text only repeats."""
        return redact(text, self.given, self.raw, self.text)

    def redacted(self) -> "State":
        safe = self.without_secrets
        turns = tuple(replace(turn, text=safe(turn.text)) for turn in self.turns)
        return replace(self, summary=safe(self.summary), turns=turns, given=safe(self.given), raw=safe(self.raw))

    def spans(self, role: Role) -> list[tuple[int, int]]:
        """Find where in `text` the turns of this role stand."""
        return [span for turn, span in zip(self.turns, self._layout[1], strict=True) if turn.role is role]

    @cached_property
    def _layout(self) -> tuple[str, list[tuple[int, int]]]:
        if self.kind is Kind.COLD and not self.summary and [turn.role for turn in self.turns] == [Role.USER]:
            return self.request, [(0, len(self.request))]
        parts, spans = [self.summary] if self.summary else [], []
        end = len(self.summary) or -1
        for turn in self.turns:
            parts.append(turn.text if turn.role is Role.OTHER else f"[{turn.role}]\n{turn.text}")
            end += 1 + len(parts[-1])
            spans.append((end - len(turn.text), end))
        return "\n".join(parts), spans
