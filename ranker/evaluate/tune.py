"""Fits a user's tuning on their earlier checkpoints, and tests it on the later ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from memory_index.base import Run
from ranker.evaluate import arms
from ranker.evaluate.arms import ArmResult, Pinned
from ranker.evaluate.metrics import Paired, case_metrics, is_gain, paired
from ranker.evaluate.proof import own_reads
from ranker.evaluate.run import HEADLINE
from ranker.evaluate.suite import Case
from ranker.scoring.prior import UNTUNED, Tuning

FEWEST_CASES = 20
_TRAINING_SHARE = 0.6
_READS_KEPT = 30  # for each note
# Each list begins with what memhint does untuned, which wins a tie.
PRIOR_WEIGHTS = tuple(product((0, 1, 3), repeat=2))
_CONTEXTS = (1, 0, 3)
_BARS = (0.1, 0.3, 0.7, 0.9)


@dataclass(frozen=True)
class Test:
    gain: Paired  # on the later cases, against no tuning
    won: bool


@dataclass(frozen=True)
class Fit:
    usable: int  # the cases in which the agent read a note by its own choice
    tried: Tuning | None = None  # None: there were too few
    ranking: Test | None = None  # None: the earlier cases suggested no change
    silence: Test | None = None
    winner: Tuning | None = None  # only the parts that won


def count_usable(cases: Sequence[Case]) -> int:
    return sum(bool(own_reads(case)) for case in cases)


def reads_of(cases: Sequence[Case]) -> dict[str, list[float]]:
    reads = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.at):
        for path in own_reads(case):
            reads[path].append(case.at)
    return {path: times[-_READS_KEPT:] for path, times in reads.items()}


class Tuner:
    """Fits without a judge, whose every shortlist costs seconds. `proof.py` measures that on top of the result."""

    def __init__(self, pinned: Pinned, run: Run) -> None:
        self._pinned, self._run = pinned, run

    def fit(self, cases: list[Case]) -> Fit:
        cases = sorted(cases, key=lambda case: case.at)
        usable = [case for case in cases if own_reads(case)]
        if len(usable) < FEWEST_CASES:
            return Fit(len(usable))
        split = usable[int(len(usable) * _TRAINING_SHARE)].at
        earlier, later = ([case for case in cases if (case.at < split) == side] for side in (True, False))
        # The later cases see no read of their own time, just as future runs will see none until the next tuning.
        tuned = self.fit_ranking(earlier)
        ranking = None
        if tuned.often or tuned.lately or tuned.context != 1:
            after, before = (self.quality(later, one) for one in (tuned, UNTUNED))
            ranking = _test([np.subtract(after, before).tolist()])
        kept = replace(tuned, reads=reads_of(cases))
        kept = kept if ranking and ranking.won else UNTUNED

        bar, silence = self._fit_bar(earlier, later, tuned if kept is not UNTUNED else UNTUNED)
        if silence and silence.won:
            kept = replace(kept, min_score=bar)
        tried = replace(tuned, min_score=bar)
        return Fit(len(usable), tried, ranking, silence, None if kept is UNTUNED else kept)

    def fit_ranking(self, cases: list[Case]) -> Tuning:
        context = max(_CONTEXTS, key=lambda weight: sum(self.quality(cases, Tuning(context=weight))))
        reads = reads_of(cases)
        priors = [Tuning(context=context, often=often, lately=lately, reads=reads) for often, lately in PRIOR_WEIGHTS]
        return max(priors, key=lambda tuning: sum(self.quality(cases, tuning)))

    def quality(self, cases: list[Case], tuning: Tuning) -> list[float]:
        """Score each case without the notes hinted at the time: nobody knows if the agent would have found those."""
        rank = self._ranker(tuning)
        return [
            case_metrics(own, [note for note in rank(case).notes if note not in case.hinted], [])[HEADLINE]
            for case in cases
            if (own := own_reads(case))
        ]

    def _fit_bar(self, earlier: list[Case], later: list[Case], tuning: Tuning) -> tuple[float | None, Test | None]:
        """Find the bar that parts checkpoints with a read from those without. Both kinds count alike, however rare."""
        config, rank = self._pinned.config, self._ranker(tuning)
        if "min_score" in config.given:
            return None, None

        def leaders(cases: list[Case], was_read: bool) -> list[float]:
            chosen = [case for case in cases if not case.hinted and bool(case.relevant) == was_read]
            return [max((result.score for result in rank(case).results), default=0) for case in chosen]

        def gains(scores: list[list[float]], bar: float) -> list[list[float]]:
            moved = [[float(score >= bar) - (score >= config.min_score) for score in group] for group in scores]
            return [moved[0], [-change for change in moved[1]]]

        training, testing = ([leaders(cases, side) for side in (True, False)] for cases in (earlier, later))
        if not all((*training, *testing)):
            return None, None
        bar = max((config.min_score, *_BARS), key=lambda bar: sum(float(np.mean(one)) for one in gains(training, bar)))
        return (None, None) if bar == config.min_score else (bar, _test(gains(testing, bar)))

    def _ranker(self, tuning: Tuning) -> Callable[[Case], ArmResult]:
        arm = arms.Product(self._run, tuning=tuning, may_fall_back=True)
        return lambda case: arm(self._pinned, case) or ArmResult([], [])


def _test(differences: list[list[float]]) -> Test:
    return Test(paired(differences), is_gain(differences))
