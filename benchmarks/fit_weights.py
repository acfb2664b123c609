"""Fit the weights in models/fusion.toml.

    python benchmarks/fit_weights.py SUITE [--sessions SUITE] [--embedder NAME]... [--held-out DIR] [--write]

The text signals and their silence are fitted on SUITE. The context signals and their bar are fitted on top of those,
on the suite of real sessions. Prints the leave-one-project-out figures, with and without each signal. --held-out saves
the weights that were fitted without each project, for `memhint eval --weights`. --write saves those fitted on
everything in models/.
"""

import argparse
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fit_context
import numpy as np
import tomlkit
from resize import few_notes, narrowed

from memory_index.base import Run
from memory_index.base.arrays import Floats, sigmoid
from memory_index.index import Snapshot
from ranker.evaluate.arms import Pinned, pin
from ranker.evaluate.metrics import estimate, ndcg
from ranker.evaluate.suite import FOREIGN, Case, Collection, load_suite, with_foreign_states
from ranker.hub.spec import catalogue, data_path
from ranker.scoring import fusion, topic
from ranker.scoring.context import Situation
from ranker.scoring.prior import UNTUNED
from ranker.scoring.retrieve import retrieve
from ranker.scoring.signals import Pool
from ranker.settings.config import Config
from ranker.state import Kind
from ranker.state.past import NO_PAST
from ranker.state.query import Query
from ranker.workspace import Workspace

FOREIGN_STATES = 10
SIGNAL_PENALTY = 0.02
CONFIDENCE_PENALTY = 0.002
# At the bar, the odds are 4 to 5 that some note fits: a hint must also survive the ranking to be of use.
BAR_ODDS = 0.8
NEWTON_STEPS = 8
ROUNDS = 3  # a signal may depend on the weights of those before it
HEADER = "# Written by benchmarks/fit_weights.py and fit_judge.py. docs/architecture.md explains the signals.\n"


@dataclass(frozen=True)
class RetrievedCase:
    collection: Collection
    case: Case
    pool: Pool
    grades: Floats  # (pool,)

    def relevance(self, weights: dict[str, float]) -> Floats:
        parts = [weights[name] * values for name, values in topic.features(self.pool, weights).items()]
        return np.asarray(np.sum(parts, axis=0))


def retrieved(pinned: Pinned, snapshot: Snapshot, case: Case) -> RetrievedCase:
    search = retrieve(snapshot, Query(case.state), pinned.cached_embedder, Run())
    pool, _, _ = fusion.choose_pool(Situation(search, NO_PAST, case.at), UNTUNED)
    grades = [case.relevant.get(pinned.collection.key(snapshot.corpus.files[note]), 0.0) for note in pool.notes]
    return RetrievedCase(pinned.collection, case, pool, np.array(grades))


def collect(collections: list[Collection], name: str) -> tuple[list[RetrievedCase], list[RetrievedCase]]:
    """Put every case to its own collection, and to five notes of it."""
    whole, small = [], []
    with Workspace(Config(embedder="none" if name == fusion.KEYWORDS else name)) as workspace:
        for collection in collections:
            with pin(workspace, collection, run := Run()) as pinned:
                if run.problem:
                    raise SystemExit(run.problem)
                notes = pinned.notes
                small += [
                    retrieved(pinned, narrowed(notes, few_notes(notes.corpus.files, case)), case)
                    for case in collection.cases
                ]
                whole += [retrieved(pinned, notes, case) for case in collection.cases]
    return whole, small


def signals_of(one: RetrievedCase) -> list[str]:
    return list(topic.features(one.pool, defaultdict(float)))


def group_shares(cases: list[RetrievedCase]) -> Floats:
    """Weigh each case, such that every group counts alike and all sum to 1."""
    sizes = Counter(one.case.group for one in cases)
    return np.array([1 / sizes[one.case.group] / len(sizes) for one in cases])


def fit_signals(cases: list[RetrievedCase], without: str | None = None) -> dict[str, float]:
    """A softmax over each pool should favour its relevant notes, those of grade 2 four times as much."""
    cases = [one for one in cases if one.grades.any()]
    names = signals_of(cases[0])
    is_used = np.array([name != without for name in names])
    weights = 0.3 * is_used
    for _ in range(ROUNDS):
        given = (topic.features(one.pool, dict(zip(names, weights, strict=True))) for one in cases)
        tables = [np.stack([own[name] for name in names], axis=1) * is_used for own in given]  # each (pool, signals)
        for _ in range(NEWTON_STEPS):
            gradient, hessian = SIGNAL_PENALTY * weights, SIGNAL_PENALTY * np.eye(len(names))
            for one, rows, share in zip(cases, tables, group_shares(cases), strict=True):
                softmax = np.exp(rows @ weights - (rows @ weights).max())
                softmax /= softmax.sum()
                expected = softmax @ rows
                gradient = gradient + share * (expected - one.grades**2 @ rows / (one.grades**2).sum())
                hessian = hessian + share * ((rows.T * softmax) @ rows - np.outer(expected, expected))
            weights = weights - 0.7 * np.linalg.solve(hessian, gradient)
    return rounded(names, weights)


