"""Real checkpoints as cases: does the top of the ranking predict what the agent then read?"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from memory_index.base import MemhintError, Run
from memory_index.base.arrays import Floats
from memory_index.base.text import expand_home, normalise, path_key, real_path
from memory_index.redaction import redact
from memory_index.sources import NoteFile, Sources, base_of, read_note, scan
from ranker import storage
from ranker.context import commits_of
from ranker.evaluate import arms
from ranker.evaluate.arms import ArmResult, Pinned
from ranker.evaluate.checkpoints import Checkpoint, find_checkpoints
from ranker.evaluate.plain import TUNED, verdict
from ranker.evaluate.run import Comparison, compare, hook_judge
from ranker.evaluate.suite import CASES, CHANGES, READS, Case, Collection
from ranker.hosts.discovery import find_transcripts
from ranker.records import history
from ranker.records.tuning import stored_tuning
from ranker.settings.config import Settings
from ranker.state import Kind, State
from ranker.state.past import Past, PastRead
from ranker.tuning import UNTUNED
from ranker.workspace import Workspace

FEEDBACK = "feedback"
_READ = 2.0
_LISTED_NOTES = 10


@dataclass(frozen=True)
class LabelledHistory:
    """A user's checkpoints and feedback, labelled with the notes that exist now."""

    collection: Collection  # its first cases are the checkpoints
    checkpoints: list[Checkpoint]
    files: dict[str, NoteFile]  # by path


def read_history(places: list[Path], settings: Settings, sources: Sources, run: Run) -> LabelledHistory:
    """Make cases of the given transcripts, or else of the project's own, and of the user's feedback."""
    named, project = [expand_home(place).absolute() for place in places], settings.project
    if not (paths := find_transcripts(named, project)):
        where = ", ".join(map(str, named)) or f"the sessions that your agents keep for {project}"
        run.notify(f"There is no transcript in {where}.")
    checkpoints = find_checkpoints(paths, named, settings.config, run)
    files = {path_key(file.real): file for file in scan(sources, Run())}

    def existing(paths: Iterable[str]) -> list[str]:
        return [files[real].path for path in paths if (real := path_key(real_path(path))) in files]

    cases = []
    for number, one in enumerate(checkpoints, 1):
        relevant = dict.fromkeys(existing(one.read), _READ)
        date = datetime.fromtimestamp(one.at, UTC)
        case = Case(f"checkpoint-{number}", one.state, relevant, one.group, "text", date, existing(one.hinted))
        cases.append(replace(case, session=one.session))
    for said in history.feedback(run):
        if set(said.folders) & set(map(str, sources.folders)):
            relevant = {path: grade for name, grade in said.relevant.items() for path in existing([name])}
            state = State.from_text(said.state, Kind(said.kind))
            cases.append(Case(said.id, state, relevant, FEEDBACK, "text", datetime.fromtimestamp(said.at, UTC)))
    if (outside := {path for one in checkpoints for path in one.read}) and not existing(outside):
        folder = Counter(Path(path).parent for path in outside).most_common(1)[0][0]
        run.notify(f"None of the Markdown files that the agent read is a note now. Most were in {folder}.")
    reads = (
        PastRead(at, one.session, note, note in one.hinted) for one in checkpoints for note, at in one.read.items()
    )
    past = Past(tuple(reads), commits_of(project, run) if settings.config.uses_context else ())
    collection = Collection("history", sources, cases, is_own=True, past=past)
    return LabelledHistory(collection, checkpoints, {file.path: file for file in files.values()})


def rank_history(workspace: Workspace, past: LabelledHistory, run: Run) -> tuple[dict[str, Any], Comparison]:
    """Rank every checkpoint as the hooks would, beside simple baselines. Return what `replay --json` prints."""
    config, cases = workspace.config, past.collection.cases
    compared: dict[str, arms.Arm] = {
        "most-read": arms.baseline(partial(_earlier_reads, latest=False)),
        "last-read": arms.baseline(partial(_earlier_reads, latest=True)),
        "recent": arms.baselines(config)["recent"],
        arms.NO_JUDGE: arms.Product(run),
    }
    if judge := hook_judge(workspace, run) if cases else None:
        compared[f"{config.strategy}:{judge.judge.name}"] = arms.Product(run, judge, config.strategy)
    if (tuning := stored_tuning(past.collection.sources, run)) is not UNTUNED:
        compared[TUNED] = arms.Product(run, judge, config.strategy, tuning)
    comparison = compare(workspace, [past.collection] if cases else [], compared, run)

    figures = comparison.figures("most-read")
    ranked = [comparison.best(at) for at in range(len(past.checkpoints))]
    report = {
        "verdict": verdict(comparison),
        "checkpoints": [_described(*row, past) for row in zip(past.checkpoints, cases, ranked, strict=False)],
        "against": "most-read",
        # Never overall: a hint causes reads, so the groups do not measure the same thing.
        "arms": {name: {key: value for key, value in arm.items() if key != "overall"} for name, arm in figures.items()},
        **_misses(cases, ranked),
        "warnings": run.warnings,
    }
    return report, comparison


