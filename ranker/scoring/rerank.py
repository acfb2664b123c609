"""The judge's part: what it is shown, and how its verdict changes the ranking."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base import Run, Split
from memory_index.base.arrays import Floats, sigmoid
from ranker.judges import DESCRIPTIONS, Prompts, Verdict
from ranker.judges.checks import CheckedJudge
from ranker.results import JudgeRun
from ranker.scoring.candidates import RankedNote, candidates_of
from ranker.scoring.context import CONTEXT_SIGNALS
from ranker.scoring.fusion import Fused
from ranker.scoring.prior import Tuning
from ranker.scoring.verdicts import JudgeWeights, Shortlist
from ranker.settings.config import Config, Strategy
from ranker.state.query import Query


@dataclass(frozen=True)
class Judged:
    notes: list[RankedNote]  # for the cascade, in the search's order
    run: JudgeRun
    decides: bool  # whether the verdicts have a say in silence, or only in the order
    prompts: Callable[[], Prompts] | None
    shortlist: Shortlist | None = None


def rerank(
    fused: Fused, notes: list[RankedNote], judge: CheckedJudge | None, config: Config, tuning: Tuning, run: Run
) -> Judged | None:
    """Return None, so that the search's own order stands, if there is no judge or its answer cannot be used."""
    if not notes:
        return None
    if config.strategy is Strategy.CASCADE:
        return _cascade(fused, notes, judge, tuning, run) if judge else None
    if not (judged := _by_descriptions(fused, judge, config.split, run) if judge else None):
        run.notify("The descriptions strategy needs a judge, so this ranking is by search instead.")
    return judged


def _cascade(fused: Fused, notes: list[RankedNote], judge: CheckedJudge, tuning: Tuning, run: Run) -> Judged | None:
    """Show the judge the cards of the leading notes, and fuse its verdict with the search."""
    name, profile = judge.judge.name, judge.judge.profile
    shown = [at for at, note in enumerate(notes) if not note.is_set_aside][: profile.shortlist]
    cards = [fused.search.query.state.without_secrets(notes[at].blocks[0].card()) for at in shown]
    if not (verdict := judge.ask(_redacted(fused).for_judge(profile.state_characters), cards, run)):
        return None
    said = np.full(len(notes), np.nan)  # (notes,), as is every array here; NaN for those that it did not judge
    said[shown] = np.array(verdict.scores, float)
    shortlist, relevance = _shortlist(fused, notes, said), np.array([note.relevance for note in notes])

    proof = tuning.proofs.get(name)
    if weights := proof.weights if proof else fused.weights.judges.get(name):
        added = weights.verdict * (shortlist.said - np.nanmean(said)) / fused.weights.sharpness
        scores = shortlist.scores(weights)
    else:  # the leader's score stays the search's, and with it the choice between a hint and silence
        spread = float(np.nanstd(said)) or 1
        added = judge.weight * (shortlist.said - np.nanmean(said)) / spread
        scores = fused.score((relevance + added).max() - relevance - added)
    notes = [replace(note, score=float(score)) for note, score in zip(notes, scores, strict=True)]
    for at in np.flatnonzero(~np.isnan(said)):
        parts = {one: _share(one, weights) * value for one, value in notes[at].parts.items()}
        notes[at] = replace(notes[at], parts=parts | {"judge": float(added[at])}, verdict=float(said[at]))
    about = _summed_up(judge, verdict, "measured" if weights else profile.provenance)
    return Judged(notes, about, bool(weights), verdict.prompts, shortlist)


def _redacted(fused: Fused) -> Query:
    """Give the query as any judge sees it. A local one cuts it too, and its prompts may go into a bundle."""
    return Query(fused.search.query.state.redacted())


def _shortlist(fused: Fused, notes: list[RankedNote], said: Floats) -> Shortlist:
    context = np.array([sum(note.parts.get(name, 0) for name in CONTEXT_SIGNALS) for note in notes])
    topic = np.array([note.relevance for note in notes]) - context
    # A note that was set aside must not rise as the judge marks the others down.
    unknown = np.where([note.is_set_aside for note in notes], np.nanmin(said), np.nanmean(said))
    sharpness, confidence = fused.weights.sharpness, fused.confidence if fused.chance is None else 1
    return Shortlist(sharpness * topic, sharpness * context, np.where(np.isnan(said), unknown, said), confidence)


def _share(signal: str, weights: JudgeWeights | None) -> float:
    return 1 if weights is None else weights.context if signal in CONTEXT_SIGNALS else weights.topic


def _by_descriptions(fused: Fused, judge: CheckedJudge, split: Split, run: Run) -> Judged | None:
    """Show the judge the description of every block, and take its scores alone."""
    # Likely blocks go first, which matters only if the deadline cuts the run short.
    notes = [own for note in fused.notes if (own := candidates_of(fused.search, int(note)))]
    blocks = (
        [own[0].as_whole_note() for own in notes] if split is Split.NOTES else [one for own in notes for one in own]
    )
    blocks.sort(key=lambda block: block.lag > 0)
    state = _redacted(fused).for_judge(DESCRIPTIONS.limits(judge.judge.profile).state_characters, is_raw=True)
    shown = [fused.search.query.state.without_secrets(block.description()) for block in blocks]
    if not (verdict := judge.ask(state, shown, run, DESCRIPTIONS)):
        return None
    ranked = [
        RankedNote([replace(block, lag=0)], 0 if said is None else float(sigmoid(said)), 0, {"judge": 1}, said)
        for block, said in zip(blocks, verdict.scores, strict=True)
    ]
    return Judged(ranked, _summed_up(judge, verdict, "unmeasured"), True, verdict.prompts)


def _summed_up(judge: CheckedJudge, verdict: Verdict, provenance: str) -> JudgeRun:
    judged = sum(score is not None for score in verdict.scores)
    return JudgeRun(judge.judge.name, judged, verdict.prefix_tokens, verdict.decoded_tokens, provenance)


def bar_for(judged: Judged | None, config: Config, tuning: Tuning) -> float:
    return tuning.bar(config, bool(judged and judged.decides))
