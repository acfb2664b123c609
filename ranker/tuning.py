"""The few numbers that `memhint tune` fits to one user's reading."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from ranker.settings.config import Config, Strategy

_DAY = 24 * 3600
_OFTEN_HALF_LIFE, _LATELY_HALF_LIFE = 90 * _DAY, 7 * _DAY

# For pydantic, when a stored tuning is read.
_WEIGHT, _FINITE = {"ge": 0, "le": 100}, {"allow_inf_nan": False}


@dataclass(frozen=True)
class JudgeWeights:
    __pydantic_config__ = _FINITE

    topic: float  # multiplies the search's weights, since a strong judge sees the topic for itself
    context: float  # likewise for the context's, of which a judge knows nothing
    verdict: float  # of a card's verdict
    bar: float  # the verdict of "no note", which is a threshold; stored under this key
    overall: float = 0  # of the mean verdict, which counts for every card alike
    lift: float = 0  # added to the model's: a strong judge is often sure of several notes at once
    is_rating: bool = False  # the verdicts are put on the scale from 0 to 9, and not taken as they come


@dataclass(frozen=True)
class JudgeEvaluation:
    """What a judge did on the user's own checkpoints."""

    __pydantic_config__ = _FINITE

    weights: JudgeWeights | None  # None: it did not help, and is switched off
    gain: float  # in nDCG@5 over no judge, each checkpoint scored by weights that were fitted without its session
    low: float  # low and high bound the 95% interval
    high: float
    cases: int

    @property
    def outcome(self) -> str:
        return "switched off" if not self.weights else "proven" if self.low > 0 else "kept, but not yet proven"

    def summary(self) -> str:
        gain = f"{self.gain:+.3f} [{self.low:+.3f}, {self.high:+.3f}]"
        return f"{self.outcome}: nDCG@5 {gain} over no judge, on {self.cases} of your checkpoints"


@dataclass(frozen=True)
class Tuning:
    __pydantic_config__ = _FINITE

    often: float = field(default=0, metadata=_WEIGHT)  # in log-odds, as is `lately`
    lately: float = field(default=0, metadata=_WEIGHT)
    context: float = field(default=1, metadata=_WEIGHT)  # multiplies the shipped weights of the context
    min_score: float | None = field(default=None, metadata={"ge": 0, "le": 1})
    reads: dict[str, list[float]] = field(default_factory=dict)  # when each note was read without being hinted
    proofs: dict[str, JudgeEvaluation] = field(default_factory=dict)  # by the judge's name; stored under this key

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in names}

    def prior(self, path: str, now: float) -> float:
        """Score a note by its reads before `now`, so that a past checkpoint learns nothing from its future."""
        ages = [now - moment for moment in self.reads.get(path, ()) if moment < now]
        often = math.log1p(sum(0.5 ** (age / _OFTEN_HALF_LIFE) for age in ages))
        return self.often * often + self.lately * math.exp2(-min(ages, default=math.inf) / _LATELY_HALF_LIFE)

    @property
    def switched_off(self) -> set[str]:
        return {name for name, evaluation in self.proofs.items() if not evaluation.weights}

    def threshold(self, config: Config) -> float:
        """Give the score that a hint needs. A fitted one holds only for the model's scores, and the user's own wins."""
        holds = config.strategy is Strategy.CASCADE and "min_score" not in config.given
        return self.min_score if holds and self.min_score is not None else config.min_score


UNTUNED = Tuning()