def fit_confidence(cases: list[RetrievedCase], signals: dict[str, float]) -> dict[str, float]:
    """Logistic regression: does the memory hold a relevant note at all?"""
    answerable = [one for one in cases if one.case.relevant]
    # That an agent read no note does not show that none would have helped.
    empty = [one for one in cases if not one.case.relevant and not one.case.form]
    known = [topic.confidence_features(one.pool, one.relevance(signals)) for one in answerable + empty]
    # With vectors, a note's own keyword coverage adds nothing; without them it stands in for the cosine.
    names = [name for name in known[0] if name != ("coverage" if "cosine" in known[0] else "known_terms")]
    raw = np.array([[own.get(name, 0.0) for name in names] for own in known])
    rows = np.column_stack([(raw - raw.mean(axis=0)) / raw.std(axis=0), np.ones(len(raw))])
    labels = np.arange(len(rows)) < len(answerable)
    shares = np.concatenate([group_shares(answerable), group_shares(empty)])
    weights = np.zeros(rows.shape[1])
    for _ in range(NEWTON_STEPS):
        fitted = sigmoid(rows @ weights)
        hessian = (rows.T * shares * fitted * (1 - fitted)) @ rows + CONFIDENCE_PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, rows.T @ (shares * (fitted - labels)) + CONFIDENCE_PENALTY * weights)
    slopes = weights[:-1] / raw.std(axis=0)
    return rounded([*names, "intercept"], [*slopes, weights[-1] - slopes @ raw.mean(axis=0) - np.log(BAR_ODDS)])


def rounded(names: list[str], values: Iterable[float]) -> dict[str, float]:
    return {name: round(float(value), 3) for name, value in zip(names, values, strict=True)}


def is_of(collection: Collection, project: str | None) -> bool:
    """Tell whether it is of that project. One suite may hold a part of another's project, as `NAME-PART`."""
    names = sorted([f"{collection.project}-", f"{project}-"])
    return names[1].startswith(names[0])


def others(cases: list[RetrievedCase], project: str | None) -> list[RetrievedCase]:
    """Leave out both the project's notes, and its states where they were put to other collections."""
    own = {one.case.state.given for one in cases if is_of(one.collection, project) and one.case.labels != FOREIGN}
    return [one for one in cases if not is_of(one.collection, project) and one.case.state.given not in own]


def held_out_ndcg(cases: list[RetrievedCase], without: str | None = None) -> float:
    weights = {name: fit_signals(others(cases, name), without) for name in {one.collection.project for one in cases}}
    groups: dict[str, list[float]] = defaultdict(list)
    for one in (one for one in cases if one.case.relevant):
        order = np.argsort(-one.relevance(weights[one.collection.project]), kind="stable")
        groups[one.case.group].append(ndcg(one.grades[order], one.case.relevant.values()))
    return estimate(list(groups.values()))["mean"]


def save(path: Path, tables: dict[str, Any]) -> None:
    """Write the tables, and keep those of other embedders."""
    before = tomllib.loads(path.read_text()) if path.exists() else {"version": 1}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + tomlkit.dumps(before | tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--sessions", type=Path)
    parser.add_argument("--embedder", action="append", choices=[fusion.KEYWORDS, *catalogue().embedders])
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    collections = with_foreign_states(
        with_foreign_states(load_suite(arguments.suite), FOREIGN_STATES), FOREIGN_STATES, Kind.COLD
    )
    sessions = load_suite(arguments.sessions) if arguments.sessions else []
    names = arguments.embedder or [fusion.KEYWORDS, catalogue().default_embedder]
    if sessions and not {fusion.KEYWORDS, catalogue().default_embedder} <= set(names):
        parser.error("--sessions needs the weights of keywords and of the default embedder.")
    # For each project, the tables that were fitted without it. None leaves nothing out.
    fitted: dict[str | None, dict[str, Any]] = {None: {}} | {one.project: {} for one in collections + sessions}

    for name in names:
        whole, small = collect(collections, name)
        print(f"{name}: {held_out_ndcg(whole):.3f}", flush=True)
        for signal in signals_of(whole[0]) if name == catalogue().default_embedder else []:
            print(f"  without {signal}: {held_out_ndcg(whole, signal):.3f}", flush=True)
        for project, tables in fitted.items():
            signals = fit_signals(others(whole, project))
            tables[name] = {"signals": signals, "silence": fit_confidence(others(whole + small, project), signals)}
    if sessions:
        cases = fit_context.collect(sessions)
        for project, tables in fitted.items():
            rest = [one for one in cases if not is_of(one.collection, project)]
            tables["context"] = fit_context.fit_votes(rest, tables)
        bar = fit_context.fit_bar(cases, fitted)
        for tables in fitted.values():
            tables["context"]["chance_bar"] = bar
        fit_context.report(cases, fitted)

    for project, tables in fitted.items():
        if project is None and arguments.write:
            save(data_path("fusion.toml"), tables)
        elif project and arguments.held_out:
            save(arguments.held_out / f"{project}.toml", tables)


if __name__ == "__main__":
    main()
