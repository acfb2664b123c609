"""Outcomes to the figures that `memhint eval --json` prints."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ranker.evaluate.arms import ArmResult
from ranker.evaluate.metrics import case_metrics, estimate, paired
from ranker.evaluate.suite import Case

HEADLINE = "ndcg@5"

Row = tuple[str, dict[str, float]]  # a case's group and its metrics; none if the arm fell back


def summarise(cases: Sequence[Case], outcomes: dict[str, list[ArmResult | None]], against: str) -> dict[str, Any]:
    rows = {arm: list(map(_row, cases, results)) for arm, results in outcomes.items()}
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
