"""Runs every arm on every case of a suite, and sums up the figures that `memhint eval --json` prints."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_index.base import Code, Run, UsageError
from ranker.evaluate import arms
from ranker.evaluate.arms import Arm, ArmResult, pin
from ranker.evaluate.metrics import case_metrics, estimate, paired
from ranker.evaluate.recorded import RECORDED, RecordedJudge
from ranker.evaluate.suite import Case, Collection
from ranker.hub.fetch import judges_on_disk
from ranker.hub.spec import Keyword
from ranker.judges.checks import CheckedJudge
from ranker.judges.policy import AS_A_HOOK, PATIENT, Caller, choose_judge
from ranker.settings.config import Config, Strategy
from ranker.workspace import Workspace

HEADLINE = "ndcg@5"

Row = tuple[str, dict[str, float]]  # a case's group and its metrics; none if the arm fell back


@dataclass(frozen=True)
class Comparison:
    cases: list[tuple[Collection, Case]]
    outcomes: dict[str, list[ArmResult | None]]  # for each arm, one for each case

    def best(self, at: int) -> ArmResult:
        """Take a case's result from the last of memhint's own arms that did not fall back."""
        own = (outcomes[at] for outcomes in reversed(self.outcomes.values()))
        return next((outcome for outcome in own if outcome and outcome.results), ArmResult([], []))

    def figures(self, against: str) -> dict[str, Any]:
        cases = [case for _, case in self.cases]
        rows = {arm: list(map(_row, cases, results)) for arm, results in self.outcomes.items()}
        groups = sorted({case.group for case in cases})
        return {
            arm: {
                "scored": sum(bool(metrics) for _, metrics in own),
                "fell_back": sum(not metrics for _, metrics in own),
                "overall": _figures(own, rows[against], groups),
                "groups": {group: _figures(own, rows[against], [group]) for group in groups},
            }
            for arm, own in rows.items()
        }


def compare(workspace: Workspace, collections: list[Collection], compared: dict[str, Arm], run: Run) -> Comparison:
    found = Comparison([], {name: [] for name in compared})
    for collection in collections:
        with pin(workspace, collection, run) as pinned:
            for case in collection.cases:
                found.cases.append((collection, case))
                for name, arm in compared.items():
                    found.outcomes[name].append(arms.measured(arm, pinned, case))
                run.progress("Ranking", len(found.cases), sum(len(one.cases) for one in collections))
    return found


def suite_arms(
    workspace: Workspace,
    judges: list[str] | None,
    descriptions: bool,
    held_out: Path | None,
    run: Run,
    knows_reads: bool = False,
) -> dict[str, Arm]:
    """Make the baselines, and memhint without a judge and with each one. Without any, the settings name it."""
    compared = arms.baselines(workspace.config, knows_reads)
    compared |= {arms.NO_READS: arms.Product(run, held_out=held_out, knows_reads=False)} if knows_reads else {}
    compared |= {arms.NO_JUDGE: arms.Product(run, held_out=held_out)}
    named = [Config(judge=spec) for spec in dict.fromkeys(judges or [])] or [workspace.config]
    if descriptions and all(config.judge in (Keyword.NONE, RECORDED) for config in named):
        raise UsageError("--descriptions needs a judge that runs.")
    for config in named:
        if config.judge == RECORDED:
            compared[f"{Strategy.CASCADE}:{RECORDED}"] = arms.Product(run, _recorded(), held_out=held_out)
            continue
        choice = choose_judge(config, PATIENT, judges_on_disk())
        judge = workspace.load_judge(choice, run)
        for strategy in list(Strategy)[: 1 + descriptions] if choice.spec is not Keyword.NONE else ():
            name = f"{strategy}:{judge.judge.name if judge else config.judge}"
            name = f"{strategy}:{config.judge}" if name in compared else name
            compared[name] = arms.Product(run, judge, strategy, held_out=held_out) if judge else arms.fell_back
    return compared


def rankings(
    workspace: Workspace, collections: list[Collection], held_out: Path | None, run: Run
) -> list[dict[str, Any]]:
    """Rank every case with the workspace's judge, and give the lines that `--rankings` writes."""
    is_recorded = workspace.config.judge == RECORDED
    judge = _recorded() if is_recorded else workspace.judge(PATIENT, run)
    strategy = Strategy.CASCADE if is_recorded else workspace.config.strategy
    arm = arms.Product(run, judge, strategy, held_out=held_out, may_fall_back=True)
    found = compare(workspace, collections, {"": arm}, run)
    pairs = zip(found.cases, filter(None, found.outcomes[""]), strict=True)
    return [
        {"id": case.id, "ranked": outcome.notes, "hinted": outcome.hinted, "scores": outcome.scores}
        for (_, case), outcome in pairs
    ]


def _recorded() -> CheckedJudge:
    return CheckedJudge(RecordedJudge(), is_capable=True)


def hook_judge(workspace: Workspace, run: Run, caller: Caller = AS_A_HOOK) -> CheckedJudge | None:
    """Load the judge that a hook would wait for. Like a hook, say nothing of a default one that is not there."""
    own = replace(run, notices=[])
    judge = workspace.judge(caller, own)
    run.notices.extend(notice for notice in own.notices if notice.tell_user or notice.code is not Code.NO_JUDGE)
    return judge


def _row(case: Case, outcome: ArmResult | None) -> Row:
    if outcome is None:
        return case.group, {}
    costs = {"seconds": outcome.seconds, "tokens": outcome.tokens}
    return case.group, case_metrics(case.relevant, outcome.notes, outcome.hinted) | costs


def _figures(own: list[Row], other: list[Row], groups: list[str]) -> dict[str, Any]:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    differences: dict[str, list[float]] = defaultdict(list)
    for (group, metrics), (_, theirs) in zip(own, other, strict=True):
        if group in groups:
            for name, value in metrics.items():
                values[name][group].append(value)
            if HEADLINE in metrics and HEADLINE in theirs:
                differences[group].append(metrics[HEADLINE] - theirs[HEADLINE])
    figures: dict[str, Any] = {name: estimate(list(by_group.values())) for name, by_group in values.items()}
    return figures | {"paired": paired(list(differences.values()))} if differences else figures
