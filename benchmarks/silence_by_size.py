"""Does the silence bar hold for 5 notes, and for 5,000?

    python benchmarks/silence_by_size.py SUITE --weights DIR

The model-labelled cases and foreign compaction states are put to five notes of their collection, to all of it, and
to it padded to 5,000 notes with the docstrings of Python's standard library.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from resize import few_notes, narrowed, padded, with_padding

from ranker.cli.work import working
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.metrics import case_metrics
from ranker.evaluate.suite import FOREIGN, load_suite, with_foreign_states
from ranker.settings.config import Config

FOREIGN_STATES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path, required=True)
    arguments = parser.parse_args()
    collections = with_foreign_states(load_suite(arguments.suite), FOREIGN_STATES)
    collections = [
        collection for collection in collections if any(case.labels == "model-labelled" for case in collection.cases)
    ]
    rates: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    with working(Config()) as (workspace, run), pin(workspace, with_padding(collections), run) as pinned:
        arm = Product(run, held_out=arguments.weights)
        for collection in collections:
            own = [file for file in pinned.notes.corpus.files if Path(file.path).is_relative_to(collection.memory)]
            fixed = {"its own": narrowed(pinned.notes, own), "5,000": padded(pinned.notes, collection)}
            for case in (case for case in collection.cases if case.labels in ("model-labelled", FOREIGN)):
                for size, notes in ({"5": narrowed(pinned.notes, few_notes(own, case))} | fixed).items():
                    outcome = arm(replace(pinned, collection=collection, notes=notes), case)
                    assert outcome
                    metrics = case_metrics(case.relevant, outcome.notes, outcome.hinted)
                    name = "hint_hit" if case.relevant else "silence"
                    rates[size][name if case.relevant else f"{name}, {case.labels}"].append(metrics[name])
    for size, found in rates.items():
        cells = (f"{name} {np.mean(values):.2f} of {len(values)}" for name, values in found.items())
        print(f"{size} notes: {'; '.join(cells)}")


if __name__ == "__main__":
    main()
