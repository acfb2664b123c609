"""The measures for cases and moments of real sessions. A session's are not independent, so sessions are resampled."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranker.evaluate.arms import ArmResult
from ranker.evaluate.metrics import bootstrap, ndcg
from ranker.evaluate.run import HEADLINE, Comparison
from ranker.evaluate.suite import STARTS, Case

MEASURES = (HEADLINE, "new", "right", "junk")
MOMENT_MEASURES = (HEADLINE, "precision", "caught", "quiet")
_BY_PROJECT = (HEADLINE, "new")  # of cases, the mean of the projects' means; the others are shares of all alike
_NEEDED = 2  # the grade of a note that holds what the step needs
_JUNK_VERDICT = 2


@dataclass(frozen=True)
class Scored:
    project: str
    case: Case
    outcome: ArmResult


def session_measures(comparison: Comparison) -> dict[str, Any]:
    """Give each arm's figures for all cases and for each kind and form, with all labels and with unedited ones."""
    return {
        arm: {part: {"all": figures(own), "unedited": figures(own, False)} for part, own in parts.items()}
        for arm, parts in _in_parts(comparison).items()
    }


def moment_measures(comparison: Comparison) -> dict[str, Any]:
    """Give each arm's figures for the starts, and for each kind of moment."""
    return {
        arm: {part: moment_figures(own) for part, own in parts.items()} for arm, parts in _in_parts(comparison).items()
    }


def figures(scored: list[Scored], counts_edited: bool = True) -> dict[str, Any]:
    values = [
        (one, name, value)
        for one in scored
        for name, value in _of_case(one.case, one.outcome, frozenset() if counts_edited else one.case.edited)
    ]
    return _estimates(values, _BY_PROJECT) | {"unjudged": sum(value is None for _, _, value in values)}


def moment_figures(scored: list[Scored]) -> dict[str, Any]:
    """Give the measures, and the mean score and the precision of each third of the pointers, lowest scores first."""
    values = [(one, name, value) for one in scored for name, value in _of_moment(one.case, one.outcome)]
    pointers = sorted(
        (one.outcome.scores[note], _helped(one.case, note))
        for one in scored
        for note in one.outcome.hinted
        if note in one.outcome.scores.keys() - one.case.known
    )
    means = (third.mean(axis=0).tolist() for third in np.array_split(np.array(pointers), 3) if len(third))
    return _estimates(values) | {"thirds": [{"score": score, "precision": precision} for score, precision in means]}


def _in_parts(comparison: Comparison) -> dict[str, dict[str, list[Scored]]]:
    cases = [(at, collection.project, case) for at, (collection, case) in enumerate(comparison.cases) if _parts(case)]
    parts = sorted({part for _, _, case in cases for part in _parts(case)}, key=lambda part: (part != "starts", part))
    found = {}
    for arm, outcomes in comparison.outcomes.items() if cases else ():
        scored = [Scored(project, case, outcome) for at, project, case in cases if (outcome := outcomes[at])]
        found[arm] = {part: [one for one in scored if part in _parts(one.case)] for part in parts}
    return found


def _estimates(values: Sequence[tuple[Scored, str, float | None]], by_project: Container[str] = ()) -> dict[str, Any]:
    grouped: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for one, name, value in values:
        if value is not None:
            grouped[name][one.project][one.case.session or one.case.id].append(value)
    sessions = {name: [list(own.values()) for own in projects.values()] for name, projects in grouped.items()}
    return {name: bootstrap(own, is_pooled=name not in by_project) for name, own in sessions.items()}


def _parts(case: Case) -> list[str]:
    if case.moment:
        return [case.moment, "starts"] if case.moment in STARTS else [case.moment]
    if not case.session:
        return []
    return ["all cases", f"kind {case.state.kind}", *([f"form {case.form}"] if case.form else [])]


def _of_moment(case: Case, outcome: ArmResult) -> Iterator[tuple[str, float]]:
    """Measure a moment without the notes that the agent knows of."""
    grades = {note: grade for note, grade in case.relevant.items() if note not in case.known}
    hinted = [note for note in outcome.hinted if note not in case.known]
    if grades:
        gains = (grades.get(note, 0) for note in outcome.notes if note not in case.known)
        yield HEADLINE, ndcg(gains, grades.values())
    yield from (("precision", float(_helped(case, note))) for note in hinted)
    if needed := {note for note, grade in grades.items() if grade >= _NEEDED}:
        yield "caught", float(bool(needed.intersection(hinted)))
    if not case.relevant:
        yield "quiet", float(not hinted)


def _helped(case: Case, note: str) -> bool:
    return note in case.relevant or note in case.opened


def _of_case(case: Case, outcome: ArmResult, left_out: frozenset[str]) -> Iterator[tuple[str, float | None]]:
    for name, without in ((HEADLINE, left_out), ("new", left_out | case.known)):
        if grades := {note: grade for note, grade in case.relevant.items() if note not in without}:
            yield name, ndcg((grades.get(note, 0) for note in outcome.notes if note not in without), grades.values())
    hinted = [note for note in outcome.hinted if note not in left_out]
    if case.relevant.keys() - left_out:
        yield "right", float(any(note in case.relevant for note in hinted))
    for note in hinted:
        verdict = case.verdicts.get(note)
        yield "junk", 0 if note in case.relevant else None if verdict is None else float(verdict <= _JUNK_VERDICT)
