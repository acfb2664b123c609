"""The judge's part: what it is shown, and how its verdict changes the ranking."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats, sigmoid, standardise
from ranker.hub.spec import Profile
from ranker.judges import DESCRIPTIONS, Prompts, Verdict
from ranker.judges.checks import CheckedJudge
from ranker.results import JudgeRun
from ranker.scoring.candidates import Candidate, RankedNote, candidates_of
from ranker.scoring.fusion import Fused
from ranker.scoring.prior import Tuning
from ranker.settings.config import Strategy
from ranker.state.query import Query

_TIE_BREAK = 0.05  # log-odds of a leading judge for each unit of relevance


@dataclass(frozen=True)
class Judged:
    notes: list[RankedNote]
    run: JudgeRun
    is_led: bool  # whether the verdicts set the scores, or only moved them
    prompts: Callable[[], Prompts] | None


def rerank(
    fused: Fused, notes: list[RankedNote], judge: CheckedJudge | None, strategy: Strategy, tuning: Tuning, run: Run
) -> Judged | None:
    """Return None, so that the search's own order stands, if there is no judge or its answer cannot be used."""
    if not notes:
        return None
    if strategy is Strategy.CASCADE:
        return _cascade(fused, notes, judge, tuning.trust_in(judge.judge.name), run) if judge else None
    if not (judged := _by_descriptions(fused, judge, run) if judge else None):
        run.notify("The descriptions strategy needs a judge, so this ranking is by search instead.")
    return judged


def _cascade(fused: Fused, notes: list[RankedNote], judge: CheckedJudge, trust: float, run: Run) -> Judged | None:
    """Show the judge the best passage of each leading note, and fuse its verdict with the search."""
    query, profile = fused.search.query, judge.judge.profile
    shown = [_shown(note.blocks[0], query, profile) for note in notes[: profile.shortlist]]
    if not (verdict := judge.ask(query.for_judge(profile.state_characters), shown, run)):
        return None
    said = np.full(len(notes), np.nan)  # (notes,), as is every array here; NaN for those that it did not judge
    said[: len(shown)] = np.array(verdict.scores, float)
    relevance = np.array([note.relevance for note in notes])
    added: Floats
    if judge.leads:
        own = sigmoid(said + _TIE_BREAK / trust * (relevance - relevance.max()))
        # What it did not see comes after all that it did.
        scores = np.where(np.isnan(said), np.array([note.score for note in notes]) * np.nanmin(own), own)
        added = standardise(said) * np.nanstd(said) * trust / _TIE_BREAK
    else:
        added = trust * profile.weight * standardise(said)
        scores = fused.score((relevance + added).max() - relevance - added)
    notes = [replace(note, score=float(score)) for note, score in zip(notes, scores, strict=True)]
    for at in np.flatnonzero(~np.isnan(said)):
        notes[at] = replace(notes[at], parts=notes[at].parts | {"judge": float(added[at])}, verdict=float(said[at]))
    return Judged(notes, _summed_up(judge, verdict, profile.provenance), judge.leads, verdict.prompts)


def _by_descriptions(fused: Fused, judge: CheckedJudge, run: Run) -> Judged | None:
    """Show the judge the description of every block, and take its scores alone."""
    query, profile = fused.search.query, DESCRIPTIONS.limits(judge.judge.profile)
    # Likely blocks go first, which matters only if the deadline cuts the run short.
    blocks = [block for note in fused.notes for block in candidates_of(fused.search, int(note))]
    blocks.sort(key=lambda block: block.lag > 0)
    state = query.for_judge(profile.state_characters)
    if not (verdict := judge.ask(state, [block.description() for block in blocks], run, DESCRIPTIONS)):
        return None
    notes = [
        RankedNote([replace(block, lag=0)], 0 if said is None else float(sigmoid(said)), 0, {"judge": 1}, said)
        for block, said in zip(blocks, verdict.scores, strict=True)
    ]
    return Judged(notes, _summed_up(judge, verdict, "unmeasured"), True, verdict.prompts)


def _shown(candidate: Candidate, query: Query, profile: Profile) -> str:
    excerpt = candidate.excerpt(query, profile.note_tokens)
    said = candidate.block.description if candidate.block.described_by != "extract" else ""
    return "\n".join(filter(None, [candidate.file.name, said, excerpt])) if profile.leads else excerpt


def _summed_up(judge: CheckedJudge, verdict: Verdict, provenance: str) -> JudgeRun:
    judged = sum(score is not None for score in verdict.scores)
    return JudgeRun(judge.judge.name, judged, verdict.prefix_tokens, verdict.decoded_tokens, provenance)
