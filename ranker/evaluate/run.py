"""Runs every arm on every case of a suite."""

import tomllib
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from memory_index.deadline import NO_DEADLINE
from memory_index.errors import MemhintError, UsageError
from memory_index.index import OpenIndex
from ranker import fusion
from ranker.config import read_text
from ranker.evaluate import arms
from ranker.evaluate.prepare import Trial, prepare, use_bank
from ranker.evaluate.report import summarise
from ranker.evaluate.suite import Bank
from ranker.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    judges: list[str]
    descriptions: bool = False
    against: str = arms.NO_JUDGE
    weights: Path | None = None  # a folder with a PROJECT.toml for each project, in place of the shipped weights
    peers: dict[str, arms.Arm] = field(default_factory=dict)


def evaluate(workspace: Workspace, banks: list[Bank], plan: Plan, warnings: list[str]) -> dict[str, Any]:
    compared = _arms(workspace, plan, warnings)
    if plan.against not in compared:
        raise UsageError(f"There is no arm '{plan.against}' to compare against. The arms are: {', '.join(compared)}.")
    trials = prepare(workspace, banks, warnings)
    if not trials:
        raise MemhintError("The suite has no cases.")
    rows: list[dict[str, arms.Outcome | None]] = []

    def run_bank(bank: Bank, index: OpenIndex) -> list[dict[str, arms.Outcome | None]]:
        done = []
        for trial in (trial for trial in trials if trial.bank is bank):
            if index.corpus.ids != trial.note_ids:
                raise MemhintError(f"The notes in {bank.memory} changed during the run. Run it again to resume.")
            done.append({name: arm(index, trial) for name, arm in compared.items()})
            workspace.progress("Ranking", len(rows) + len(done), len(trials))
        return done

    for bank in banks:
        rows += use_bank(workspace, bank, partial(run_bank, bank), warnings)
    outcomes = {name: [row[name] for row in rows] for name in compared}
    return {
        "cases": len(trials),
        "against": plan.against,
        "arms": summarise([trial.case for trial in trials], outcomes, plan.against),
        "warnings": list(dict.fromkeys(warnings)),
    }


def _arms(workspace: Workspace, plan: Plan, warnings: list[str]) -> dict[str, arms.Arm]:
    config = workspace.config
    embedder = workspace.embedder(NO_DEADLINE, warnings)

    @cache
    def held_out(path: Path) -> dict[str, Any]:
        try:
            if fitted := tomllib.loads(read_text(path)):
                return fitted
        except tomllib.TOMLDecodeError as error:
            raise MemhintError(f"{path} is not valid TOML: {error}.") from error
        raise MemhintError(f"There are no weights at {path}.")

    def weights(trial: Trial) -> fusion.Weights:
        fitted = held_out(plan.weights / f"{trial.bank.project}.toml") if plan.weights else None
        return fusion.choose_weights(embedder.name if embedder else None, trial.pool, fitted)

    compared = arms.baselines(config) | {arms.NO_JUDGE: arms.product_arm(config, "cascade", None, weights, warnings)}
    for spec in plan.judges:
        for strategy in ("cascade", "descriptions") if plan.descriptions else ("cascade",):
            seat = workspace.judge(spec, strategy, NO_DEADLINE, warnings)
            name = f"{strategy}:{seat.judge.name if seat else spec}"
            name = f"{strategy}:{spec}" if name in compared else name
            compared[name] = arms.product_arm(config, strategy, seat, weights, warnings) if seat else arms.fell_back
    return compared | plan.peers
