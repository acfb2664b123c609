"""The same cases against smaller and larger memories."""

import random
from functools import cache

from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.errors import MemhintError
from memory_index.base.paths import path_key
from memory_index.sources import NoteFile
from ranker.backends.embedder import LocalEmbedder
from ranker.evaluate.suite import Case
from ranker.workspace import Workspace

FEW_NOTES = 5


def few_notes(files: list[NoteFile], case: Case) -> list[NoteFile]:
    """Up to two of the case's relevant notes, and random others."""
    chance = random.Random(case.id)
    ordered = sorted(files, key=lambda file: (-case.relevant.get(path_key(file.name), 0), chance.random()))
    relevant = ordered[: min(2, len(case.relevant))]
    return relevant + ordered[len(case.relevant) :][: FEW_NOTES - len(relevant)]


def remembering_embedder(workspace: Workspace) -> LocalEmbedder | None:
    """Embeds each state once, however many memories it is put to."""
    warnings: list[str] = []
    embedder = workspace.embedder(NO_DEADLINE, warnings)
    if warnings:
        raise MemhintError(warnings[0])
    if embedder:
        vars(embedder)["embed_query"] = cache(embedder.embed_query)
    return embedder
