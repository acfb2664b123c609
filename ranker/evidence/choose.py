"""Rank and fill: which tool results are kept whole, in part or not at all."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from memory_index.base import Run, Share
from memory_index.base.arrays import sigmoid, standardise
from memory_index.base.text import counted
from memory_index.redaction import redact
from ranker.evidence import asking, excerpt
from ranker.evidence.excerpt import Span
from ranker.evidence.session import Pair, Session, read_session
from ranker.judges import Verdict
from ranker.judges.checks import CheckedJudge
from ranker.judges.policy import Caller
from ranker.records import debug, wants_bundles
from ranker.results import JudgeRun
from ranker.transcripts.events import Step
from ranker.workspace import Workspace

_FIRST_SHARE = 0.15  # of the budget, for one result, until every other has had its turn
_FIRST_ERROR_SHARE = 0.3
_SMALL_RESULT = 400  # characters; cutting such a result saves less than it loses
_FEWEST_JUDGED = 12
_WEIGHED_CALLS = 300  # the newest; older ones count by their age alone
_LEADING_WEIGHT = 0.7


@dataclass
class CallDecision:
    id: str
    tool: str
    is_error: bool
    call: str
    size: int
    rule_score: float = 0
    call_score: float | None = None  # from the judge, as is result_score; None if it was not judged
    result_score: float | None = None
    action: Literal["keep", "truncate", "drop"] = "drop"
    reason: str = "no room"
    spans: list[Span] = field(default_factory=list)  # of the result, in characters


def choose(
    session: Session, budget: int, judge: CheckedJudge | None, run: Run, in_context: Collection[str] = ()
) -> tuple[str, list[CallDecision], Verdict | None]:
    """Choose from the whole session, so that what an earlier compaction kept competes again and nothing piles up."""
    verdict = None
    with run.timing("rules"):
        filler = _Filler(session, budget, in_context)
        priority = filler.rule_priorities()
    with run.timing("judge"):
        if judge and priority:
            shortlist = filler.in_order(priority)[: max(judge.judge.profile.shortlist, _FEWEST_JUDGED)]
            scores, verdict = asking.ask(judge, list(session.turns), [session.pairs[at] for at in shortlist], run)
            judged = {at: own for at, own in zip(shortlist, scores, strict=True) if own}
            filler.apply_scores(judged, priority, _LEADING_WEIGHT if judge.is_capable else judge.weight)
    with run.timing("rules"):
        return filler.fill(filler.in_order(priority)), filler.decisions, verdict


class _Filler:
    def __init__(self, session: Session, budget: int, in_context: Collection[str]) -> None:
        self.decisions = [CallDecision(one.id, one.tool, one.is_error, one.label, one.size) for one in session.pairs]
        self._pairs, self._budget, self._in_context = session.pairs, budget, in_context
        self._room = budget - len(excerpt.OPENING + excerpt.CLOSING)
        self._interest = excerpt.interest_of(session)
        self._covered: set[str] = set()
        self._entries: dict[int, str] = {}
        self._shares: dict[int, float] = {}

    def rule_priorities(self) -> dict[int, float]:
        """Rank the pairs that may be kept: newer first, and those that hold what the conversation is about."""
        priority: dict[int, float] = {}
        for at in reversed(range(len(self._pairs))):
            pair, decision = self._pairs[at], self.decisions[at]
            if pair.is_superseded or pair.id in self._in_context:
                decision.reason = "superseded" if pair.is_superseded else "still in context"
            elif pair.text is not None:
                strings = excerpt.exact_strings(pair.text[:50_000]) if len(priority) < _WEIGHED_CALLS else set()
                topical = sum(self._interest.get(string, 0) for string in sorted(strings))
                decision.rule_score = round(excerpt.recency(len(self._pairs) - at) * math.sqrt(1 + topical), 4)
                priority[at] = math.log(decision.rule_score + 1e-9)
        return priority

    def in_order(self, priority: dict[int, float]) -> list[int]:
        """Put unresolved errors first, whatever a judge thinks, and the newest of them before all."""
        return sorted(priority, key=lambda at: (0, -at) if self._pairs[at].is_error else (1, -priority[at]))

    def apply_scores(self, scores: dict[int, asking.CallScores], priority: dict[int, float], weight: float) -> None:
        """Add the judge's scores. They are centred, so a pair that was not judged stays where the rules put it."""
        calls = standardise(np.array([one.call for one in scores.values()]))
        results = standardise(np.array([one.result for one in scores.values()]))
        for (at, judged), call, result in zip(scores.items(), calls, results, strict=True):
            decision = self.decisions[at]
            decision.call_score = float(sigmoid(judged.call))
            decision.result_score = float(sigmoid(judged.result))
            priority[at] += weight * (call + result) / 2
            self._shares[at] = math.exp(weight * result)  # a call that matters more than its result gets less room

    def fill(self, order: list[int]) -> str:
        for at in order:
            share = _FIRST_SHARE * self._shares.get(at, 1)
            if self._pairs[at].is_error:  # one that the agent has long worked past keeps little more than its cause
                share = _FIRST_ERROR_SHARE * excerpt.recency(len(self._pairs) - at - 1)
            self._place(at, max(_SMALL_RESULT, int(share * self._budget)))
        for at in order:
            if self.decisions[at].action == "truncate":
                self._place(at, self._budget)
        return excerpt.section([self._entries[at] for at in sorted(self._entries)])

    def _place(self, at: int, limit: int) -> None:
        """Give a pair up to `limit` characters of output, in place of what it has."""
        pair, decision, before = self._pairs[at], self.decisions[at], self._entries.get(at, "")
        text, room = pair.text or "", self._room + len(before)
        if self._room < len(pair.label):
            return
        spans = [(0, len(text))] if text else []
        is_whole = len(text) <= min(limit, room) and not excerpt.UNSAFE.search(text)
        if not is_whole or len(excerpt.entry(pair, spans)) > room:
            is_whole = False
            spans = self._excerpt(pair, min(limit, room), room, is_first=not before)
        entry = excerpt.entry(pair, spans)
        if len(entry) <= room and (is_whole or len(entry) > len(before)):
            self._entries[at], self._room = entry, room - len(entry)
            self._covered |= {string for start, end in spans for string in excerpt.exact_strings(text[start:end])}
            decision.action, decision.spans = "keep" if is_whole else "truncate", spans
            decision.reason = "unresolved error" if pair.is_error else "ranked"

    def _excerpt(self, pair: Pair, limit: int, room: int, is_first: bool) -> list[Span]:
        lines = excerpt.lines_of(pair)
        covered = self._covered if is_first and not pair.is_error else set()
        while limit > 0:
            spans = excerpt.best_spans(pair, lines, limit, self._interest, covered)
            if (over := len(excerpt.entry(pair, spans)) - room) <= 0:
                return spans
            limit -= max(over, limit // 10)
        return []


@dataclass(frozen=True)
class Evidence:
    """These names are the fields of `evidence --json`."""

    section: str
    budget: int
    decisions: list[CallDecision]
    judge: JudgeRun | None
    timings: dict[str, float]
    warnings: list[str]

    def tally(self) -> str:
        actions = [decision.action for decision in self.decisions]
        kept = f"Kept whole: {actions.count('keep')}, in part: {actions.count('truncate')}"
        return f"{kept}, of {counted(len(actions), 'call')}; {len(self.section)} of {self.budget} characters."


def gather(
    workspace: Workspace, steps: Iterable[Step], caller: Caller, trigger: str, run: Run, visible: Iterable[str] = ()
) -> Evidence:
    """Choose the evidence. Only a judge that the user named is asked: none has yet beaten the rules."""
    config, session = workspace.config, read_session(steps)
    judge = workspace.judge(replace(caller, takes_default=False), run) if session.pairs else None
    run = run.within(Share.EVIDENCE_JUDGE)
    text, decisions, verdict = choose(session, config.evidence_budget, judge, run, frozenset(visible))
    about = None
    if judge and verdict and (judged := sum(decision.call_score is not None for decision in decisions)):
        about = JudgeRun(judge.judge.name, judged, verdict.prefix_tokens, verdict.decoded_tokens, "unmeasured")
    found = Evidence(text, config.evidence_budget, decisions, about, run.timings, run.warnings)
    if wants_bundles():
        prompts = verdict.prompts() if verdict and verdict.prompts else None
        # An excerpt may hold some lines of a secret, without the one by which it is known.
        cut = (pair.text or "" for pair, one in zip(session.pairs, decisions, strict=True) if one.action == "truncate")
        files = {"section.txt": redact(text, *cut), "summary.txt": session.summary} | debug.prompt_files(prompts)
        debug.write("evidence", trigger, [*_describe(found), *debug.settings_lines(config)], files)
    return found


def _describe(found: Evidence) -> list[str]:
    lines = [
        f"Outcome: {found.tally()}",
        f"Judge: {found.judge or 'none'}",
        f"Seconds: {found.timings}",
        *(f"Warning: {warning}" for warning in found.warnings),
        "",
        "action    rules  call  result    kept    size  reason, id and call",
    ]
    for one in found.decisions:
        call, result = ("-" if score is None else f"{score:.2f}" for score in (one.call_score, one.result_score))
        sizes = f"{sum(end - start for start, end in one.spans):7} {one.size:7}"
        about = f"{one.reason}, {one.id}, {one.tool} {one.call}"
        lines.append(f"{one.action:8} {one.rule_score:6.2f} {call:>5} {result:>7} {sizes}  {about}")
    return lines
