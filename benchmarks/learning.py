"""What the reading prior gains on cases from real sessions, and how often `tune` is fooled by shuffled labels.

    python benchmarks/learning.py SUITE

Cases need a `date`. Each is ranked with a prior that was fitted on its bank's earlier days alone.
"""

import argparse
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from memory_index.index import OpenIndex
from ranker.evaluate.metrics import estimate, paired
from ranker.evaluate.prepare import Trial, prepare, use_bank
from ranker.evaluate.suite import load_suite
from ranker.evaluate.tune import Tuner, reads_of
from ranker.records.tuning import UNTUNED, Tuning
from ranker.settings.config import Config
from ranker.workspace import Workspace

SHUFFLES = 100
FIXED = {"often": 1, "lately": 1}


def hits_in_date_order(workspace: Workspace, trials: list[Trial], index: OpenIndex) -> dict[str, list[float]]:
    tuner, hits = Tuner(workspace, index, None, []), dict[str, list[float]]()
    for trial in trials:
        earlier = [other for other in trials if other.case.at < trial.case.at]
        fixed = Tuning.model_validate(FIXED | {"reads": reads_of([other.case for other in earlier])})
        for name, tuning in (
            ("no prior", UNTUNED),
            ("fitted prior", tuner.fit_ranking(earlier)),
            ("fixed prior", fixed),
        ):
            hits.setdefault(name, []).extend(tuner.quality([trial], tuning, None, "hit@3"))
    return hits


def adoptions(workspace: Workspace, trials: list[Trial], keeps_favourites: bool, index: OpenIndex) -> int | None:
    """Either the cases swap their labels, or each gets as many random notes. None if tune would not even try."""
    names, adopted = [trials[0].bank.key(file) for file in index.corpus.files], 0
    for seed in range(SHUFFLES):
        chance = random.Random(seed)
        labels = chance.sample([trial.case.relevant for trial in trials], len(trials))
        if not keeps_favourites:
            labels = [dict.fromkeys(chance.sample(names, len(label)), 2.0) for label in labels]
        cases = (trial.case.model_copy(update={"relevant": label}) for trial, label in zip(trials, labels, strict=True))
        fit = Tuner(workspace, index, None, []).fit(
            [replace(one, case=case) for one, case in zip(trials, cases, strict=True)]
        )
        if not fit.tried:
            return None
        adopted += fit.winner is not None
    return adopted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    groups: dict[str, list[list[float]]] = {}
    with Workspace(Config()) as workspace:
        for bank in load_suite(parser.parse_args().suite):
            cases = [
                case.model_copy(update={"relevant": {str(bank.memory / name): 2.0 for name in case.relevant}})
                for case in bank.cases
                if case.date
            ]
            if not cases:
                continue
            own = replace(bank, cases=sorted(cases, key=lambda case: case.at), is_own=True)
            trials = prepare(workspace, [own], [])
            hits = use_bank(workspace, own, partial(hits_in_date_order, workspace, trials), [])
            print(bank.name, {name: f"{sum(values):g} of {len(values)}" for name, values in hits.items()})
            for name, values in hits.items():
                groups.setdefault(name, []).append(values)
            # A bank under tune's minimum would pass this check untested, so each case comes three times.
            for keeps in (False, True):
                count = use_bank(workspace, own, partial(adoptions, workspace, trials * 3, keeps), [])
                print(f"  adopted on {'swapped' if keeps else 'random'} labels: {count} of {SHUFFLES}", flush=True)
    plain = np.concatenate(groups["no prior"])
    for name, banks in groups.items():
        pooled = np.concatenate(banks)
        hit = "{mean:.2f} [{low:.2f}, {high:.2f}] on {cases}".format(**estimate([pooled.tolist()]))
        gain = "{mean:+.2f} [{low:+.2f}, {high:+.2f}], {wins}/{losses}/{ties}".format(
            **paired([(pooled - plain).tolist()])
        )
        print(f"{name:13} hit@3 {hit}  gain {gain}")


if __name__ == "__main__":
    main()
