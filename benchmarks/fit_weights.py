"""Fit the fusion and silence weights on a suite.

    python benchmarks/fit_weights.py SUITE [--embedder NAME]... [--held-out DIR] [--write]

Prints each embedder's leave-one-bank-out nDCG@5, with and without each signal. --held-out saves the weights that were
fitted without each project, for `memhint eval --weights`. --write saves those fitted on everything in models/.
"""

import argparse
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import tomlkit
from resize import few_notes, remembering_embedder

from memory_index.base.arrays import Floats, sigmoid
from memory_index.index import OpenIndex
from ranker.evaluate.metrics import estimate, ndcg
from ranker.evaluate.prepare import Trial, run_trial, use_bank
from ranker.evaluate.suite import Collection, load_suite, with_foreign_states
from ranker.hub.catalogue import catalogue, data_path
from ranker.scoring import fusion
from ranker.settings.config import Config
from ranker.workspace import Workspace

FOREIGN_STATES = 10
SIGNAL_PENALTY = 0.02
SILENCE_PENALTY = 0.002
# At the bar, the odds are 4 to 5 that some note fits: a hint must also survive the ranking to be of use.
BAR_ODDS = 0.8
NEWTON_STEPS = 8
HEADER = "# Written by benchmarks/fit_weights.py. docs/architecture.md explains the signals.\n"


def collect(banks: list[Collection], name: str) -> tuple[list[Trial], list[Trial]]:
    """Every case against its own bank, and against five notes of it."""
    whole: list[Trial] = []
    small: list[Trial] = []
    with Workspace(Config(embedder="none" if name == fusion.KEYWORDS else name)) as workspace:
        embedder = remembering_embedder(workspace)

        def run(bank: Collection, index: OpenIndex) -> None:
            workspace.complete(index, embedder)
            files = index.corpus.files
            whole.extend(run_trial(index, bank, case, embedder) for case in bank.cases)
            for case in bank.cases:
                index.narrow(few_notes(files, case))
                small.append(run_trial(index, bank, case, embedder))

        for bank in banks:
            use_bank(workspace, bank, partial(run, bank), [])
    return whole, small


def group_shares(trials: list[Trial]) -> Floats:
    """A weight for each trial, such that every group counts alike and all sum to 1."""
    sizes = Counter(trial.case.group for trial in trials)
    return np.array([1 / sizes[trial.case.group] / len(sizes) for trial in trials])


def fit_signals(trials: list[Trial], without: str | None = None) -> dict[str, float]:
    """A softmax over each pool should favour its relevant notes, those of grade 2 four times as much."""
    trials = [trial for trial in trials if trial.grades.any()]
    names = [name for name in fusion.features(trials[0].pool, {}) if name != without]
    weights = np.full(len(names), 0.3)
    for _ in range(NEWTON_STEPS):
        gradient, curvature = SIGNAL_PENALTY * weights, SIGNAL_PENALTY * np.eye(len(names))
        for trial, share in zip(trials, group_shares(trials), strict=True):
            features = fusion.features(trial.pool, dict(zip(names, weights, strict=True)))
            rows = np.stack([features.get(name, 0 * trial.grades) for name in names], axis=1)
            chances = np.exp(rows @ weights - (rows @ weights).max())
            chances /= chances.sum()
            expected = chances @ rows
            gradient = gradient + share * (expected - trial.grades**2 @ rows / (trial.grades**2).sum())
            curvature = curvature + share * ((rows.T * chances) @ rows - np.outer(expected, expected))
        weights = weights - 0.7 * np.linalg.solve(curvature, gradient)
    return rounded(names, weights)


def fit_silence(trials: list[Trial], signals: dict[str, float]) -> dict[str, float]:
    """Logistic regression: does the memory hold a relevant note at all?"""
    answerable = [trial for trial in trials if trial.case.relevant]
    # That an agent read no note does not show that none would have helped.
    empty = [trial for trial in trials if not trial.case.relevant and not trial.case.form]
    known = [fusion.strengths(trial.pool, fusion.relevance(trial.pool, signals)) for trial in answerable + empty]
    # With vectors, a note's own keyword coverage adds nothing; without them it stands in for the cosine.
    names = [name for name in known[0] if name != ("coverage" if "cosine" in known[0] else "known_terms")]
    raw = np.array([[strengths.get(name, 0.0) for name in names] for strengths in known])
    rows = np.column_stack([(raw - raw.mean(axis=0)) / raw.std(axis=0), np.ones(len(raw))])
    labels = np.arange(len(rows)) < len(answerable)
    shares = np.concatenate([group_shares(answerable), group_shares(empty)])
    weights = np.zeros(rows.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = sigmoid(rows @ weights)
        curvature = (rows.T * shares * chances * (1 - chances)) @ rows + SILENCE_PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, rows.T @ (shares * (chances - labels)) + SILENCE_PENALTY * weights)
    slopes = weights[:-1] / raw.std(axis=0)
    return rounded([*names, "intercept"], [*slopes, weights[-1] - slopes @ raw.mean(axis=0) - np.log(BAR_ODDS)])


def rounded(names: list[str], values: Iterable[float]) -> dict[str, float]:
    return {name: round(float(value), 3) for name, value in zip(names, values, strict=True)}


def others(trials: list[Trial], project: str | None) -> list[Trial]:
    """Neither the project's notes, nor its states where they were put to other banks."""
    own = {trial.case.query for trial in trials if trial.bank.project == project and trial.case.labels != "foreign"}
    return [trial for trial in trials if trial.bank.project != project and trial.case.query not in own]


def held_out_ndcg(trials: list[Trial], without: str | None = None) -> float:
    weights = {name: fit_signals(others(trials, name), without) for name in {trial.bank.project for trial in trials}}
    groups: dict[str, list[float]] = defaultdict(list)
    for trial in (trial for trial in trials if trial.case.relevant):
        order = np.argsort(-fusion.relevance(trial.pool, weights[trial.bank.project]), kind="stable")
        groups[trial.case.group].append(ndcg(trial.grades[order], trial.case.relevant.values()))
    return estimate(list(groups.values()))["mean"]


def save(path: Path, name: str, weights: fusion.Weights) -> None:
    tables = tomllib.loads(path.read_text()) if path.exists() else {"version": 1}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + tomlkit.dumps(tables | {name: asdict(weights)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--embedder", action="append", choices=[fusion.KEYWORDS, *catalogue().embedders])
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    banks = with_foreign_states(
        with_foreign_states(load_suite(arguments.suite), FOREIGN_STATES), FOREIGN_STATES, "cold"
    )

    for name in arguments.embedder or [fusion.KEYWORDS, catalogue().default_embedder]:
        whole, small = collect(banks, name)
        print(f"{name}: {held_out_ndcg(whole):.3f}", flush=True)
        for signal in fusion.features(whole[0].pool, {}) if name == catalogue().default_embedder else []:
            print(f"  without {signal}: {held_out_ndcg(whole, signal):.3f}", flush=True)
        targets: dict[str | None, Path] = {None: data_path("fusion.toml")} if arguments.write else {}
        if arguments.held_out:
            targets |= {bank.project: arguments.held_out / f"{bank.project}.toml" for bank in banks}
        for project, path in targets.items():
            signals = fit_signals(others(whole, project))
            save(path, name, fusion.Weights(signals, fit_silence(others(whole + small, project), signals)))


if __name__ == "__main__":
    main()
