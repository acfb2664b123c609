"""The job that the speed benchmarks time: 25 blocks against a state, and ways of timing it fairly."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranker.llama.model import SLOT, Model, render_chat
from ranker.llama.readouts import LabelOdds

BLOCKS = 25
EXAMPLES = Path(__file__).parent.parent / "examples" / "memory"


@dataclass(frozen=True)
class Workload:
    prefix: list[int]
    branches: list[list[int]]
    reading: LabelOdds

    @property
    def tokens(self) -> int:
        return len(self.prefix) + sum(map(len, self.branches))


def workload(model: Model, state_tokens: int, prompt: str) -> Workload:
    """Blocks of 40 to 70 tokens from the example notes, in a prompt with one slot for the state and one for a block."""
    text = model.tokenise("\n".join(path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.rglob("*.md"))))
    text *= 1 + (state_tokens + 70 * BLOCKS) // len(text)
    head, middle, tail = map(model.tokenise_markup, render_chat(model, [prompt]).split(SLOT))
    lengths = np.random.default_rng(0).permutation(np.linspace(40, 70, BLOCKS).round().astype(int))
    branches = [text[state_tokens + 70 * at :][:length] + tail for at, length in enumerate(lengths)]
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
