"""What an unmeasured judge gains or costs, and how often `tune` tells a true judge from noise.

    python benchmarks/judge_trust.py SUITE [--weights DIR] [--draws N]

The true judge is the suite's recorded verdicts, under a name that has no fitted weights. Noise is those verdicts
shuffled among the notes of each case, or replaced by random digits. A draw is 40 cases, empty ones included.
"""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from memory_index.base import Run
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.metrics import case_metrics
from ranker.evaluate.proof import Trial, prove, trial_of
from ranker.evaluate.recorded import RecordedJudge
from ranker.evaluate.run import HEADLINE
from ranker.evaluate.suite import Case, Collection, load_suite
from ranker.evaluate.tune import FEWEST_CASES
from ranker.judges.checks import CheckedJudge
from ranker.scoring.explain import Report
from ranker.settings.config import Config
from ranker.workspace import Workspace

DRAWN = 40
SEEDS = 5
VERDICTS: dict[str, Callable[[list[float], random.Random], list[float]]] = {
    "true": lambda digits, _: digits,
    "shuffled": lambda digits, chance: chance.sample(digits, len(digits)),
    "random digits": lambda digits, chance: [chance.randrange(10) for _ in digits],
}
RUNS = [(kind, seed) for kind in VERDICTS for seed in range(1 if kind == "true" else SEEDS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--draws", type=int, default=100)
    arguments = parser.parse_args()
    judge = CheckedJudge(RecordedJudge(name="unmeasured"), is_strong=True)
    plain, judged = (Product(Run(), one, held_out=arguments.weights) for one in (None, judge))
    gains: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    trials: dict[tuple[str, int], dict[str, Trial]] = defaultdict(dict)
    cases: dict[str, list[str]] = defaultdict(list)

    with Workspace(Config()) as workspace:
        for collection in load_suite(arguments.suite, needs_verdicts=True):
            cases[collection.project] += [case.id for case in collection.cases]
            with pin(workspace, collection, Run()) as pinned:
                for case in (case for case in collection.cases if case.relevant):
                    before = quality(collection, case, plain.report(pinned, case, Run()))
                    for kind, seed in RUNS:
                        digits = VERDICTS[kind](list(case.verdicts.values()), random.Random(f"{seed} {case.id}"))
                        told = replace(case, verdicts=dict(zip(case.verdicts, digits, strict=True)))
                        report = judged.report(pinned, told, Run())
                        gains[kind, seed][collection.project].append(quality(collection, case, report) - before)
                        if report.judged:
                            trials[kind, seed][case.id] = trial_of(collection, case, report.judged)

    large = [own for own in cases.values() if len(own) >= DRAWN]
    for kind in VERDICTS:
        seeds = [key for key in gains if key[0] == kind]
        means = [np.mean([np.mean(own) for own in gains[key].values()]) for key in seeds]
        print(
            f"{kind}: the cautious weight gives {np.mean(means):+.3f} nDCG@5 ({min(means):+.3f} to {max(means):+.3f})"
        )
        for name, pools in (("all projects", [[one for own in cases.values() for one in own]]), ("one project", large)):
            print(
                f"  draws from {name}: {outcomes([trials[key] for key in seeds], pools, arguments.draws)}", flush=True
            )


def quality(collection: Collection, case: Case, report: Report) -> float:
    notes = list(dict.fromkeys(collection.key(block.candidate.file) for block in report.blocks))
    return case_metrics(case.relevant, notes, [])[HEADLINE]


def outcomes(trials: list[dict[str, Trial]], pools: list[list[str]], draws: int) -> str:
    found: Counter[str] = Counter()
    for draw in range(draws):
        own, drawn = trials[draw % len(trials)], random.Random(draw).sample(pools[draw % len(pools)], DRAWN)
        chosen = [replace(own[case], project="") for case in drawn if case in own]
        found[prove(chosen).outcome if len(chosen) >= FEWEST_CASES else "too few"] += 1
    return "; ".join(f"{outcome} {count / draws:.0%}" for outcome, count in sorted(found.items()))


if __name__ == "__main__":
    main()
