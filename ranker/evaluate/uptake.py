"""Which hinted notes the agent went on to read: the hooks' history, joined to the read log."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memory_index.base import Code, Deadline, MemhintError, Run
from memory_index.base.text import path_key, real_path
from ranker.context import agents_of, reads_of
from ranker.records import history
from ranker.records.history import HookRun
from ranker.settings.config import load_settings
from ranker.state import Kind
from ranker.state.past import PastRead

_SECONDS = 2  # for catching up with the transcripts


def notes_read_after(runs: list[HookRun]) -> dict[str, list[str]]:
    """Give them by the run's id. A run that delivered no hint is left out, as is one of which it cannot be known."""
    found: dict[str, list[str]] = {}
    deadline = Deadline.after(_SECONDS)
    for project in dict.fromkeys(run.project for run in runs if _was_delivered(run)):
        with suppress(MemhintError, OSError):  # a config that cannot be read may be one that forbids looking
            if load_settings(Path(project)).config.uses_context:
                found.update(_joined(Path(project), Run(deadline)))
    return {run.id: found[run.id] for run in runs if run.id in found}


def _was_delivered(run: HookRun) -> bool:
    return bool(run.hinted) and not run.shadow


def _joined(project: Path, reading: Run) -> Iterator[tuple[str, list[str]]]:
    runs, log = list(history.runs(reading, project)), reads_of(project, reading)
    if reading.noticed(Code.PAST_PENDING):
        return
    reads: dict[tuple[str | None, str], list[PastRead]] = {agent: [] for agent in agents_of(project, reading)}
    for read in log:
        reads.setdefault((read.session, read.subagent), []).append(read)
    # A fork repeats its parent's hint and reads, and the log may file those under the fork, before any run of its own.
    began = {run.session: run.at for run in runs}
    inherited = [read for read in log if read.was_hinted and read.at < began.get(read.session, math.inf)]
    for run in filter(_was_delivered, runs):
        if (agent := (run.session, run.subagent)) in reads:
            own = (one for one in runs if (one.session, one.subagent) == agent)
            compactions = (one.at for one in own if one.kind == Kind.COMPACTION)
            forgotten_at = min((at for at in compactions if at > run.at), default=math.inf)
            notes = _opened(run, forgotten_at, reads[agent])
            if set(_opened(run, forgotten_at, inherited)) <= set(notes):
                yield run.id, notes


def _opened(run: HookRun, until: float, reads: list[PastRead]) -> list[str]:
    opened = {path_key(read.note) for read in reads if run.at <= read.at < until}
    return [note for note in dict.fromkeys(run.hinted) if opened and path_key(real_path(note)) in opened]
