"""Real checkpoints as cases: does the top of the ranking predict what the agent then read?"""

import os
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.base.paths import path_key
from memory_index.base.text import normalise
from memory_index.index import OpenIndex
from memory_index.sources import NoteFile, Sources, scan
from ranker.evaluate import arms
from ranker.evaluate.checkpoints import Checkpoint
from ranker.evaluate.prepare import Trial
from ranker.evaluate.report import summarise
from ranker.evaluate.run import Results, hook_arm, run_arms
from ranker.evaluate.suite import Case, Collection
from ranker.records import history
from ranker.records.tuning import UNTUNED, stored_tuning
from ranker.workspace import Workspace

FEEDBACK = "feedback"
_READ = 2.0
_LISTED_NOTES = 10


@dataclass(frozen=True)
class LabelledHistory:
    """A user's checkpoints and feedback, labelled with the notes that exist now."""

    bank: Collection  # its first cases are the checkpoints
    checkpoints: list[Checkpoint]
    files: dict[str, NoteFile]  # by path


def label(checkpoints: list[Checkpoint], sources: Sources, warnings: list[str]) -> LabelledHistory:
    files = {_identity(file.path): file for file in scan(sources).files}

    def existing(paths: list[str] | dict[str, Any]) -> list[str]:
        return [files[real].path for real in map(_identity, paths) if real in files]

    def case(name: str, kind: str, state: str, at: float, group: str, **labels: Any) -> Case:
        given: dict[str, Any] = {
            "id": name,
            "kind": kind,
            "query": normalise(state) or " ",
            "labels": group,
            "form": "text",
        }
        return Case.model_construct(**given | labels, date=datetime.fromtimestamp(at, UTC))

    cases = []
    for number, one in enumerate(checkpoints, 1):
        labels = {"relevant": dict.fromkeys(existing(one.read), _READ), "hinted": existing(one.hinted)}
        cases.append(case(f"checkpoint-{number}", one.kind, one.state, one.at, one.group, **labels))
    for said in history.feedback(warnings):
        if set(said.folders) & set(map(str, sources.folders)):
            relevant = {path: grade for name, grade in said.relevant.items() for path in existing([name])}
            cases.append(case(said.id, said.kind, said.state, said.at, FEEDBACK, relevant=relevant))
    if (outside := {path for one in checkpoints for path in one.read}) and not existing(list(outside)):
        folder = Counter(Path(path).parent for path in outside).most_common(1)[0][0]
        warnings.append(f"None of the Markdown files that the agent read is a note now. Most were in {folder}.")
    return LabelledHistory(
        Collection("history", sources, cases, is_own=True), checkpoints, {file.path: file for file in files.values()}
    )


def _identity(path: str) -> str:
    return path_key(os.path.realpath(path))


def replay(workspace: Workspace, past: LabelledHistory, warnings: list[str]) -> tuple[dict[str, Any], Results]:
    config, cases = workspace.config, past.bank.cases
    compared = {
        "most-read": arms.baseline(config, lambda index, trial: _earlier_reads(cases, index, trial, latest=False)),
        "last-read": arms.baseline(config, lambda index, trial: _earlier_reads(cases, index, trial, latest=True)),
        "recent": arms.baselines(config)["recent"],
        arms.NO_JUDGE: hook_arm(workspace, None, UNTUNED, warnings),
    }
    seat = workspace.hook_judge(warnings) if cases else None
    if seat:
        compared[f"{config.strategy}:{seat.judge.name}"] = hook_arm(workspace, seat, UNTUNED, warnings)
    if (tuning := stored_tuning(past.bank.sources, warnings)) is not UNTUNED:
        compared["tuned"] = hook_arm(workspace, seat, tuning, warnings)
    results = run_arms(workspace, [past.bank] if cases else [], compared, warnings)

    figures = summarise(cases, results.outcomes, "most-read")
    ranked = [results.best(at) for at in range(len(past.checkpoints))]
    report = {
        "checkpoints": [_described(*row, past) for row in zip(past.checkpoints, cases, ranked, strict=False)],
        "against": "most-read",
        # Never overall: a hint causes reads, so the groups do not measure the same thing.
        "arms": {name: {key: value for key, value in arm.items() if key != "overall"} for name, arm in figures.items()},
        **_misses(cases, ranked),
        "warnings": list(dict.fromkeys(warnings)),
    }
    return report, results


def _earlier_reads(cases: list[Case], index: OpenIndex, trial: Trial, latest: bool) -> Floats:
    scores: Counter[str] = Counter()
    for order, case in enumerate(cases, 1):
        if case.labels != FEEDBACK and case.at < trial.case.at:
            for path in case.relevant:
                scores[path] = order if latest else scores[path] + 1
    return np.array([scores[file.path] for file in index.corpus.files], float)


def _described(checkpoint: Checkpoint, case: Case, outcome: arms.Outcome, past: LabelledHistory) -> dict[str, Any]:
    involved = dict.fromkeys([*case.relevant, *(result.path for result in outcome.results)])
    return {
        "transcript": checkpoint.transcript,
        "time": datetime.fromtimestamp(checkpoint.at, UTC).isoformat(timespec="seconds"),
        "kind": checkpoint.kind,
        "group": checkpoint.group,
        "results": [asdict(result) for result in outcome.results],
        "read": list(case.relevant),
        "delivered": case.hinted,
        "written_later": [path for path in involved if path in past.files and past.files[path].modified > case.at],
    }


def _misses(cases: list[Case], ranked: list[arms.Outcome]) -> dict[str, list[dict[str, Any]]]:
    read, missed, hinted, ignored = (Counter[str]() for _ in range(4))
    for case, outcome in zip(cases, ranked, strict=False):
        offered = case.hinted or outcome.hinted
        read.update(list(case.relevant))
        hinted.update(offered)
        missed.update(path for path in case.relevant if path not in offered)
        ignored.update(path for path in offered if path not in case.relevant)

    def often(some: Counter[str], every: Counter[str]) -> list[dict[str, Any]]:
        listed = some.most_common(_LISTED_NOTES)
        return [{"path": path, "times": times, "of": every[path]} for path, times in listed if times > 1]

    return {"read_but_missed": often(missed, read), "hinted_but_ignored": often(ignored, hinted)}
