"""From a pool to scored blocks: the shortlist goes to the judge, and its verdict is fused with retrieval."""

import math
from dataclasses import dataclass

import numpy as np

from memory_index.arrays import Floats, sigmoid, standardise
from memory_index.deadline import Deadline
from memory_index.index import OpenIndex
from ranker import fusion
from ranker.candidates import Candidate, candidates_of
from ranker.judges import FEWEST_JUDGED, Seat
from ranker.judges.canaries import fault_in
from ranker.llama import ModelError
from ranker.query import Query
from ranker.results import JudgeRun, Result
from ranker.retrieval import Pool

_BLOCKS_PER_NOTE = 2
# In units of relevance. A second block tells the reader less than another note does.
_SECOND_BLOCK_LAG = 2.5
_OUTSIDE_POOL_LAG = 30.0
_TIE_BREAK = 0.05  # log-odds of a leading judge for each unit of relevance
_NO_TOPIC = 0.1


@dataclass(frozen=True)
class Decision:
    results: list[Result]  # best first
    judge: JudgeRun | None


def cascade(
    index: OpenIndex,
    pool: Pool,
    query: Query,
    weights: fusion.Weights,
    seat: Seat | None,
    top: int,
    deadline: Deadline,
    warnings: list[str],
) -> Decision:
    relevance = fusion.relevance(pool, weights.signals)
    confidence = fusion.confidence(pool, relevance, weights.silence)
    order = np.argsort(-relevance, kind="stable")
    ranked = [(pool.notes[at], relevance[at]) for at in order]
    ranked += [(note, relevance.min() - _OUTSIDE_POOL_LAG) for note in pool.order[len(pool.notes) : top]]
    found = [(blocks, value) for note, value in ranked if (blocks := candidates_of(index, pool, int(note)))]
    if not found:
        return Decision([], None)
    relevance = np.array([value for _, value in found])

    verdict: Floats = np.empty(0)
    run = None
    if seat:
        profile = seat.judge.profile
        shown = [_shown(blocks[0], query, seat) for blocks, _ in found[: profile.shortlist]]
        verdict, run = _ask(seat, query, shown, deadline, warnings)
        if run and not seat.leads:
            relevance[: len(verdict)] += profile.weight * standardise(verdict)
    scores = fusion.scores(relevance, confidence)
    if seat and run and seat.leads:
        scores = _led_by(verdict + _TIE_BREAK * (relevance - relevance.max())[: len(verdict)], scores)

    scored = [
        (block, score * fusion.fade(rank * _SECOND_BLOCK_LAG + block.lag))
        for (blocks, _), score in zip(found, scores, strict=True)
        for rank, block in enumerate(blocks[:_BLOCKS_PER_NOTE])
    ]
    return Decision(_results(scored, query), run)


def by_descriptions(
    index: OpenIndex, pool: Pool, query: Query, seat: Seat, deadline: Deadline, warnings: list[str]
) -> Decision | None:
    """Every block's description, and the judge's score alone. None if the judge gave none."""
    # Likely blocks go first, which matters only if the deadline cuts the run short.
    blocks = [block for note in pool.order for block in candidates_of(index, pool, int(note))]
    blocks.sort(key=lambda block: block.lag > 0)
    verdict, run = _ask(seat, query, [block.description() for block in blocks], deadline, warnings)
    if run is None:
        return None
    scores = np.nan_to_num(sigmoid(verdict))
    return Decision(_results(list(zip(blocks, scores.tolist(), strict=True)), query), run)


def _shown(candidate: Candidate, query: Query, seat: Seat) -> str:
    excerpt = candidate.excerpt(query, seat.judge.profile.note_tokens)
    said = candidate.block.description if candidate.block.described_by != "extract" else ""
    return "\n".join(filter(None, [candidate.file.name, said, excerpt])) if seat.judge.profile.leads else excerpt


def _ask(
    seat: Seat, query: Query, shown: list[str], deadline: Deadline, warnings: list[str]
) -> tuple[Floats, JudgeRun | None]:
    """The judge's scores, with NaN for what it did not reach. No run if they cannot be used."""
    judge = seat.judge
    try:
        verdict = judge.score(query.state, shown, deadline)
    except ModelError as error:
        warnings.append(seat.excuse(str(error)))
        return np.empty(0), None
    known = [score for score in verdict.scores if score is not None]
    # Notes that begin alike may rightly score alike, so only different openings can show a constant judge.
    distinct = {text[:60]: score for text, score in zip(shown, verdict.scores, strict=True) if score is not None}
    # A Jev service rounds its answers, so when no note fits they may rightly all be 0.
    compared = [] if judge.profile.readout == "noul" else list(distinct.values())
    if fault := fault_in(compared if all(map(math.isfinite, known)) else known):
        warnings.append(seat.excuse(f"{judge.name} is disabled, because {fault}."))
        return np.empty(0), None
    if len(known) < min(FEWEST_JUDGED, len(shown)):
        warnings.append(seat.excuse(f"the deadline left {judge.name} too little time. Allow more, or use a GPU."))
        return np.empty(0), None
    if len(known) < len(shown):
        warnings.append(f"The deadline left time to judge only the best {len(known)} of {len(shown)} candidates.")
    if verdict.state_was_cut:
        warnings.append(
            f"The state was cut to its opening and newest part for the judge ({verdict.prefix_tokens} tokens)."
        )
    run = JudgeRun(judge.name, len(known), verdict.prefix_tokens, verdict.decoded_tokens, judge.profile.evidence)
    return np.array([math.nan if score is None else score for score in verdict.scores]), run


def _led_by(log_odds: Floats, by_retrieval: Floats) -> Floats:
    """The judge's own scores, and below them what it did not see."""
    judged = np.flatnonzero(~np.isnan(log_odds))
    scores = by_retrieval * sigmoid(log_odds[judged].min())
    scores[judged] = sigmoid(log_odds[judged])
    return scores


def _results(scored: list[tuple[Candidate, float]], query: Query) -> list[Result]:
    results: list[Result] = []
    listed: dict[str, int] = {}
    for candidate, score in sorted(scored, key=lambda pair: -pair[1]):
        path, block = candidate.file.path, candidate.block
        listed[path] = listed.get(path, 0) + 1
        if listed[path] <= _BLOCKS_PER_NOTE:
            shown = float(score) * (1 if query.has_topic else _NO_TOPIC)
            results.append(Result(path, block.heading, block.start_line, block.end_line, block.description, shown))
    return results
