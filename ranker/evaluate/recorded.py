"""A judge that answers from a suite's `verdicts.jsonl`, and so stands in for the strong model that wrote them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memory_index.base import Deadline
from memory_index.base.text import normalise
from ranker.hub.spec import Profile, catalogue
from ranker.judges import Task, Verdict
from ranker.judges.listing import as_log_odds

RECORDED = "recorded"


@dataclass
class RecordedJudge:
    digits: dict[str, float] = field(default_factory=dict)  # of one case, by the note's path
    name: str = RECORDED  # under any other, it has not been measured
    profile: Profile = field(default_factory=lambda: catalogue().families["large"])
    identity = RECORDED

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        names = (
            next((name for name in self.digits if normalise(card).startswith(f"{name}:")), None) for card in candidates
        )
        scores = [None if name is None else as_log_odds(self.digits[name]) for name in names]
        return Verdict(scores, 0, 0, undecided=scores.count(None), is_listed=True)

    def close(self) -> None:
        """Hold nothing."""
