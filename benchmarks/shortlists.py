"""Retrieval's best six passages for each case, and what a judge's scores for them gain."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from memory_index.arrays import Floats, standardise
from memory_index.index import OpenIndex
from ranker import fusion
from ranker.candidates import candidates_of
from ranker.catalogue import catalogue
from ranker.config import Config
from ranker.evaluate.arms import weights_for
from ranker.evaluate.metrics import ndcg
from ranker.evaluate.prepare import Trial, prepare, use_bank
from ranker.evaluate.suite import Bank
from ranker.workspace import Workspace

PASSAGES = 6
STATE_TOKENS = 160
NOTE_TOKENS = 96
WEIGHTS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
JUDGE_ALONE = 1000


@dataclass(frozen=True)
class Sample:
    trial: Trial
    relevance: Floats  # of the whole pool
    shortlist: list[int]  # places in the pool
    passages: list[str]
    descriptions: list[str]

    @property
    def state(self) -> str:
        return self.trial.query.state

    @property
    def project(self) -> str:
        return self.trial.bank.project

    @property
    def grades(self) -> Floats:
        return self.trial.grades[self.shortlist]

    def ndcg(self, scores: Floats, weight: float) -> float:
        fused = self.relevance.copy()
        judged = self.shortlist[: len(scores)]
        fused[judged] += weight * standardise(scores) + (3 * JUDGE_ALONE if weight == JUDGE_ALONE else 0)
        return ndcg(self.trial.grades[np.argsort(-fused, kind="stable")], self.trial.case.relevant.values())

    def gain(self, scores: Floats, weight: float) -> float:
        return self.ndcg(scores, weight) - self.ndcg(scores, 0)


def shortlists(banks: list[Bank], held_out: Path | None = None) -> list[Sample]:
    """For the cases that have a relevant note."""

    weights = weights_for(catalogue().default_embedder, held_out)

    def sample(trial: Trial, index: OpenIndex) -> Sample:
        relevance = fusion.relevance(trial.pool, weights(trial).signals)
        shortlist = np.argsort(-relevance, kind="stable")[:PASSAGES].tolist()
        best = [candidates_of(index, trial.pool, int(trial.pool.notes[at]))[0] for at in shortlist]
        passages = [candidate.excerpt(trial.query, NOTE_TOKENS) for candidate in best]
        return Sample(trial, relevance, shortlist, passages, [candidate.description() for candidate in best])

    banks = [Bank(bank.name, bank.sources, [case for case in bank.cases if case.relevant]) for bank in banks]
    with Workspace(Config()) as workspace:
        return [use_bank(workspace, trial.bank, partial(sample, trial), []) for trial in prepare(workspace, banks, [])]


def ridge(states: list[Floats], samples: list[Sample], penalty: float) -> Floats:
    """Linear weights from hidden states to grades, both centred within each case."""
    rows = np.concatenate([state - state.mean(axis=0) for state in states])
    wanted = np.concatenate([sample.grades - sample.grades.mean() for sample in samples])
    products = (rows @ rows.T).astype(float)
    solved = np.linalg.solve(products + penalty * products.diagonal().mean() * np.eye(len(rows)), wanted)
    return np.asarray(rows.T @ solved)


def held_out_scores(states: list[Floats], samples: list[Sample], penalty: float) -> list[Floats]:
    """Each case's scores from a head that was fitted on the other projects."""
    heads = {}
    for project in {sample.project for sample in samples}:
        rest = [at for at, sample in enumerate(samples) if sample.project != project]
        heads[project] = ridge([states[at] for at in rest], [samples[at] for at in rest], penalty)
    return [state @ heads[sample.project] for state, sample in zip(states, samples, strict=True)]


def held_out_gains(samples: list[Sample], table: Floats) -> Floats:
    """From a column of gains for each weight: each case's gain at the weight that did best on the other projects."""
    projects = np.array([sample.project for sample in samples])
    best = [table[projects != project].mean(axis=0).argmax() for project in projects]
    return table[np.arange(len(table)), best]
