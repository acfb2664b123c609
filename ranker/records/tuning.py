"""The few numbers that `memhint tune` fits to one user's reading, and where they are kept."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from memory_index.base.arrays import Floats
from memory_index.base.errors import MemhintError
from memory_index.sources import Sources
from ranker import storage
from ranker.results import JudgeRun
from ranker.settings.config import Config
from ranker.storage import versioned

VERSION = 1
_DAY = 24 * 3600
_OFTEN_HALF_LIFE = 90 * _DAY
_LATELY_HALF_LIFE = 7 * _DAY
_UNDO_STEPS = 5

_Weight = Annotated[float, Field(ge=0, le=100)]


class Tuning(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    often: _Weight = 0  # in units of relevance, as is `lately`
    lately: _Weight = 0
    judge: str | None = None  # the one that `judge_trust` and `min_score` were fitted with
    judge_trust: float = Field(default=1, gt=0, le=100)  # multiplies its weight
    min_score: float | None = Field(default=None, ge=0, le=1)
    reads: dict[str, list[float]] = {}  # when each note was read without being hinted

    def prior(self, paths: Sequence[str], now: float) -> Floats:
        """Only reads before `now` count, so a past checkpoint learns nothing from its future."""
        prior = np.zeros(len(paths))
        for at, path in enumerate(paths if self.often or self.lately else ()):
            if ages := [now - moment for moment in self.reads.get(path, ()) if moment < now]:
                count = sum(0.5 ** (age / _OFTEN_HALF_LIFE) for age in ages)
                prior[at] = self.often * math.log1p(count) + self.lately * 0.5 ** (min(ages) / _LATELY_HALF_LIFE)
        return prior

    def trust_in(self, judge: str) -> float:
        return self.judge_trust if judge == self.judge else 1

    def bar(self, config: Config, judge: JudgeRun | None) -> float:
        """A fitted bar does not carry over to another judge's scores, and one that the user has set wins."""
        if self.min_score is None or self.judge != (judge and judge.name) or "min_score" in config.model_fields_set:
            return config.min_score
        return self.min_score


UNTUNED = Tuning.model_construct()


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    folders: list[str]
    adopted: list[Tuning]  # the last one holds


def stored_tuning(sources: Sources, warnings: list[str]) -> Tuning:
    try:
        return next(reversed(_read(sources)), UNTUNED)
    except MemhintError as error:
        warnings.append(f"The tuning is not used. {error}")
        return UNTUNED


def adopt(sources: Sources, tuning: Tuning) -> None:
    with storage.locked(_path(sources)):
        _write(sources, [*_read(sources)[-_UNDO_STEPS:], tuning])


def undo(sources: Sources) -> Tuning | None:
    """What holds afterwards, or None if there was nothing to undo."""
    with storage.locked(_path(sources)):
        if not (adopted := _read(sources)):
            return None
        _write(sources, adopted[:-1])
    return next(reversed(adopted[:-1]), UNTUNED)


def _folders(sources: Sources) -> list[str]:
    return sorted(map(str, sources.folders))


def _path(sources: Sources) -> Path:
    return storage.home() / "tuning" / f"{hashlib.sha256(ascii(_folders(sources)).encode()).hexdigest()[:16]}.json"


def _read(sources: Sources) -> list[Tuning]:
    return versioned.read(_path(sources), _Stored, VERSION).adopted if _path(sources).exists() else []


def _write(sources: Sources, adopted: list[Tuning]) -> None:
    versioned.write(_path(sources), _Stored(folders=_folders(sources), adopted=adopted), VERSION)
