"""Screen ways of asking a small judge, on 60 fixed cases with six passages each.

    python benchmarks/judge_ideas.py SUITE [--judge SPEC] [--idea NAME]...

Each idea's scores are fused with retrieval at a weight chosen leave-one-bank-out, and compared with retrieval alone,
case by case. Model outputs are cached, so a run resumes and several processes can share the ideas.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from shortlists import (
    JUDGE_ALONE,
    NOTE_TOKENS,
    STATE_TOKENS,
    WEIGHTS,
    Sample,
    held_out_gains,
    held_out_scores,
    shortlists,
)

from memory_index.arrays import Floats, unit
from ranker import storage
from ranker.evaluate.metrics import estimate
from ranker.evaluate.suite import Bank, load_suite
from ranker.judges.cache import ScoreCache
from ranker.judges.wording import FEW_SHOT, LIKELIHOOD
from ranker.llama.context import EMBEDDINGS, Context
from ranker.llama.fetch import fetch, locate
from ranker.llama.fork import Forker
from ranker.llama.model import open_model
from ranker.llama.readings import LabelOdds, Likelihood, Reading
from ranker.llama.template import SLOT, render_chat

CASES_PER_GROUP = 10
REQUEST_TOKENS = 48
CLOSE_CALL = 1.0  # the relevance between the top two, beyond which the judge is not asked
HEAD_PENALTY = 3.0
BLANK = "N/A"
REQUEST = f"Project note:\n{SLOT}\n\nA request that this note helps with:"


class HiddenStates(Reading):
    """Keeps each branch's last hidden state, and reads the yes/no odds in the same pass."""

    outputs = EMBEDDINGS

    def __init__(self, odds: LabelOdds) -> None:
        self.states: list[list[float]] = []
        self._odds = odds

    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        self.states.append(context.token_vectors(at + 1)[at].round(3).tolist())
        return self._odds.read(context, at, sequence, following)


class Lab:
    def __init__(self, spec: str) -> None:
        self.spec = spec
        self.model = open_model(fetch(locate(spec), "always"))
        self.forker = Forker(self.model)
        self.cache = ScoreCache(storage.cache(), "judge-ideas")
        self.odds = LabelOdds(self.model.tokenise("Yes")[:1], self.model.tokenise("No")[:1])

    def run(self, prefix: list[int], branches: list[list[int]], reading: Reading) -> tuple[Floats, Floats]:
        key = (self.spec, type(reading).__name__, prefix, branches)
        if (kept := self.cache.get(*key)) is None:
            kept = self.forker.run(prefix, branches, reading), getattr(reading, "states", [])
            self.cache.put(kept, *key)
        return np.array(kept[0]), np.array(kept[1])

    def ask(self, prompt: str, state: str, notes: list[str], reading: Reading) -> tuple[Floats, Floats]:
        head, question, tail = map(self.model.tokenise_markup, prompt.split(SLOT))
        prefix = head + self.model.tokenise(state)[-STATE_TOKENS:] + question
        return self.run(prefix, [self.model.tokenise(note)[:NOTE_TOKENS] + tail for note in notes], reading)

    def yes_no(self, state: str, notes: list[str]) -> Floats:
        return self.ask(render_chat(self.model, FEW_SHOT[-1:]), state, notes, self.odds)[0]

    def few_shot(self, state: str, notes: list[str]) -> tuple[Floats, Floats]:
        prompt = render_chat(self.model, FEW_SHOT)
        return self.ask(prompt, state, notes, HiddenStates(self.odds))

    def likelihood(self, state: str, notes: list[str]) -> Floats:
        return self.ask(LIKELIHOOD, state, [f"\n{note}" for note in notes], Likelihood())[0]

    def request_likelihood(self, state: str, note: str) -> float:
        head, tail = map(self.model.tokenise_markup, REQUEST.split(SLOT))
        request = self.model.tokenise("\n") + self.model.tokenise(state)[-REQUEST_TOKENS:]
        return float(self.run(head + self.model.tokenise(note)[:NOTE_TOKENS] + tail, [request], Likelihood())[0][0])


IDEAS: dict[str, Callable[[Lab, Sample], Floats]] = {
    "likelihood": lambda lab, one: lab.likelihood(one.state, one.passages),
    "likelihood-minus-prior": lambda lab, one: (
        lab.likelihood(one.state, one.passages) - lab.likelihood(BLANK, one.passages)
    ),
    "request-likelihood": lambda lab, one: np.array([lab.request_likelihood(one.state, p) for p in one.passages]),
    "yes-no-description": lambda lab, one: lab.yes_no(one.state, one.descriptions),
    "few-shot": lambda lab, one: lab.few_shot(one.state, one.passages)[0],
    "fitted-head": lambda lab, one: lab.few_shot(one.state, one.passages)[1],
}


def draw_samples(suite: Path) -> list[Sample]:
    banks = load_suite(suite)
    groups: dict[str, list[str]] = defaultdict(list)
    for case in (case for bank in banks for case in bank.cases if case.relevant):
        groups[case.group].append(case.id)
    chosen = {name for ids in groups.values() for name in random.Random(0).sample(ids, min(CASES_PER_GROUP, len(ids)))}
    banks = [Bank(bank.name, bank.sources, [case for case in bank.cases if case.id in chosen]) for bank in banks]
    return shortlists(banks)


def show(name: str, samples: list[Sample], scores: list[Floats]) -> None:
    pairs = list(zip(samples, scores, strict=True))
    table = np.array([[sample.gain(own, weight) for weight in WEIGHTS] for sample, own in pairs])
    is_close = np.array([-np.diff(sample.relevance[sample.shortlist[:2]]) < CLOSE_CALL for sample in samples])
    columns = [
        np.array([sample.gain(own, JUDGE_ALONE) for sample, own in pairs]),
        held_out_gains(samples, table),
        held_out_gains(samples, table * is_close),
    ]
    cells = ("{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**estimate([column.tolist()])) for column in columns)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--judge", default="smollm2-360m")
    parser.add_argument("--idea", action="append", choices=IDEAS)
    arguments = parser.parse_args()
    samples, lab = draw_samples(arguments.suite), Lab(arguments.judge)
    print("| Idea | Its order alone | Held-out weight | Close calls only |")
    for name in arguments.idea or IDEAS:
        scores = [IDEAS[name](lab, sample) for sample in samples]
        if name == "fitted-head":
            scores = held_out_scores([unit(own - own.mean(axis=0)) for own in scores], samples, HEAD_PENALTY)
        show(name, samples, scores)


if __name__ == "__main__":
    main()
