"""Runs every arm on every case of a suite."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.errors import MemhintError, UsageError
from memory_index.index import OpenIndex
from ranker.evaluate import arms
from ranker.evaluate.prepare import Trial, prepare, use_bank
from ranker.evaluate.report import summarise
from ranker.evaluate.suite import Collection
from ranker.judges import Seat
from ranker.records.tuning import Tuning
from ranker.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    judges: list[str]
    descriptions: bool = False
    against: str = arms.NO_JUDGE
    weights: Path | None = None  # a folder with a PROJECT.toml for each project, in place of the shipped weights
    peers: dict[str, arms.Arm] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    trials: list[Trial]
    outcomes: dict[str, list[arms.Outcome | None]]  # for each arm, one for each trial

    def best(self, at: int) -> arms.Outcome:
        """By the last of memhint's own arms that did not fall back."""
        own = (outcomes[at] for outcomes in reversed(self.outcomes.values()))
        return next((outcome for outcome in own if outcome and outcome.results), arms.Outcome([], [], 0, 0))


def evaluate(
    workspace: Workspace, banks: list[Collection], plan: Plan, warnings: list[str]
) -> tuple[dict[str, Any], Results]:
    compared = _arms(workspace, plan, warnings)
    if plan.against not in compared:
        raise UsageError(f"There is no arm '{plan.against}' to compare against. The arms are: {', '.join(compared)}.")
    results = run_arms(workspace, banks, compared, warnings)
    if not results.trials:
        raise MemhintError("The suite has no cases.")
    report = {
        "cases": len(results.trials),
        "against": plan.against,
        "arms": summarise([trial.case for trial in results.trials], results.outcomes, plan.against),
        "warnings": list(dict.fromkeys(warnings)),
    }
    return report, results


def run_arms(
    workspace: Workspace, banks: list[Collection], compared: dict[str, arms.Arm], warnings: list[str]
) -> Results:
    trials = prepare(workspace, banks, warnings)
    rows: list[dict[str, arms.Outcome | None]] = []

    def run_bank(bank: Collection, index: OpenIndex) -> list[dict[str, arms.Outcome | None]]:
        done = []
        for trial in (trial for trial in trials if trial.bank is bank):
            trial.require_notes_of(index)
            done.append({name: arm(index, trial) for name, arm in compared.items()})
            workspace.progress("Ranking", len(rows) + len(done), len(trials))
        return done

    for bank in banks:
        rows += use_bank(workspace, bank, partial(run_bank, bank), warnings)
    return Results(trials, {name: [row[name] for row in rows] for name in compared})


def hook_arm(workspace: Workspace, seat: Seat | None, tuning: Tuning, warnings: list[str]) -> arms.Arm:
    """memhint as the hooks run it here: on keywords alone, if there is no embedder."""
    config, embedder = workspace.config, workspace.embedder(NO_DEADLINE, warnings)
    weights = arms.weights_for(embedder.name if embedder else None)
    return arms.product_arm(config, config.strategy if seat else "cascade", seat, weights, warnings, tuning)


def _arms(workspace: Workspace, plan: Plan, warnings: list[str]) -> dict[str, arms.Arm]:
    config = workspace.config
    embedder = workspace.embedder(NO_DEADLINE, warnings)
    weights = arms.weights_for(embedder.name if embedder else None, plan.weights)
    compared = arms.baselines(config)
    compared[arms.NO_JUDGE] = arms.product_arm(config, "cascade", None, weights, warnings)
    for spec in plan.judges:
        for strategy in ("cascade", "descriptions") if plan.descriptions else ("cascade",):
            seat = workspace.judge(spec, strategy, NO_DEADLINE, warnings)
            name = f"{strategy}:{seat.judge.name if seat else spec}"
            name = f"{strategy}:{spec}" if name in compared else name
            compared[name] = arms.product_arm(config, strategy, seat, weights, warnings) if seat else arms.fell_back
    return compared | plan.peers
