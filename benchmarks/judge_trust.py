"""What a judge gains or costs before it is measured, and how often `tune` tells a true judge from noise.

    python benchmarks/judge_trust.py SUITE [--weights DIR] [--draws N] [--small FILE]

The true judge is the suite's recorded verdicts. Noise is those verdicts shuffled among the notes of each case, or
replaced by random digits. A draw is 40 cases, empty ones included. --small names a file like verdicts.jsonl, with a
small model's log-odds at some of the suite's moments.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from memory_index.base import Run
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.fit import Example, grades_of
from ranker.evaluate.judge_evaluation import Checkpoint, Trial, evaluate_judge
from ranker.evaluate.suite import Case, Collection, load_suite
from ranker.evaluate.tune import FEWEST_CASES
from ranker.hub.spec import catalogue
from ranker.scoring.rerank import Verdicts, with_verdicts
from ranker.settings.config import Config
from ranker.workspace import Workspace

DRAWN = 40
SEEDS = 5
VERDICTS: dict[str, Callable[[list[float], random.Random], list[float]]] = {
    "true": lambda digits, _: digits,
    "shuffled": lambda digits, chance: chance.sample(digits, len(digits)),
    "random digits": lambda digits, chance: [chance.randrange(10) for _ in digits],
}
FAMILIES = catalogue().families


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--small", type=Path)
    arguments = parser.parse_args()
    suite = load_suite(arguments.suite, needs_verdicts=True)
    ranked = list(checkpoints(suite, arguments.weights))
    ids: dict[str, list[str]] = defaultdict(list)
    for collection in suite:
        ids[collection.project] += [case.id for case in collection.cases]
    pools = {
        "all projects": [[one for own in ids.values() for one in own]],
        "one project": [own for own in ids.values() if len(own) >= DRAWN],
    }

    for kind, change in VERDICTS.items():
        runs = []
        for seed in range(1 if kind == "true" else SEEDS):
            chance, trials = random.Random(seed), {}
            for case, checkpoint, names in ranked:
                digits = dict(zip(case.verdicts, change(list(case.verdicts.values()), chance), strict=True))
                trials[case.id] = trial(checkpoint, names, digits)
            runs.append({name: one for name, one in trials.items() if not np.isnan(one[1].raw).all()})
        for family in ("large", "medium"):
            means = [
                [np.mean([gain(run[one], family) for one in own if one in run]) for own in ids.values()] for run in runs
            ]
            print(f"{kind}, as a {family} model: {np.mean(means):+.3f} nDCG@5")
        for name, own in pools.items():
            print(f"  draws from {name}: {outcomes(runs, own, arguments.draws)}", flush=True)

    if arguments.small:
        said = {line["id"]: line["scores"] for line in map(json.loads, arguments.small.read_text().splitlines())}
        moments = checkpoints(load_suite(arguments.suite, moments=True), arguments.weights, said.__contains__)
        small = [trial(checkpoint, names, said[case.id]) for case, checkpoint, names in moments]
        small = [one for one in small if not np.isnan(one[1].raw).all()]
        for family in ("small", "medium"):
            mean = np.mean([gain(one, family) for one in small])
            print(f"the small model, as a {family} one: {mean:+.4f} nDCG@5 on {len(small)} moments")


def checkpoints(
    suite: list[Collection], weights: Path | None, is_wanted: Callable[[str], bool] = bool
) -> Iterator[tuple[Case, Checkpoint, list[str]]]:
    """Rank each labelled case without a judge, and name its table's notes."""
    with Workspace(Config()) as workspace:
        for collection in suite:
            with pin(workspace, collection, Run()) as pinned:
                for case in collection.cases:
                    known = case.known if case.moment else frozenset()
                    grades = [grade for name, grade in case.relevant.items() if name not in known]
                    if grades and is_wanted(case.id):
                        table = Product(Run(), held_out=weights).report(pinned, case, Run()).searched
                        names = [collection.key(pinned.notes.corpus.files[at]) for at in table.pool.numbers]
                        example = Example(table, grades_of(names, case.relevant, known))
                        yield case, Checkpoint(case.session or case.id, example, grades), names


def trial(checkpoint: Checkpoint, names: list[str], scores: dict[str, float]) -> Trial:
    shown = checkpoint.example.table.order[: FAMILIES["large"].shortlist]
    said = np.array([scores.get(name, np.nan) if row in shown else np.nan for row, name in enumerate(names)], float)
    return checkpoint, Verdicts(said, said)


def gain(one: Trial, family: str) -> float:
    (checkpoint, verdicts), profile = one, FAMILIES[family]
    table = checkpoint.example.table
    weights = table.strong_judge if profile.is_strong else verdicts.cautious(table, profile.weight)
    return checkpoint.ndcg(with_verdicts(table, verdicts, weights)) - checkpoint.ndcg(table)


def outcomes(runs: list[dict[str, Trial]], pools: list[list[str]], draws: int) -> str:
    found: Counter[str] = Counter()
    for draw in range(draws):
        own, drawn = runs[draw % len(runs)], random.Random(draw).sample(pools[draw % len(pools)], DRAWN)
        chosen = [own[case] for case in drawn if case in own]
        found[evaluate_judge(chosen, is_strong=True).outcome if len(chosen) >= FEWEST_CASES else "too few"] += 1
    return "; ".join(f"{outcome} {count / draws:.0%}" for outcome, count in sorted(found.items()))


if __name__ == "__main__":
    main()
