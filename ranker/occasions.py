"""Which events earn a hint. The hooks, `replay` and `eval` all ask this state machine, which touches no file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from ranker.settings.config import Config, Strategy
from ranker.state import Kind
from ranker.transcripts.events import Subagent

TRIES = 3  # messages at which a context may earn its hint, as long as the ranker is silent or in doubt


class Occasion(StrEnum):
    START = auto()  # the context has no hint yet
    SECOND = auto()  # it has a doubtful one, so another needs a note that clearly fits
    LATER = auto()  # in mid-task, where a hint interrupts, and each pointer must be sure


@dataclass(frozen=True)
class HintBudget:
    """The hints that one context of an agent may still get."""

    tries: int = TRIES
    hinted: frozenset[str] = frozenset()
    is_over: bool = False  # until the next compaction
    subagent: Subagent | None = None

    def on_event(self, kind: Kind, config: Config) -> tuple[Occasion | None, "HintBudget"]:
        """Take a message or a compaction. Give the occasion to rank, if it is one, and the budget after it."""
        if self.subagent:
            # A fork has its parent's hint. Any other is given its whole task at once, so it needs no second try.
            is_wanted = config.subagents and config.strategy is Strategy.CASCADE and not self.subagent.is_fork
            begins = kind is Kind.COMPACTION or self.tries == TRIES
            return Occasion.START if is_wanted and begins else None, replace(self, tries=0, is_over=True)
        if kind is Kind.COMPACTION:
            return Occasion.START, HintBudget()
        if self.is_over or not (self.tries or config.later_hints):
            return None, replace(self, tries=0, is_over=True)
        rest = replace(self, tries=max(self.tries - 1, 0), is_over=self.tries == 1 and not config.later_hints)
        if config.later_hints and (self.hinted or not self.tries):
            return Occasion.LATER, rest
        return Occasion.SECOND if self.hinted else Occasion.START, rest

    def on_ranking(self, hinted: Iterable[str], is_sure: bool, is_broken: bool, config: Config) -> "HintBudget":
        """Take in a ranking. After a failure that will not pass, another try would only make the user wait again."""
        is_over = self.is_over or is_broken or (is_sure and not config.later_hints)
        return replace(self, hinted=self.hinted.union(hinted), is_over=is_over)
