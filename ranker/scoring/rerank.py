"""The judge's part: what it is shown, and the columns that its verdicts add to the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from memory_index.base import Run, Split
from memory_index.base.arrays import Floats, sigmoid
from ranker.judges import DESCRIPTIONS, Prompts, Verdict
from ranker.judges.checks import CheckedJudge
from ranker.judges.listing import as_digit
from ranker.results import JudgeRun
from ranker.scoring.context import CONTEXT
from ranker.scoring.model import RULES, Table
from ranker.scoring.pointers import RankedNote
from ranker.search.blocks import candidates_of
from ranker.state.query import Query
from ranker.tuning import JudgeEvaluation, JudgeWeights


@dataclass(frozen=True)
class Verdicts:
    """A judge's answers, for the rows of a table. NaN stands for a note that it did not score."""

    raw: Floats  # (pool,)
    ratings: Floats  # (pool,): from 0 to 9, be that its digit or its chance of "yes"

    @classmethod
    def of(cls, raw: Floats, is_listed: bool) -> "Verdicts":
        return cls(raw, as_digit(raw) if is_listed else 9 * sigmoid(raw))

    def cautious(self, table: Table, weight: float) -> JudgeWeights:
        """Make weights that only reorder the notes, since raw scores mean different things in different models."""
        mean, verdict = float(np.nanmean(self.raw)), weight / (float(np.nanstd(self.raw)) or 1)
        bar = mean + table.neutral(verdict * np.nan_to_num(self.raw - mean)) / verdict
        return JudgeWeights(1, 1, verdict, bar)


@dataclass(frozen=True)
class Judged:
    run: JudgeRun
    prompts: Callable[[], Prompts] | None
    table: Table | None = None  # this and the verdicts are the cascade's
    verdicts: Verdicts | None = None
    notes: list[RankedNote] | None = None  # by the descriptions strategy


def with_verdicts(table: Table, verdicts: Verdicts, weights: JudgeWeights) -> Table:
    """Add the judge's columns. A note that it did not score gets the mean of the others."""
    said = verdicts.ratings if weights.is_rating else verdicts.raw
    mean = float(np.nanmean(said))
    columns = {
        "judge": np.append(np.nan_to_num(said, nan=mean), weights.bar),
        "judge_overall": np.append(np.full(len(said), mean), 0),
        "judge_says_no": np.append(np.zeros(len(said)), weights.is_rating and np.nanmax(said).round() == 0),
    }
    scaled = {
        name: weight * (weights.context if name in CONTEXT else weights.topic) for name, weight in table.weights.items()
    }
    own = {"judge": weights.verdict, "judge_overall": weights.overall}
    return replace(table, columns=table.columns | columns, weights=scaled | RULES | own, lift=table.lift + weights.lift)


def rerank(table: Table, judge: CheckedJudge, evaluation: JudgeEvaluation | None, run: Run) -> Judged | None:
    """Show the judge the cards of the leading notes. Return None if its answer cannot be used."""
    search, profile = table.pool.search, judge.judge.profile
    rows = [row for row in table.order if not table.columns["set_aside"][row]][: profile.shortlist]
    cards = [candidates_of(search, int(table.pool.numbers[row]))[0].card_for(search.query) for row in rows]
    state = _redacted(search.query).for_judge(profile.state_characters)
    if not (verdict := judge.ask(state, list(map(search.query.state.without_secrets, cards)), run)):
        return None
    raw = np.full(len(table.pool.numbers), np.nan)
    raw[rows] = np.array(verdict.scores, float)
    verdicts = Verdicts.of(raw, verdict.is_listed)
    measured = evaluation and evaluation.weights
    weights = measured or (table.strong_judge if judge.is_strong else verdicts.cautious(table, judge.weight))
    about = _summed_up(judge, verdict, "measured" if measured else profile.provenance)
    return Judged(about, verdict.prompts, with_verdicts(table, verdicts, weights), verdicts)


def by_descriptions(table: Table, judge: CheckedJudge, split: Split, run: Run) -> Judged | None:
    """Show the judge the description of every block, and take its chance of "yes" for the score."""
    search = table.pool.search
    # Likely blocks go first, which matters only if the deadline cuts the run short.
    notes = [own for number in table.ranked_numbers if (own := candidates_of(search, number))]
    blocks = (
        [own[0].as_whole_note() for own in notes] if split is Split.NOTES else [one for own in notes for one in own]
    )
    blocks.sort(key=lambda block: block.margin > 0)
    state = _redacted(search.query).for_judge(DESCRIPTIONS.limits(judge.judge.profile).state_characters, is_raw=True)
    shown = [search.query.state.without_secrets(block.description()) for block in blocks]
    if not (verdict := judge.ask(state, shown, run, DESCRIPTIONS)):
        return None
    may_hint = not search.query.is_small_talk
    ranked = [
        RankedNote([block], 0 if said is None else may_hint * float(sigmoid(said)), {"judge": 1}, said)
        for block, said in zip(blocks, verdict.scores, strict=True)
    ]
    return Judged(_summed_up(judge, verdict, "unmeasured"), verdict.prompts, notes=ranked)


def _redacted(query: Query) -> Query:
    """Give the query as any judge sees it. A local one cuts it too, and its prompts may go into a bundle."""
    return Query(query.state.redacted())


def _summed_up(judge: CheckedJudge, verdict: Verdict, provenance: str) -> JudgeRun:
    judged = sum(score is not None for score in verdict.scores)
    return JudgeRun(judge.judge.name, judged, verdict.prefix_tokens, verdict.decoded_tokens, provenance)
