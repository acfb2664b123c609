"""The part of fit_weights.py that fits the context signals, on cases from real sessions."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats, Ints
from ranker.evaluate.arms import DEPTH, ArmResult, pin
from ranker.evaluate.sessions import MEASURES, Scored, figures
from ranker.evaluate.suite import Case, Collection
from ranker.scoring import fusion
from ranker.scoring.candidates import best_blocks, leading_notes
from ranker.scoring.context import CONTEXT_SIGNALS, Basis, Situation, Votes
from ranker.scoring.pointers import hint_for
from ranker.scoring.prior import UNTUNED
from ranker.scoring.retrieve import POOL_NOTES, retrieve
from ranker.scoring.signals import Pool
from ranker.scoring.topic import Topic
from ranker.settings.config import Config
from ranker.state.query import Query
from ranker.workspace import Workspace

NEW_USERS = 0.3  # the share of the fit in which the cases have no past reads
PENALTY = 0.003
STEPS = 20
MOST_JUNK = 0.275
BARS = [step / 200 for step in range(20, 41)]


@dataclass(frozen=True)
class SessionCase:
    collection: Collection
    case: Case
    situation: Situation
    pool: Pool
    votes: dict[str, Votes]
    topics: dict[str, Topic] = field(default_factory=dict)  # by the weights, since a fit asks for each many times

    def names(self, notes: Ints) -> list[str]:
        return [self.collection.key(self.situation.search.corpus.files[int(note)]) for note in notes]

    @cached_property
    def opened(self) -> Floats:
        return np.isin(self.names(self.pool.notes), list(self.case.relevant)).astype(float)

    @cached_property
    def shares(self) -> Floats:
        """Give each signal's vote for each note: (pool, signals)."""
        shares = fusion.vote_shares(self.pool.notes, self.votes)
        return np.column_stack([shares.get(name, np.zeros(len(self.pool.notes))) for name in CONTEXT_SIGNALS])

    def topic(self, tables: dict[str, Any]) -> Topic:
        weights = fusion.choose_weights(self.situation.search, tables)
        if (key := repr((weights.signals, weights.confidence))) not in self.topics:
            self.topics[key] = fusion.topic_of(self.situation, self.pool, weights)
        return self.topics[key]

    def scored(self, tables: dict[str, Any]) -> Scored:
        """Rank and hint as the pipeline does without a judge, from the search that is already done."""
        weights, config = fusion.choose_weights(self.situation.search, tables), Config()
        fused = fusion.blend(self.situation, self.topic(tables), self.votes, weights, UNTUNED)
        blocks = best_blocks(leading_notes(fused, DEPTH), fused, config.split)
        blocks, _ = hint_for(blocks, fused, config.hint_size, UNTUNED.bar(config))
        names = {block.result.path: self.collection.key(block.candidate.file) for block in blocks}
        hinted = [names[block.result.path] for block in blocks if block.result.hinted]
        return Scored(self.collection.project, self.case, ArmResult(list(names.values())[:DEPTH], hinted))


def collect(collections: list[Collection]) -> list[SessionCase]:
    cases = []
    with Workspace(Config()) as workspace:
        for collection in collections:
            with pin(workspace, collection, run := Run()) as pinned:
                if run.problem:
                    raise SystemExit(run.problem)
                vars(pinned.notes)["vectors"] = cache(pinned.notes.vectors)  # or every case would hold a copy
                list(pinned.notes.blocks())  # loads every note, while the index is open
                for case in collection.cases:
                    search = retrieve(pinned.notes, Query(case.state), pinned.cached_embedder, Run())
                    situation = Situation(search, collection.past_of(case), case.at)
                    cases.append(SessionCase(collection, case, situation, *fusion.choose_pool(situation, UNTUNED)[:2]))
    return cases


def fit_bar(cases: list[SessionCase], fitted: dict[str | None, dict[str, Any]]) -> float:
    """Take the lowest bar that keeps the junk down, when each project is scored by the weights fitted without it.

    It is one bar for all. Projects differ so much in their junk that a few of them say little of another's.
    """

    def junk(bar: float) -> float:
        tables = {name: own | {"context": own["context"] | {"chance_bar": bar}} for name, own in fitted.items()}
        return float(figures([one.scored(tables[one.collection.project]) for one in cases])["junk"]["mean"])

    return next((bar for bar in BARS if junk(bar) <= MOST_JUNK), BARS[-1])


def fit_votes(cases: list[SessionCase], tables: dict[str, Any], without: str | None = None) -> dict[str, Any]:
    """A softmax over each pool should favour the notes that were opened. Every project counts alike."""
    cases = [one for one in cases if one.opened.any()]
    sizes = Counter(one.collection.project for one in cases)
    is_habit = np.array([signal.basis is Basis.HABIT for signal in CONTEXT_SIGNALS.values()])
    is_used = np.array([name != without for name in CONTEXT_SIGNALS])
    # Every pool comes twice, the second time without past reads, and all stand end to end: (rows,) or (rows, signals).
    topical = np.concatenate([one.topic(tables).relevance for one in cases] * 2)
    votes = np.concatenate([one.shares for one in cases] + [one.shares * ~is_habit for one in cases]) * is_used
    opened = np.concatenate([one.opened / one.opened.sum() for one in cases] * 2)
    lengths = np.array([len(one.opened) for one in cases] * 2)  # (pools,), as are starts and shares
    starts = np.cumsum(lengths) - lengths
    shares = np.outer(
        [1 - NEW_USERS, NEW_USERS], [1 / sizes[one.collection.project] / len(sizes) for one in cases]
    ).ravel()

    weights = np.zeros(1 + len(CONTEXT_SIGNALS))  # the sharpness, and the logarithm of each signal's weight
    for _ in range(STEPS):
        gains = POOL_NOTES * votes * np.exp(weights[1:])
        odds = np.exp(weights[0] * topical) * (1 + gains.sum(axis=1))
        chances = odds / np.repeat(np.add.reduceat(odds, starts), lengths)
        slopes = np.column_stack([topical, gains / (1 + gains.sum(axis=1))[:, None]])
        expected, share = np.add.reduceat(slopes * chances[:, None], starts), np.repeat(shares, lengths)
        gradient = (share * (chances - opened)) @ slopes + PENALTY * weights
        hessian = (slopes.T * share * chances) @ slopes - (expected.T * shares) @ expected
        weights -= np.clip(0.7 * np.linalg.solve(hessian + 2 * PENALTY * np.eye(len(weights)), gradient), -0.7, 0.7)
    signals = dict(zip(CONTEXT_SIGNALS, (np.exp(weights[1:]) * is_used).round(3).tolist(), strict=True))
    return {"sharpness": round(float(weights[0]), 3), "chance_bar": BARS[0], "signals": signals}


def report(cases: list[SessionCase], fitted: dict[str | None, dict[str, Any]]) -> None:
    for without in (None, *CONTEXT_SIGNALS):
        scored = []
        for project in dict.fromkeys(one.collection.project for one in cases):
            tables = fitted[project]
            if without:
                table = fit_votes([one for one in cases if one.collection.project != project], tables, without)
                tables = tables | {"context": table}
            scored += [one.scored(tables) for one in cases if one.collection.project == project]
        found = figures(scored)
        cells = ", ".join(f"{name} {found[name]['mean']:.3f}" for name in (MEASURES[:2] if without else MEASURES))
        print(f"  without {without}: {cells}" if without else f"sessions: {cells}", flush=True)
