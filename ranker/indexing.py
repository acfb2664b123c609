"""Completing an index ahead of any query."""

from dataclasses import dataclass, replace
from typing import Any

from memory_index.base import Code, Deadline, Run, Split
from memory_index.overrides import VERSION, unmatched
from memory_index.sources import Sources
from ranker.judges.policy import PATIENT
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
            f"{self.notes} notes in {len(self.blocks)} blocks. This run: "
            f"{self.changed} files indexed, {self.removed} removed, {self.embedded} passages embedded."
        )


def build_index(workspace: Workspace, sources: Sources, run: Run, seconds: float | None = None) -> IndexReport:
    """Index every note. With `seconds`, embed only for that long, and describe nothing."""
    with workspace.snapshot(sources, run) as snapshot:
        if seconds is None:
            workspace.complete(snapshot, run)
        elif embedder := workspace.embedder(PATIENT, run):
            snapshot.embed(embedder, replace(run, deadline=Deadline.after(seconds)))
            if missing := snapshot.vectors(embedder).missing:
                run.notify(f"{missing} passages are not embedded yet.", Code.VECTORS_PENDING)
        files = snapshot.corpus.files
        blocks = {split: [(files[number].path, block) for number, block in snapshot.blocks(split)] for split in Split}
    for warning in unmatched(snapshot.overrides, [one for own in blocks.values() for one in own], sources.folders):
        run.notify(warning)
    shown = blocks[workspace.config.split]
    listed = [{"path": path} | {name: getattr(block, name) for name in _BLOCK_FIELDS} for path, block in shown]
    notes, changes, embedded = len(files), snapshot.changes, snapshot.passages_embedded
    return IndexReport(VERSION, notes, len(changes.indexed), changes.removed, embedded, listed, run.warnings)
