"""Puts a user's checkpoints to their judge, newest first and within a budget. Verdicts are cached, so a run resumes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memory_index.base import Code, Deadline, Run
from ranker.errors import OutOfTimeError
from ranker.evaluate import arms
from ranker.evaluate.arms import Pinned
from ranker.evaluate.judge_evaluation import Trial, checkpoint_of, own_reads
from ranker.judges import Judge, Task, Verdict
from ranker.judges.checks import CheckedJudge
from ranker.judges.remote import tokens_in
from ranker.tuning import Tuning

_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class Budget:
    minutes: float
    tokens: int


class MeteredJudge:
    """Refuses the request that would go over the budget, and every one after it."""

    def __init__(self, judge: Judge, budget: Budget) -> None:
        self.name, self.identity, self.profile = judge.name, judge.identity, judge.profile
        self.tokens, self.is_spent = 0, False
        self._judge = judge
        self._budget = budget
        self._ends = Deadline.after(60 * budget.minutes)
        self._longest, self._cost_ratio = 0.0, 1.0

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        size = min(tokens_in(state), self.profile.state_tokens) + sum(map(tokens_in, candidates))
        is_too_large = self.tokens + size * self._cost_ratio > self._budget.tokens
        self._stop_if(self.is_spent or is_too_large or self._ends.remaining <= 2 * self._longest)
        began = time.perf_counter()
        verdict = self._judge.score(state, candidates, self._ends, task)
        cost = verdict.decoded_tokens or size
        self.tokens += cost
        self._cost_ratio = max(self._cost_ratio, cost / size)
        seconds = time.perf_counter() - began
        self._longest = max(self._longest, seconds)
        self._stop_if(self._ends.remaining < seconds)  # it may have been hurried, and must not be cached
        return verdict

    def close(self) -> None:
        """Leave the judge to its workspace."""

    def _stop_if(self, is_spent: bool) -> None:
        if is_spent:
            self.is_spent = True
            raise OutOfTimeError("the budget is spent.")


@dataclass(frozen=True)
class Trials:
    done: list[Trial]
    remaining: int  # for which the budget did not last
    tokens: int


def run_trials(pinned: Pinned, judge: CheckedJudge, tuning: Tuning, budget: Budget, run: Run) -> Trials:
    metered = MeteredJudge(judge.judge, budget)
    arm = arms.Product(run, replace(judge, judge=metered), tuning=replace(tuning, proofs={}))
    cases = sorted(filter(own_reads, pinned.collection.cases), key=lambda case: -case.at)
    done, remaining, failures = [], 0, 0
    for number, case in enumerate(cases, 1):
        own = Run()
        report = arm.report(pinned, case, own)
        if report.judged and report.judged.verdicts:
            done.append((checkpoint_of(pinned.collection, case, report.searched), report.judged.verdicts))
            failures = 0
        elif metered.is_spent:
            remaining += 1
        elif own.noticed(Code.NO_JUDGE, Code.CUT_SHORT):
            run.notices.extend(own.notices)
            if (failures := failures + 1) == _FAILURES_IN_A_ROW:
                run.notify(f"The judge failed {failures} times in a row, so it was not asked again.")
                break
        run.progress("Judging checkpoints", number, len(cases))
    return Trials(done, remaining, metered.tokens)
