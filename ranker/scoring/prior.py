"""The few numbers that `memhint tune` fits to one user's reading."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from memory_index.base.arrays import Floats
from ranker.results import JudgeRun
from ranker.settings.config import Config

_DAY = 24 * 3600
_OFTEN_HALF_LIFE = 90 * _DAY
_LATELY_HALF_LIFE = 7 * _DAY

_Weight = Annotated[float, Field(ge=0, le=100)]


class Tuning(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    often: _Weight = 0  # in units of relevance, as is `lately`
    lately: _Weight = 0
    context: float = Field(default=1, ge=0, le=100)  # multiplies the weights of the context signals
    judge: str | None = None  # the one that `judge_trust` and `min_score` were fitted with
    judge_trust: float = Field(default=1, gt=0, le=100)  # multiplies its weight
    min_score: float | None = Field(default=None, ge=0, le=1)
    reads: dict[str, list[float]] = {}  # when each note was read without being hinted

    def prior(self, paths: Sequence[str], now: float) -> Floats:
        """Score the paths by their reads before `now`, so that a past checkpoint learns nothing from its future."""
        prior = np.zeros(len(paths))
        for at, path in enumerate(paths):
            if ages := [now - moment for moment in self.reads.get(path, ()) if moment < now]:
                count = sum(0.5 ** (age / _OFTEN_HALF_LIFE) for age in ages)
                prior[at] = self.often * math.log1p(count) + self.lately * 0.5 ** (min(ages) / _LATELY_HALF_LIFE)
        return prior

    def trust_in(self, judge: str) -> float:
        return self.judge_trust if judge == self.judge else 1

    def bar(self, config: Config, judge: JudgeRun | None) -> float:
        """Give the score that a hint needs. A fitted one holds only for its judge, and one that the user set wins."""
        if self.min_score is None or self.judge != (judge and judge.name) or "min_score" in config.model_fields_set:
            return config.min_score
        return self.min_score


UNTUNED = Tuning.model_construct()
