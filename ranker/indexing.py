"""Completing an index, and getting the judge ready, ahead of any query."""

from dataclasses import dataclass, replace
from typing import Any

from memory_index.base import Code, Deadline, MemhintError, Run, Split
from memory_index.base.text import counted
from memory_index.overrides import VERSION, unmatched
from memory_index.sources import Sources, idle_patterns
from ranker.context import catch_up
from ranker.hub.spec import Agent, Server
from ranker.judges.policy import PATIENT, Caller
from ranker.judges.servers.judge import ServerJudge
from ranker.records.tuning import stored_tuning
from ranker.settings.config import Config, Settings
from ranker.workspace import Workspace

_BLOCK_FIELDS = ("heading", "part", "start_line", "end_line", "description", "described_by")


@dataclass(frozen=True)
class IndexReport:
    """These names are the fields of `index --json`, which is also the form of `descriptions.json`."""

    version: int
    notes: int
    changed: int
    removed: int
    embedded: int
    blocks: list[dict[str, Any]]
    warnings: list[str]

    def summary(self) -> str:
        return (
            f"{counted(self.notes, 'note')} in {counted(len(self.blocks), 'block')}. This run: "
            f"{counted(self.changed, 'file')} indexed, {self.removed} removed, "
            f"{counted(self.embedded, 'passage')} embedded."
        )


def build_index(workspace: Workspace, sources: Sources, run: Run, seconds: float | None = None) -> IndexReport:
    """Index every note. With `seconds`, embed only for that long, and describe nothing."""
    with workspace.snapshot(sources, run) as snapshot:
        if seconds is None:
            workspace.complete(snapshot, run)
        elif embedder := workspace.embedder(PATIENT, run):
            snapshot.embed(embedder, replace(run, deadline=Deadline.after(seconds)))
            if missing := snapshot.vectors(embedder).missing:
                run.notify(f"Not embedded yet: {counted(missing, 'passage')}.", Code.VECTORS_PENDING)
        files = snapshot.corpus.files
        blocks = {split: [(files[number].path, block) for number, block in snapshot.blocks(split)] for split in Split}
    unused = unmatched(snapshot.overrides, [one for own in blocks.values() for one in own], sources.folders)
    for warning in (*unused, *idle_patterns(sources)):
        run.notify(warning)
    shown = blocks[workspace.config.split]
    listed = [{"path": path} | {name: getattr(block, name) for name in _BLOCK_FIELDS} for path, block in shown]
    notes, changes, embedded = len(files), snapshot.changes, snapshot.passages_embedded
    return IndexReport(VERSION, notes, len(changes.indexed), changes.removed, embedded, listed, run.warnings)


def require_saved(run: Run) -> None:
    """Raise if work that is done only to be kept was not."""
    if unsaved := next((notice for notice in run.notices if notice.code is Code.NOT_SAVED), None):
        raise MemhintError(f"Not everything was saved. {unsaved.message}")


def finish(settings: Settings, sources: Sources, readies_judge: bool, run: Run) -> None:
    """Do what the next hook would have to do first. Nothing is downloaded, and no note is sent anywhere."""
    with Workspace(settings.config) as workspace:
        catch_up(settings.project, settings.config, run)
        with workspace.snapshot(sources, run) as snapshot:
            if readies_judge and snapshot.corpus.files:
                _ready_judge(settings.config, stored_tuning(sources, run).switched_off, run)
            if embedder := workspace.embedder(Caller(), run):
                snapshot.embed(embedder, run)


def _ready_judge(config: Config, off: set[str], run: Run) -> None:
    """Leave alone any server but the user's own, and one that is writing the agent's summary."""
    spec = config.judge_spec
    if config.judge_is_shared or isinstance(spec, Agent) or (isinstance(spec, Server) and not spec.is_local):
        return
    # A local model is closed again, as its memory is the hook's to take. Its file stays in the system's cache.
    with Workspace(config) as workspace:
        if (ready := workspace.judge(Caller(is_waiting=True), run, off)) and isinstance(ready.judge, ServerJudge):
            ready.judge.wake(run.deadline)
