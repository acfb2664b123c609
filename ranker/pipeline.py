"""One ranking from start to end, under one deadline."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memory_index.deadline import NO_DEADLINE, Deadline
from memory_index.errors import EmptyStateError, MemhintError, Shortfall, UsageError
from memory_index.index import OpenIndex
from memory_index.sources import Sources
from ranker import decide, fusion, hint
from ranker.query import Query
from ranker.results import Ranking
from ranker.retrieval import retrieve
from ranker.state import clean
from ranker.workspace import Workspace

KINDS = ("cold", "compaction")


@dataclass(frozen=True)
class Request:
    text: str
    kind: str = "cold"
    top: int = 10
    deadline: Deadline = NO_DEADLINE
    agent_is_waiting: bool = False  # then the default judge runs only if it is known to pay
    in_context: frozenset[str] = frozenset()  # the real paths of notes that the agent can still see
    context_is_new: bool = False  # the agent's server has not seen this conversation yet

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip("\ufeff\0 \t\r\n"):
            raise EmptyStateError("The state is empty. Give the user's message or a compaction summary as text.")
        if self.kind not in KINDS:
            raise UsageError(f"kind is {self.kind!r}, but must be one of: {', '.join(KINDS)}.")
        if not isinstance(self.top, int) or self.top < 1:
            raise UsageError(f"top is {self.top!r}, but must be a whole number from 1.")


def require_seconds(deadline: float | None) -> None:
    if deadline is not None and not 0 < deadline < math.inf:
        raise UsageError(f"The deadline is {deadline!r}, but must be a number of seconds above 0.")


def rank(workspace: Workspace, sources: Sources, request: Request) -> Ranking:
    run = _Run(workspace, request)
    with run.timing("total"):
        index = workspace.index(sources, run.warnings)
        decision = index.use(run.decide, run.warnings, request.deadline, workspace.progress, run.query.term_weights)
        # Judging takes long enough for a note to be deleted meanwhile.
        existing = [result for result in decision.results if os.path.isfile(result.path)]  # noqa: PTH113 - never raises
        if request.in_context:
            existing = [result for result in existing if os.path.realpath(result.path) not in request.in_context]
        config = workspace.config
        results, text = hint.compose(existing[: request.top], config.hint_size, config.min_score)
    timings = {"index": run.timings["total"] - run.timings["search"] - run.timings["judge"]} | run.timings
    rounded = {step: round(seconds, 3) for step, seconds in timings.items()}
    return Ranking(results, text, decision.judge, rounded, list(dict.fromkeys(run.warnings)))


class _Run:
    def __init__(self, workspace: Workspace, request: Request) -> None:
        self.warnings: list[str] = []
        self.timings = dict.fromkeys(("search", "judge", "total"), 0.0)
        self._workspace = workspace
        self._request = request
        self.query = Query(clean(request.text, request.kind))
        if not self.query.state:
            self.warnings.append("The state holds only an old hint or host boilerplate, so nothing is hinted.")

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.timings[step] += time.perf_counter() - began

    def decide(self, index: OpenIndex) -> decide.Decision:
        if not index.corpus.files:
            return decide.Decision([], None)
        workspace, request, warnings = self._workspace, self._request, self.warnings
        config, deadline = workspace.config, request.deadline
        judge_alone = config.strategy == "descriptions" and config.judge != "none"
        embedder = None if judge_alone else workspace.embedder(deadline, warnings)

        with self.timing("search"):
            search_deadline = deadline.share(0.5) if config.judge_is_named else deadline
            try:
                pool = retrieve(index, self.query, embedder, search_deadline)
            except MemhintError as error:
                warnings.append(Shortfall(f"The embedder failed, so search uses keywords alone: {error}"))
                pool = retrieve(index, self.query, None, deadline)
            weights = fusion.choose_weights(embedder.name if embedder else None, pool)

        with self.timing("judge"):
            spec = workspace.judge_spec(warnings, request.context_is_new)
            if request.agent_is_waiting and not self.query.has_topic:  # no verdict could earn it a hint
                spec = "none"
            seat = workspace.judge(spec, config.strategy, deadline, warnings, request.agent_is_waiting)
            if config.strategy == "descriptions":
                if seat and (decision := decide.by_descriptions(index, pool, self.query, seat, deadline, warnings)):
                    return decision
                warnings.append("The descriptions strategy needs a judge, so this ranking is by search instead.")
                seat = None
            return decide.cascade(index, pool, self.query, weights, seat, request.top, deadline, warnings)
