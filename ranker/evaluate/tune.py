"""Fits a user's tuning on their earlier checkpoints, and tests it on the later ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base import Run
from ranker.evaluate import arms
from ranker.evaluate.arms import Pinned
from ranker.evaluate.fit import Example, fit
from ranker.evaluate.judge_evaluation import Checkpoint, checkpoint_of, own_reads
from ranker.evaluate.metrics import Paired, is_gain, paired
from ranker.evaluate.suite import Case
from ranker.scoring.model import Table
from ranker.tuning import UNTUNED, Tuning

FEWEST_CASES = 20
_TRAINING_SHARE = 0.6
_READS_KEPT = 30  # for each note
_PRIOR = {"context": (1, 0.5), "often": (0, 0.5), "lately": (0, 0.5)}  # around what holds untuned
_THRESHOLDS = (0.1, 0.2, 0.4, 0.5, 0.6, 0.7)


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
    """Fits without a judge, whose every shortlist costs seconds. The judge is measured on top of the result."""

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

        threshold, silence = self._fit_threshold(earlier, later, tuned if kept is not UNTUNED else UNTUNED)
        if silence and silence.won:
            kept = replace(kept, min_score=threshold)
        tried = replace(tuned, min_score=threshold)
        return Fit(len(usable), tried, ranking, silence, None if kept is UNTUNED else kept)

    def fit_ranking(self, cases: list[Case]) -> Tuning:
        """Fit the weights, and take them if they order these same cases better."""
        plain = Tuning(reads=reads_of(cases))
        examples, features = [], []
        for one in self._checkpoints(cases, replace(plain, often=1, lately=1)):  # which brings those reads' notes in
            table = replace(one.example.table, weights=one.example.table.weights | {"prior": 0})
            paths = [table.pool.search.corpus.files[n].path for n in table.pool.numbers]
            at = table.pool.situation.asked_at
            units = {"often": replace(plain, often=1), "lately": replace(plain, lately=1)}
            habits = {name: np.array([*(unit.prior(path, at) for path in paths), 0]) for name, unit in units.items()}
            # An unread good match is no negative example, or the fit would let habits push such notes out.
            is_unread_match = (table.scores >= self._pinned.config.min_score) & (one.example.grades == 0)
            examples.append(Example(table, np.where(is_unread_match, np.nan, one.example.grades)))
            features.append(table.halves() | habits)
        if not examples:
            return plain
        context, often, lately = (
            round(max(weight, 0), 2) for weight in fit(examples, features, _PRIOR).weights.values()
        )
        tuned = replace(plain, context=context, often=often, lately=lately)
        return tuned if sum(self.quality(cases, tuned)) > sum(self.quality(cases, plain)) else plain

    def quality(self, cases: list[Case], tuning: Tuning) -> list[float]:
        return [one.ndcg(one.example.table) for one in self._checkpoints(cases, tuning)]

    def _fit_threshold(
        self, earlier: list[Case], later: list[Case], tuning: Tuning
    ) -> tuple[float | None, Test | None]:
        """Find the score that parts checkpoints with a read from those without. Both kinds count alike."""
        config = self._pinned.config
        if "min_score" in config.given:
            return None, None

        def leaders(cases: list[Case], was_read: bool) -> list[float]:
            chosen = [case for case in cases if not case.hinted and bool(case.relevant) == was_read]
            return [float(self._table(case, tuning).scores.max(initial=0)) for case in chosen]

        def gains(scores: list[list[float]], threshold: float) -> list[list[float]]:
            moved = [[float(score >= threshold) - (score >= config.min_score) for score in group] for group in scores]
            return [moved[0], [-change for change in moved[1]]]

        training, testing = ([leaders(cases, side) for side in (True, False)] for cases in (earlier, later))
        if not all((*training, *testing)):
            return None, None
        threshold = max(
            (config.min_score, *_THRESHOLDS),
            key=lambda threshold: sum(float(np.mean(one)) for one in gains(training, threshold)),
        )
        return (None, None) if threshold == config.min_score else (threshold, _test(gains(testing, threshold)))

    def _checkpoints(self, cases: list[Case], tuning: Tuning) -> list[Checkpoint]:
        usable = filter(own_reads, cases)
        return [checkpoint_of(self._pinned.collection, case, self._table(case, tuning)) for case in usable]

    def _table(self, case: Case, tuning: Tuning) -> Table:
        return arms.Product(self._run, tuning=tuning).report(self._pinned, case, Run()).searched


def _test(differences: list[list[float]]) -> Test:
    return Test(paired(differences), is_gain(differences))
