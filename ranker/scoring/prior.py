"""The few numbers that `memhint tune` fits to one user's reading."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats
from ranker.scoring.verdicts import JudgeWeights
from ranker.settings.config import Config

_DAY = 24 * 3600
_OFTEN_HALF_LIFE = 90 * _DAY
_LATELY_HALF_LIFE = 7 * _DAY

# For pydantic, when a stored tuning is read.
_WEIGHT, _FINITE = {"ge": 0, "le": 100}, {"allow_inf_nan": False}


@dataclass(frozen=True)
class Proof:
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

    often: float = field(default=0, metadata=_WEIGHT)  # in units of relevance, as is `lately`
    lately: float = field(default=0, metadata=_WEIGHT)
    context: float = field(default=1, metadata=_WEIGHT)  # multiplies the weights of the context signals
    min_score: float | None = field(default=None, metadata={"ge": 0, "le": 1})
    reads: dict[str, list[float]] = field(default_factory=dict)  # when each note was read without being hinted
    proofs: dict[str, Proof] = field(default_factory=dict)  # by the judge's name

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in names}

    def prior(self, paths: Sequence[str], now: float) -> Floats:
        """Score the paths by their reads before `now`, so that a past checkpoint learns nothing from its future."""
        prior = np.zeros(len(paths))
        for at, path in enumerate(paths):
            if ages := [now - moment for moment in self.reads.get(path, ()) if moment < now]:
                count = sum(0.5 ** (age / _OFTEN_HALF_LIFE) for age in ages)
                prior[at] = self.often * math.log1p(count) + self.lately * 0.5 ** (min(ages) / _LATELY_HALF_LIFE)
        return prior

    @property
    def switched_off(self) -> set[str]:
        return {name for name, proof in self.proofs.items() if not proof.weights}

    def bar(self, config: Config, judge_decides: bool = False) -> float:
        """Give the score that a hint needs. A fitted one holds only on the search's scale, and the user's own wins."""
        if self.min_score is None or judge_decides or "min_score" in config.given:
            return config.min_score
        return self.min_score


UNTUNED = Tuning()
