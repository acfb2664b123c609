"""Fit a judge's weights in models/fusion.toml on a suite of real sessions, after fit_weights.py.

    python benchmarks/fit_judge.py SUITE [--judge SPEC] [--held-out DIR] [--write]

Without --judge, the suite's recorded verdicts are fitted. --held-out adds the weights that were fitted without each
project to the files that fit_weights.py saved there. --write saves those fitted on everything in models/.
"""

import argparse
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

from fit_weights import save

from memory_index.base import Run
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.proof import Trial, fit, own_reads, trial_of
from ranker.evaluate.recorded import RECORDED, RecordedJudge
from ranker.evaluate.suite import load_suite
from ranker.hub.spec import data_path
from ranker.judges.checks import CheckedJudge
from ranker.judges.policy import PATIENT
from ranker.settings.config import Config, read_table
from ranker.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--judge", default=RECORDED)
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    collections, run = load_suite(arguments.suite), Run()
    left_out = sorted({one.project for one in collections}) if arguments.held_out else []
    trials: dict[str | None, list[Trial]] = defaultdict(list)  # by the project that is left out

    with Workspace(Config(judge=arguments.judge)) as workspace:
        is_recorded = arguments.judge == RECORDED
        if not (judge := CheckedJudge(RecordedJudge(), True) if is_recorded else workspace.judge(PATIENT, run)):
            raise SystemExit(run.problem)
        for collection in collections:
            with pin(workspace, collection, run) as pinned:
                for project in (None, *(one for one in left_out if one != collection.project)):
                    arm = Product(run, judge, held_out=arguments.held_out if project else None)
                    # The search, too, has the weights that were fitted without that project.
                    own = replace(pinned, collection=replace(collection, logged_in=project or ""))
                    for case in filter(own_reads, collection.cases):
                        if judged := arm.report(own, case, Run()).judged:
                            trials[project].append(trial_of(collection, case, judged))

    for project, own_trials in trials.items():
        table = {name: round(value, 3) for name, value in asdict(fit(own_trials)[0]).items()}
        print(f"without {project}: {table}" if project else f"all: {table}")
        if project or arguments.write:
            path = arguments.held_out / f"{project}.toml" if project else data_path("fusion.toml")
            save(path, {"judges": read_table(path).get("judges", {}) | {judge.judge.name: table}})


if __name__ == "__main__":
    main()
