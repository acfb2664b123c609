"""Fits a user's tuning on their earlier checkpoints, and tests it on the later ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from memory_index.index import OpenIndex
from ranker.evaluate.arms import Outcome
from ranker.evaluate.metrics import Paired, case_metrics, is_gain, paired
from ranker.evaluate.prepare import Trial
from ranker.evaluate.report import HEADLINE
from ranker.evaluate.run import hook_arm
from ranker.evaluate.suite import Case
from ranker.judges import Seat
from ranker.records.tuning import UNTUNED, Tuning
from ranker.workspace import Workspace

FEWEST_CASES = 20
_TRAINING_SHARE = 0.6
_READS_KEPT = 30  # for each note
# Each list begins with what memhint does untuned, which wins a tie.
PRIOR_WEIGHTS = tuple(product((0, 1, 3), repeat=2))
_TRUSTS = (1, 0.1, 3)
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


def own_reads(case: Case) -> dict[str, float]:
    """A read that our hint caused says nothing for the note. Counting it would keep old winners winning."""
    return {path: grade for path, grade in case.relevant.items() if path not in case.hinted}


def reads_of(cases: Sequence[Case]) -> dict[str, list[float]]:
    reads = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.at):
        for path in own_reads(case):
            reads[path].append(case.at)
    return {path: times[-_READS_KEPT:] for path, times in reads.items()}


class Tuner:
    def __init__(self, workspace: Workspace, index: OpenIndex, seat: Seat | None, warnings: list[str]) -> None:
        self._workspace, self._index, self._seat, self._warnings = workspace, index, seat, warnings

    def fit(self, trials: list[Trial]) -> Fit:
        trials = sorted(trials, key=lambda trial: trial.case.at)
        usable = [trial for trial in trials if own_reads(trial.case)]
        if len(usable) < FEWEST_CASES:
            return Fit(len(usable))
        split = usable[int(len(usable) * _TRAINING_SHARE)].case.at
        earlier, later = ([trial for trial in trials if (trial.case.at < split) == side] for side in (True, False))
        # The later cases see no read of their own time, just as future runs will see none until the next tuning.
        tuned = self.fit_ranking(earlier)
        ranking = None
        if tuned.often or tuned.lately or tuned.judge_trust != 1:
            after, before = (self.quality(later, one, self._seat) for one in (tuned, UNTUNED))
            ranking = _test([np.subtract(after, before).tolist()])
        kept = tuned.model_copy(update={"reads": reads_of([trial.case for trial in trials])})
        kept = kept if ranking and ranking.won else UNTUNED

        bar, silence = self._fit_bar(earlier, later, tuned if kept is not UNTUNED else UNTUNED)
        if silence and silence.won:
            kept = kept.model_copy(update={"min_score": bar, "judge": tuned.judge})
        tried = tuned.model_copy(update={"min_score": bar})
        return Fit(len(usable), tried, ranking, silence, None if kept is UNTUNED else kept)

    def fit_ranking(self, trials: list[Trial]) -> Tuning:
        """The prior is fitted without the judge, whose every shortlist costs seconds."""
        reads = reads_of([trial.case for trial in trials])
        priors = [Tuning(often=often, lately=lately, reads=reads) for often, lately in PRIOR_WEIGHTS]
        best = max(priors, key=lambda tuning: sum(self.quality(trials, tuning, None)))
        if not self._seat:
            return best
        trusts = [best.model_copy(update={"judge": self._seat.judge.name, "judge_trust": trust}) for trust in _TRUSTS]
        return max(trusts, key=lambda tuning: sum(self.quality(trials, tuning, self._seat)))

    def quality(self, trials: list[Trial], tuning: Tuning, seat: Seat | None, metric: str = HEADLINE) -> list[float]:
        """Over the notes that were not hinted at the time: nobody knows whether the agent would have found those."""
        rank = self._ranker(tuning, seat)
        return [
            case_metrics(own, [note for note in rank(trial).notes if note not in trial.case.hinted], [])[metric]
            for trial in trials
            if (own := own_reads(trial.case))
        ]

    def _fit_bar(self, earlier: list[Trial], later: list[Trial], tuning: Tuning) -> tuple[float | None, Test | None]:
        """The bar should part checkpoints with a read from those without. Both kinds count alike, however rare."""
        config, rank = self._workspace.config, self._ranker(tuning, self._seat)
        if "min_score" in config.model_fields_set:
            return None, None

        def leaders(trials: list[Trial], was_read: bool) -> list[float]:
            chosen = [trial for trial in trials if not trial.case.hinted and bool(trial.case.relevant) == was_read]
            return [max((result.score for result in rank(trial).results), default=0) for trial in chosen]

        def gains(scores: list[list[float]], bar: float) -> list[list[float]]:
            moved = [[float(score >= bar) - (score >= config.min_score) for score in group] for group in scores]
            return [moved[0], [-change for change in moved[1]]]

        training, testing = ([leaders(trials, side) for side in (True, False)] for trials in (earlier, later))
        if not all((*training, *testing)):
            return None, None
        bar = max((config.min_score, *_BARS), key=lambda bar: sum(float(np.mean(one)) for one in gains(training, bar)))
        return (None, None) if bar == config.min_score else (bar, _test(gains(testing, bar)))

    def _ranker(self, tuning: Tuning, seat: Seat | None) -> Callable[[Trial], Outcome]:
        """As a hook would rank, falling back to search where the judge fails."""
        arms = [hook_arm(self._workspace, one, tuning, self._warnings) for one in ([seat, None] if seat else [None])]
        return lambda trial: next(outcome for arm in arms if (outcome := arm(self._index, trial)))


def _test(differences: list[list[float]]) -> Test:
    return Test(paired(differences), is_gain(differences))
