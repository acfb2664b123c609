"""What the reading prior gains on cases from real sessions, and how often `tune` is fooled by shuffled labels.

    python benchmarks/learning.py SUITE

Cases need a `date`. Each is ranked with a prior that was fitted on its collection's earlier days alone.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np

from memory_index.base import Run
from ranker.evaluate.arms import pin
from ranker.evaluate.metrics import estimate, paired
from ranker.evaluate.suite import Case, load_suite
from ranker.evaluate.tune import Tuner, reads_of
from ranker.scoring.prior import UNTUNED, Tuning
from ranker.settings.config import Config
from ranker.workspace import Workspace

SHUFFLES = 100
FIXED = {"often": 1, "lately": 1}


def hits_in_date_order(tuner: Tuner, cases: list[Case]) -> dict[str, list[float]]:
    hits: dict[str, list[float]] = {}
    for case in cases:
        earlier = [other for other in cases if other.at < case.at]
        fixed = Tuning.model_validate(FIXED | {"reads": reads_of(earlier)})
        for name, tuning in (
            ("no prior", UNTUNED),
            ("fitted prior", tuner.fit_ranking(earlier)),
            ("fixed prior", fixed),
        ):
            hits.setdefault(name, []).extend(tuner.quality([case], tuning, None))
    return hits


def adoptions(tuner: Tuner, cases: list[Case], names: list[str], keeps_favourites: bool) -> int | None:
    """Either the cases swap their labels, or each gets as many random notes. None if tune would not even try."""
    adopted = 0
    for seed in range(SHUFFLES):
        chance = random.Random(seed)
        labels = chance.sample([case.relevant for case in cases], len(cases))
        if not keeps_favourites:
            labels = [dict.fromkeys(chance.sample(names, len(label)), 2.0) for label in labels]
        fit = tuner.fit([replace(case, relevant=label) for case, label in zip(cases, labels, strict=True)])
        if not fit.tried:
            return None
        adopted += fit.winner is not None
    return adopted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    groups: dict[str, list[list[float]]] = {}
    with Workspace(Config()) as workspace:
        for collection in load_suite(parser.parse_args().suite):
            cases = [
                replace(case, relevant={str(collection.memory / name): 2.0 for name in case.relevant})
                for case in collection.cases
                if case.date
            ]
            if not cases:
                continue
            own = replace(collection, cases=sorted(cases, key=lambda case: case.at), is_own=True)
            with pin(workspace, own, Run()) as pinned:
                tuner, names = Tuner(pinned, None, Run()), [file.path for file in pinned.notes.corpus.files]
                hits = hits_in_date_order(tuner, own.cases)
                print(
                    collection.name, {name: f"{np.mean(values):.2f} on {len(values)}" for name, values in hits.items()}
                )
                for name, values in hits.items():
                    groups.setdefault(name, []).append(values)
                # A collection under tune's minimum would pass this check untested, so each case comes three times.
                for keeps in (False, True):
                    count = adoptions(tuner, own.cases * 3, names, keeps)
                    print(f"  adopted on {'swapped' if keeps else 'random'} labels: {count} of {SHUFFLES}", flush=True)
    plain = np.concatenate(groups["no prior"])
    for name, collections in groups.items():
        pooled = np.concatenate(collections)
        hit = "{mean:.2f} [{low:.2f}, {high:.2f}] on {cases}".format(**estimate([pooled.tolist()]))
        gain = "{mean:+.2f} [{low:+.2f}, {high:+.2f}], {wins}/{losses}/{ties}".format(
            **paired([(pooled - plain).tolist()])
        )
        print(f"{name:13} nDCG@5 {hit}  gain {gain}")


if __name__ == "__main__":
    main()
