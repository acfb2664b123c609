"""What a judge is shown of a candidate, and whether its answer can be used."""

import math
from collections.abc import Callable

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.base.deadline import Deadline
from ranker.errors import ModelError
from ranker.judges import FEWEST_JUDGED, Prompts, Seat
from ranker.judges.canaries import fault_in
from ranker.results import JudgeRun
from ranker.scoring.candidates import Candidate
from ranker.state.query import Query


def shown_of(candidate: Candidate, query: Query, seat: Seat) -> str:
    excerpt = candidate.excerpt(query, seat.judge.profile.note_tokens)
    said = candidate.block.description if candidate.block.described_by != "extract" else ""
    return "\n".join(filter(None, [candidate.file.name, said, excerpt])) if seat.judge.profile.leads else excerpt


def ask(
    seat: Seat, query: Query, shown: list[str], deadline: Deadline, warnings: list[str]
) -> tuple[Floats, JudgeRun, Callable[[], Prompts] | None] | None:
    """The judge's scores, with NaN for what it did not reach. None if they cannot be used."""
    judge = seat.judge
    try:
        verdict = judge.score(query.state, shown, deadline)
    except ModelError as error:
        warnings.append(seat.excuse(str(error)))
        return None
    known = [score for score in verdict.scores if score is not None]
    # Notes that begin alike may rightly score alike, so only different openings can show a constant judge.
    distinct = {text[:60]: score for text, score in zip(shown, verdict.scores, strict=True) if score is not None}
    # A Jev service rounds its answers, so when no note fits they may rightly all be 0.
    compared = [] if judge.profile.readout == "noul" else list(distinct.values())
    if fault := fault_in(compared if all(map(math.isfinite, known)) else known):
        warnings.append(seat.excuse(f"{judge.name} is disabled, because {fault}."))
        return None
    if len(known) < min(FEWEST_JUDGED, len(shown)):
        warnings.append(seat.excuse(f"the deadline left {judge.name} too little time. Allow more, or use a GPU."))
        return None
    if len(known) < len(shown):
        warnings.append(f"The deadline left time to judge only the best {len(known)} of {len(shown)} candidates.")
    if verdict.state_was_cut:
        warnings.append(
            f"The state was cut to its opening and newest part for the judge ({verdict.prefix_tokens} tokens)."
        )
    run = JudgeRun(judge.name, len(known), verdict.prefix_tokens, verdict.decoded_tokens, judge.profile.provenance)
    return np.array([math.nan if score is None else score for score in verdict.scores]), run, verdict.prompts
