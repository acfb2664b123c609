"""Retrieval for every case of a suite, done once and shared by the arms and the fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.errors import MemhintError
from memory_index.index import OpenIndex
from ranker.backends.embedder import LocalEmbedder
from ranker.evaluate.suite import Case, Collection
from ranker.scoring.retrieve import Pool, retrieve
from ranker.state.clean import clean
from ranker.state.query import Query
from ranker.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    """One case, with what retrieval found for it."""

    bank: Collection
    case: Case
    query: Query
    pool: Pool
    note_ids: list[int]  # what the pool's note numbers stand for
    grades: Floats  # of the pool's notes
    seconds: float
    tokens: int

    def require_notes_of(self, index: OpenIndex) -> None:
        if index.corpus.ids != self.note_ids:
            raise MemhintError(f"The notes in {self.bank.memory} changed during the run. Run it again to resume.")


def use_bank(workspace: Workspace, bank: Collection, job: Callable[[OpenIndex], T], warnings: list[str]) -> T:
    # The user's globs and edited descriptions belong to their own memory, not to a suite's.
    index = workspace.index(bank.sources, warnings, personal=bank.is_own)
    return index.use(job, warnings, progress=workspace.progress)


def run_trial(index: OpenIndex, bank: Collection, case: Case, embedder: LocalEmbedder | None) -> Trial:
    began, before = time.perf_counter(), embedder.encoder.encoded_tokens if embedder else 0
    query = Query(clean(case.query, case.kind))
    pool = retrieve(index, query, embedder, NO_DEADLINE)
    grades = np.array([case.relevant.get(bank.key(index.corpus.files[note]), 0.0) for note in pool.notes])
    tokens = embedder.encoder.encoded_tokens - before if embedder else 0
    return Trial(bank, case, query, pool, index.corpus.ids, grades, time.perf_counter() - began, tokens)


def prepare(workspace: Workspace, banks: list[Collection], warnings: list[str]) -> list[Trial]:
    trials: list[Trial] = []
    total = sum(len(bank.cases) for bank in banks)
    embedder = workspace.embedder(NO_DEADLINE, warnings) if total else None

    def retrieve_all(bank: Collection, index: OpenIndex) -> list[Trial]:
        if not index.corpus.files:
            raise MemhintError(f"There are no notes in {bank.memory}.")
        workspace.complete(index, embedder)
        names = [bank.key(file) for file in index.corpus.files]
        if unknown := sorted({name for case in bank.cases for name in case.relevant} - set(names)):
            warnings.append(f"{bank.name}: these labelled notes are not in the index, and count as missed: {unknown}")
        found = []
        for case in bank.cases:
            found.append(run_trial(index, bank, case, embedder))
            workspace.progress("Retrieving", len(trials) + len(found), total)
        return found

    for bank in banks:
        trials += use_bank(workspace, bank, partial(retrieve_all, bank), warnings)
    return trials
