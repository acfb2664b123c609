"""The four measures for cases from real sessions. A session's cases are not independent, so sessions are resampled."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranker.evaluate.arms import ArmResult
from ranker.evaluate.metrics import RESAMPLES, Estimate, ndcg
from ranker.evaluate.run import HEADLINE, Comparison
from ranker.evaluate.suite import Case

MEASURES = (HEADLINE, "new", "right", "junk")
_BY_PROJECT = (HEADLINE, "new")  # the mean of the projects' means; the others are shares of all cases or pointers
_JUNK_VERDICT = 2


@dataclass(frozen=True)
class Scored:
    project: str
    case: Case
    outcome: ArmResult


def session_measures(comparison: Comparison) -> dict[str, Any]:
    """Give each arm's figures for all cases and for each kind and form, with all labels and with unedited ones."""
    cases = [(at, collection.project, case) for at, (collection, case) in enumerate(comparison.cases) if case.session]
    parts = sorted({part for _, _, case in cases for part in _parts(case)})
    found: dict[str, Any] = {}
    for arm, outcomes in comparison.outcomes.items() if cases else ():
        scored = [Scored(project, case, outcome) for at, project, case in cases if (outcome := outcomes[at])]
        chosen = {part: [one for one in scored if part in _parts(one.case)] for part in parts}
        found[arm] = {part: {"all": figures(own), "unedited": figures(own, False)} for part, own in chosen.items()}
    return found


def figures(scored: list[Scored], counts_edited: bool = True) -> dict[str, Any]:
    values: dict[str, dict[str, dict[str | None, list[float]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    unjudged = 0
    for one in scored:
        for name, value in _measured(one.case, one.outcome, frozenset() if counts_edited else one.case.edited):
            if value is None:
                unjudged += 1
            else:
                values[name][one.project][one.case.session].append(value)
    sessions = {name: [list(own.values()) for own in projects.values()] for name, projects in values.items()}
    return {name: estimate_by_session(own, name in _BY_PROJECT) for name, own in sessions.items()} | {
        "unjudged": unjudged
    }


def _parts(case: Case) -> list[str]:
    return ["all cases", f"kind {case.state.kind}", *([f"form {case.form}"] if case.form else [])]


def _measured(case: Case, outcome: ArmResult, left_out: frozenset[str]) -> Iterator[tuple[str, float | None]]:
    for name, without in ((HEADLINE, left_out), ("new", left_out | case.known)):
        if grades := {note: grade for note, grade in case.relevant.items() if note not in without}:
            yield name, ndcg((grades.get(note, 0) for note in outcome.notes if note not in without), grades.values())
    hinted = [note for note in outcome.hinted if note not in left_out]
    if case.relevant.keys() - left_out:
        yield "right", float(any(note in case.relevant for note in hinted))
    for note in hinted:
        verdict = case.verdicts.get(note)
        yield "junk", 0 if note in case.relevant else None if verdict is None else float(verdict <= _JUNK_VERDICT)


def estimate_by_session(projects: list[list[list[float]]], by_project: bool) -> Estimate:
    """Sum up each project's sessions' values. Row 0 of each array is the sample itself."""
    chance, totals = np.random.default_rng(0), []
    for sessions in projects:
        drawn = chance.multinomial(len(sessions), np.full(len(sessions), 1 / len(sessions)), RESAMPLES)
        totals.append(np.vstack([np.ones(len(sessions)), drawn]) @ [(sum(own), len(own)) for own in sessions])
    sums, counts = np.transpose(totals, (2, 0, 1))  # each (projects, 1 + resamples)
    means = (sums / counts).mean(axis=0) if by_project else sums.sum(axis=0) / counts.sum(axis=0)
    low, high = np.percentile(means[1:], [2.5, 97.5])
    return Estimate(mean=float(means[0]), low=float(low), high=float(high), cases=int(counts[:, 0].sum()))
