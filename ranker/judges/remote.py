"""Judges that run elsewhere: how text is cut for them, and the agent's own model as one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from memory_index.base import Deadline
from memory_index.base.text import opening_and_end, without_markers
from memory_index.redaction import redact
from ranker.backends.relay import Relay
from ranker.hub.spec import Agent, catalogue, parameters_in
from ranker.judges import PROMPT_VERSION, Judge, Task, Verdict, pace
from ranker.judges.listing import Listing

BYTES_PER_TOKEN = 4
THROUGH_THE_AGENT = " through the agent"
_FRAME_TOKENS = 100  # of a prompt's own words


class Backend(Protocol):
    @property
    def answers_all_at_once(self) -> bool:
        """Tell whether the deadline would cost it every score, and not only the last ones."""

    def ask(self, task: Task, state: str, candidates: Sequence[str], deadline: Deadline) -> Verdict: ...


def ask_in_time(
    judge: Judge,
    backend: Backend,
    state: str,
    candidates: Sequence[str],
    deadline: Deadline,
    task: Task,
    only_reads: bool = False,
) -> Verdict:
    """Redact the text, cut it to the judge's limits and to its measured speed, ask, and measure again."""
    sizes = task.limits(judge.profile)
    limit = sizes.note_tokens * BYTES_PER_TOKEN
    state, *safe = (without_markers(redact(text)) for text in (state, *candidates))
    cut = (text.strip().encode(errors="replace")[:limit].decode(errors="ignore") for text in safe)
    shown = [text or "(empty)" for text in cut]
    lengths = [tokens_in(text) for text in shown]
    speedometer = pace.Speedometer(judge.identity, deadline, only_reads)
    affordable = speedometer.affordable - _FRAME_TOKENS
    fitted = opening_and_end(state, pace.state_tokens(sizes.state_tokens, lengths, affordable) * BYTES_PER_TOKEN)
    if backend.answers_all_at_once:
        shown = shown[: pace.candidates_within(lengths, affordable - tokens_in(fitted))]

    began = time.perf_counter()
    verdict = backend.ask(task, fitted, shown, deadline)
    seconds, prefix = time.perf_counter() - began, _FRAME_TOKENS + tokens_in(fitted)
    answered = len(shown) - verdict.scores.count(None) + verdict.undecided
    sent = prefix + sum(lengths[: len(shown)])
    if answered == len(shown):
        speedometer.record(pace.Timing(sent, seconds))
    else:  # with no answer at all, it is taken to have read half of its first request
        first = sent if backend.answers_all_at_once else prefix + lengths[0]
        read = prefix + sum(lengths[:answered]) if answered else first // 2
        speedometer.record_miss(sent, pace.Timing(read, seconds))
    unasked = [None] * (len(candidates) - len(shown))
    return replace(verdict, scores=[*verdict.scores, *unasked], state_was_cut=fitted != state)


def tokens_in(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


class AgentJudge:
    def __init__(self, spec: Agent, relay: Relay) -> None:
        model = spec.model or relay.model.id
        self.name = f"{relay.model.provider}/{model}{THROUGH_THE_AGENT}"
        self.identity = f"{self.name} {PROMPT_VERSION}"
        family = catalogue().family(parameters_in(model), is_reranker=False)
        self.profile = replace(catalogue().families[family], readout="list")
        self._backend = Listing(partial(relay.complete, model))

    def score(self, state: str, candidates: Sequence[str], deadline: Deadline, task: Task) -> Verdict:
        return ask_in_time(self, self._backend, state, candidates, deadline, task)

    def close(self) -> None:
        """Leave the relay to whoever opened it."""
