"""From a pool to scored blocks: the shortlist goes to the judge, and its verdict is fused with retrieval."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from memory_index.base.arrays import Floats, sigmoid, standardise
from memory_index.base.deadline import Deadline
from memory_index.index import OpenIndex
from ranker.judges import Prompts, Seat
from ranker.records.tuning import UNTUNED, Tuning
from ranker.results import JudgeRun, Result
from ranker.scoring import consult, fusion
from ranker.scoring.candidates import Candidate, candidates_of
from ranker.scoring.retrieve import Pool
from ranker.settings.config import MAX_POINTERS
from ranker.state.query import Query

_BLOCKS_PER_NOTE = 2
# In units of relevance. A second block tells the reader less than another note does.
_SECOND_BLOCK_LAG = 2.5
_OUTSIDE_POOL_LAG = 30.0
_TIE_BREAK = 0.05  # log-odds of a leading judge for each unit of relevance
_SLOPE_ABOVE_SEARCH = 0.05
_NO_TOPIC = 0.1


@dataclass(frozen=True)
class Search:
    """All that is known before a judge is asked."""

    index: OpenIndex
    pool: Pool
    query: Query
    weights: fusion.Weights
    tuning: Tuning = UNTUNED
    asked_at: float = math.inf


@dataclass(frozen=True)
class Scored:
    result: Result
    candidate: Candidate
    parts: dict[str, float]  # what each signal added to its note's relevance
    searched: float  # that relevance before the judge
    verdict: float | None
    is_led: bool  # whether the verdict sets the score


@dataclass(frozen=True)
class Decision:
    scored: list[Scored]  # best first
    judge: JudgeRun | None = None
    unjudged: list[Scored] = field(default_factory=list)  # what search alone would give
    prompts: Callable[[], Prompts] | None = None


@dataclass(frozen=True)
class _Contender:
    blocks: list[Candidate]
    relevance: float
    parts: dict[str, float]
    verdict: float | None = None


def cascade(search: Search, seat: Seat | None, depth: int, deadline: Deadline, warnings: list[str]) -> Decision:
    """The best `depth` notes at least."""
    shortlist = seat.judge.profile.shortlist if seat else 0
    notes, confidence = _contenders(search, depth + shortlist)
    if not notes:
        return Decision([])
    relevance = np.array([note.relevance for note in notes])
    unjudged = _blocks(notes, fusion.scores(relevance, confidence), search.query)
    if not seat:
        return Decision(unjudged)
    shown = [consult.shown_of(note.blocks[0], search.query, seat) for note in notes[:shortlist]]
    if not (answer := consult.ask(seat, search.query, shown, deadline, warnings)):
        return Decision(unjudged)

    verdict, run, prompts = answer
    trust = search.tuning.trust_in(seat.judge.name)
    added: Floats
    if seat.leads:
        by_search = _TIE_BREAK / trust * (relevance - relevance.max())[: len(verdict)]
        scores = _led_by(verdict + by_search, fusion.scores(relevance, confidence))
        added = standardise(verdict) * np.nanstd(verdict) * trust / _TIE_BREAK
    else:
        added = trust * seat.judge.profile.weight * standardise(verdict)
        scores = fusion.scores(relevance + np.pad(added, (0, len(notes) - len(added))), confidence)
    for at in np.flatnonzero(~np.isnan(verdict)):
        notes[at] = replace(notes[at], parts=notes[at].parts | {"judge": float(added[at])}, verdict=float(verdict[at]))
    return Decision(_blocks(notes, scores, search.query, seat.leads), run, unjudged, prompts)


def by_descriptions(search: Search, seat: Seat, deadline: Deadline, warnings: list[str]) -> Decision | None:
    """Every block's description, and the judge's score alone. None if the judge gave none."""
    # Likely blocks go first, which matters only if the deadline cuts the run short.
    blocks = [block for note in search.pool.order for block in candidates_of(search.index, search.pool, int(note))]
    blocks.sort(key=lambda block: block.lag > 0)
    if not (answer := consult.ask(seat, search.query, [block.description() for block in blocks], deadline, warnings)):
        return None
    verdict, run, prompts = answer
    alone = [
        _Contender([replace(block, lag=0)], 0, {"judge": 1}, None if math.isnan(value) else value)
        for block, value in zip(blocks, verdict.tolist(), strict=True)
    ]
    scored = _blocks(alone, np.nan_to_num(sigmoid(verdict)), search.query, is_led=True)
    return Decision(scored, run, cascade(search, None, MAX_POINTERS, deadline, warnings).scored, prompts)


def _contenders(search: Search, count: int) -> tuple[list[_Contender], float]:
    """The leading notes by search and by the user's habits, and the confidence that any of them fits."""
    pool = search.pool
    parts = fusion.parts(pool, search.weights.signals)
    in_pool = np.sum(list(parts.values()), axis=0)
    prior = search.tuning.prior([file.path for file in search.index.corpus.files], search.asked_at)[pool.order]
    # A habit may lift a note that search left out, from the level of the pool's last.
    relevance = np.where(prior > 0, in_pool.min(), in_pool.min() - _OUTSIDE_POOL_LAG)
    relevance[: len(in_pool)] = in_pool
    relevance += prior
    # Scores fade with their distance from the leader, so a favourite far ahead would cost the best match its hint.
    relevance -= (1 - _SLOPE_ABOVE_SEARCH) * np.maximum(relevance - in_pool.max(), 0)
    notes = []
    for at in np.argsort(-relevance, kind="stable")[:count]:
        own = {name: float(values[at]) for name, values in parts.items()} if at < len(in_pool) else {}
        if blocks := candidates_of(search.index, pool, int(pool.order[at])):
            notes.append(
                _Contender(blocks, float(relevance[at]), own | ({"prior": float(prior[at])} if prior[at] else {}))
            )
    return notes, fusion.confidence(pool, in_pool, search.weights.silence)


def _led_by(log_odds: Floats, by_retrieval: Floats) -> Floats:
    """The judge's own scores, and below them what it did not see."""
    judged = np.flatnonzero(~np.isnan(log_odds))
    scores = by_retrieval * sigmoid(log_odds[judged].min())
    scores[judged] = sigmoid(log_odds[judged])
    return scores


def _blocks(notes: list[_Contender], scores: Floats, query: Query, is_led: bool = False) -> list[Scored]:
    faded = [
        (float(score * fusion.fade(rank * _SECOND_BLOCK_LAG + candidate.lag)), candidate, note)
        for note, score in zip(notes, scores, strict=True)
        for rank, candidate in enumerate(note.blocks[:_BLOCKS_PER_NOTE])
    ]
    scored: list[Scored] = []
    listed: Counter[str] = Counter()
    for score, candidate, note in sorted(faded, key=lambda entry: -entry[0]):
        path, block = candidate.file.path, candidate.block
        listed[path] += 1
        if listed[path] <= _BLOCKS_PER_NOTE:
            shown = score * (1 if query.has_topic else _NO_TOPIC)
            result = Result(path, block.heading, block.start_line, block.end_line, block.description, shown)
            scored.append(Scored(result, candidate, note.parts, note.relevance, note.verdict, is_led))
    return scored
