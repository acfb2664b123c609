"""One ranking from start to end, under one deadline."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from memory_index.base.errors import MemhintError, Shortfall
from memory_index.index import OpenIndex
from memory_index.sources import Sources
from ranker import hint
from ranker.records import debug
from ranker.records.tuning import stored_tuning
from ranker.request import Report, Request
from ranker.results import Ranking, Result
from ranker.scoring import explain, fusion, rerank
from ranker.scoring.retrieve import POOL_NOTES, retrieve
from ranker.state.clean import MAX_STATE_CHARACTERS, clean
from ranker.state.query import Query
from ranker.workspace import Workspace


def rank(workspace: Workspace, sources: Sources, request: Request) -> Report:
    run = _Run(workspace, sources, request)
    with run.timing("total"):
        index = workspace.index(sources, run.warnings)
        decision = index.use(run.weigh, run.warnings, request.deadline, workspace.progress, run.query.term_weights)
        kept = run.available(decision.scored)
        bar = run.tuning.bar(workspace.config, decision.judge)
        results, text = run.compose(kept, bar)
    timings = {"index": run.timings["total"] - run.timings["search"] - run.timings["judge"]} | run.timings
    rounded = {step: round(seconds, 3) for step, seconds in timings.items()}
    is_debugged = request.mode is not None and debug.is_wanted()
    unjudged = run.compose(run.available(decision.unjudged), run.tuning.bar(workspace.config, None))[0]
    report = Report(
        ranking=Ranking(results, text, decision.judge, rounded, list(dict.fromkeys(run.warnings))),
        reasons=[explain.reason_for(scored, run.query) for scored in kept[: request.top]],
        state=run.query.state,
        tuning=run.tuning,
        bar=bar,
        judge_changed_hint=_hinted(unjudged) != _hinted(results) if decision.judge else None,
        prompts=decision.prompts() if is_debugged and decision.prompts else None,
        why_not=run.why_not(decision, kept, results, bar),
    )
    if is_debugged:
        debug.write_ranking(workspace.config, sources, request, report)
    return report


def _hinted(results: list[Result]) -> set[str]:
    return {result.path for result in results if result.hinted}


class _Run:
    def __init__(self, workspace: Workspace, sources: Sources, request: Request) -> None:
        self.warnings: list[str] = []
        self.timings = dict.fromkeys(("search", "judge", "total"), 0.0)
        self.query = Query(clean(request.text, request.kind))
        self.tuning = request.tuning or stored_tuning(sources, self.warnings)
        self._workspace, self._sources, self._request = workspace, sources, request
        self._search: rerank.Search | None = None
        if not self.query.state:
            self.warnings.append("The state holds only an old hint or host boilerplate, so nothing is hinted.")
        if len(request.text) > MAX_STATE_CHARACTERS:
            self.warnings.append(f"Only the state's last {MAX_STATE_CHARACTERS:,} characters were read.")

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.timings[step] += time.perf_counter() - began

    def weigh(self, index: OpenIndex) -> rerank.Decision:
        if not index.corpus.files:
            return rerank.Decision([])
        workspace, request, warnings = self._workspace, self._request, self.warnings
        config, deadline = workspace.config, request.deadline
        spec = workspace.judge_spec(warnings, request.context_is_new)
        if request.agent_is_waiting and not self.query.has_topic:  # no verdict could earn it a hint
            spec = "none"
        judge_alone = config.strategy == "descriptions" and spec != "none"
        embedder = None if judge_alone else workspace.embedder(deadline, warnings)

        with self.timing("search"):
            search_deadline = deadline.share(0.5) if config.judge_is_named else deadline
            try:
                pool = retrieve(index, self.query, embedder, search_deadline)
            except MemhintError as error:
                warnings.append(Shortfall(f"The embedder failed, so search uses keywords alone: {error}"))
                pool = retrieve(index, self.query, None, deadline)
            weights = fusion.choose_weights(embedder.name if embedder else None, pool)
            self._search = search = rerank.Search(index, pool, self.query, weights, self.tuning, request.asked_at)

        with self.timing("judge"):
            seat = workspace.judge(spec, config.strategy, deadline, warnings, request.agent_is_waiting)
            if config.strategy == "descriptions":
                if seat and (decision := rerank.by_descriptions(search, seat, deadline, warnings)):
                    return decision
                warnings.append("The descriptions strategy needs a judge, so this ranking is by search instead.")
                seat = None
            depth = max(request.top + len(request.in_context), POOL_NOTES if request.why_not else 0)
            return rerank.cascade(search, seat, depth, deadline, warnings)

    def available(self, scored: list[rerank.Scored]) -> list[rerank.Scored]:
        """Without the notes that the agent can still see, or that were deleted while the judge ran."""
        paths = {one.result.path for one in scored}
        kept = {path for path in paths if os.path.isfile(path)}  # noqa: PTH113 - never raises
        if self._request.in_context:
            kept = {path for path in kept if os.path.realpath(path) not in self._request.in_context}
        return [one for one in scored if one.result.path in kept]

    def compose(self, scored: list[rerank.Scored], bar: float) -> tuple[list[Result], str | None]:
        results = [one.result for one in scored[: self._request.top]]
        return hint.compose(results, self._workspace.config.hint_size, bar)

    def why_not(
        self, decision: rerank.Decision, kept: list[rerank.Scored], results: list[Result], bar: float
    ) -> explain.WhyNot | None:
        if (path := self._request.why_not) is None:
            return None
        if missing := explain.why_not_found(path, self._sources, self._search, self.warnings):
            return missing
        assert self._search
        return explain.why_not_hinted(path, self._search, decision.judge is not None, kept, results, bar)