def _earlier_reads(pinned: Pinned, case: Case, latest: bool) -> Floats:
    scores: dict[str, float] = defaultdict(float)
    for read in pinned.collection.past.reads:  # by their own times, since subagents' checkpoints overlap
        if read.at < case.at:
            note = path_key(read.note)
            scores[note] = max(scores[note], read.at) if latest else scores[note] + 1
    return np.array([scores[path_key(file.real)] for file in pinned.notes.corpus.files])


def _described(checkpoint: Checkpoint, case: Case, outcome: ArmResult, past: LabelledHistory) -> dict[str, Any]:
    involved = dict.fromkeys([*case.relevant, *(result.path for result in outcome.results)])
    return {
        "transcript": checkpoint.transcript,
        "time": datetime.fromtimestamp(checkpoint.at, UTC).isoformat(timespec="seconds"),
        "kind": checkpoint.state.kind,
        "subagent": checkpoint.subagent is not None,
        "group": checkpoint.group,
        "results": [asdict(result) for result in outcome.results],
        "read": list(case.relevant),
        "delivered": case.hinted,
        "written_later": [path for path in involved if path in past.files and past.files[path].modified > case.at],
    }


def _misses(cases: list[Case], ranked: list[ArmResult]) -> dict[str, list[dict[str, Any]]]:
    read, missed, hinted, ignored = (Counter[str]() for _ in range(4))
    for case, outcome in zip(cases, ranked, strict=False):
        offered = case.hinted or outcome.hinted
        read.update(list(case.relevant))
        hinted.update(case.hinted)  # the agent cannot ignore a hint that it never got
        missed.update(path for path in case.relevant if path not in offered)
        ignored.update(path for path in case.hinted if path not in case.relevant)

    def often(some: Counter[str], every: Counter[str]) -> list[dict[str, Any]]:
        listed = some.most_common(_LISTED_NOTES)
        return [{"path": path, "times": times, "of": every[path]} for path, times in listed if times > 1]

    return {"read_but_missed": often(missed, read), "hinted_but_ignored": often(ignored, hinted)}


def require_room(folder: Path, memory: tuple[Path, ...]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MemhintError(f"{folder} is not an empty folder, so nothing was exported.")
    if any(folder.resolve().is_relative_to(place.resolve()) for place in memory):
        raise MemhintError(f"{folder} is inside a memory folder, and memhint never writes there.")


def write_suite(past: LabelledHistory, folder: Path) -> None:
    """Write the cases with a copy of the notes as they are now, so that the suite stays as it was. Redact both."""
    places = past.collection.sources.folders
    names = {}
    storage.private_folder(folder / "memory")
    for path, file in past.files.items():
        place = next(at for at, place in enumerate(places, 1) if Path(path).is_relative_to(base_of(place)))
        names[path] = file.name if len(places) == 1 else f"{place}/{file.name}"
        copy = folder / "memory" / names[path]
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(redact(read_note(file)).encode())
        os.utime(copy, (file.modified, file.modified))
    by_real = {path_key(file.real): names[path] for path, file in past.files.items()}

    def notes(paths: Iterable[str]) -> list[str]:
        return [by_real[real] for path in paths if (real := path_key(real_path(path))) in by_real]

    cases = (
        {
            "id": case.id,
            "kind": case.state.kind,
            "query": normalise(redact(case.state.source)) or " ",
            "labels": case.labels,
            "form": case.form,
            "relevant": {names[path]: grade for path, grade in case.relevant.items()},
            "hinted": [names[path] for path in case.hinted],
            "date": str(case.date),
            "session": case.session,
            "read_before": notes(case.state.notes_read),
            "files": case.state.files,
            "delegated": case.state.is_delegated,
        }
        for case in past.collection.cases
    )
    known = past.collection.past
    reads = (
        {"time": _time(read.at), "session": read.session, "note": note, "hinted": read.was_hinted}
        for read in known.reads
        for note in notes([read.note])
    )
    changes = (
        {"time": _time(change.at), "notes": changed, "files": change.files}
        for change in known.changes
        if (changed := notes(change.notes))
    )
    for name, lines in ((CASES, cases), (READS, reads), (CHANGES, changes)):
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        storage.write_atomically(folder / name, text.encode(errors="replace"))


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()
