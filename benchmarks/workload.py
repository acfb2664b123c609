"""The job that the speed benchmarks time: a shortlist against a state, and ways of timing it fairly."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranker.llama.model import SLOT, Model, render_chat
from ranker.llama.readouts import LabelOdds

EXAMPLES = Path(__file__).parent.parent / "examples" / "memory"


@dataclass(frozen=True)
class Shortlist:
    name: str
    count: int
    fewest_tokens: int
    most_tokens: int


CARDS, PASSAGES = Shortlist("cards", 20, 30, 50), Shortlist("passages", 25, 40, 70)


@dataclass(frozen=True)
class Workload:
    prefix: list[int]
    branches: list[list[int]]
    reading: LabelOdds

    @property
    def tokens(self) -> int:
        return len(self.prefix) + sum(map(len, self.branches))


def workload(model: Model, state_tokens: int, prompt: str, shown: Shortlist = CARDS) -> Workload:
    """Text from the example notes, in a prompt with one slot for the state and one for a note."""
    text = model.tokenise("\n".join(path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.rglob("*.md"))))
    text *= 1 + (state_tokens + shown.most_tokens * shown.count) // len(text)
    head, middle, tail = map(model.tokenise_markup, render_chat(model, [prompt]).split(SLOT))
    lengths = np.random.default_rng(0).permutation(
        np.linspace(shown.fewest_tokens, shown.most_tokens, shown.count, dtype=int)
    )
    branches = [text[state_tokens + shown.most_tokens * at :][:length] + tail for at, length in enumerate(lengths)]
    reading = LabelOdds(model.tokenise("Yes")[:1], model.tokenise("No")[:1])
    return Workload(model.with_bos(head) + text[:state_tokens] + middle, branches, reading)


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def side_by_side(methods: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each method's median seconds. They take turns, so that a change in the machine's load meets them all."""
    times: dict[str, list[float]] = {name: [] for name in methods}
    for turn in range(rounds):
        for name in list(methods)[:: -1 if turn % 2 else 1]:
            times[name].append(seconds_of(methods[name]))
    return {name: statistics.median(values) for name, values in times.items()}
