"""Screen ways of asking a small judge, on 60 fixed cases with six passages each.

    python benchmarks/judge_ideas.py SUITE [--judge SPEC] [--idea NAME]...

Each idea's scores are fused with retrieval at a weight chosen leave-one-bank-out, and compared with retrieval alone,
case by case. Model outputs are cached, so a run resumes and several processes can share the ideas.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from memory_index.arrays import Floats, standardise, unit
from memory_index.index import OpenIndex
from ranker import fusion, storage
from ranker.candidates import candidates_of
from ranker.config import Config
from ranker.evaluate.metrics import estimate, ndcg
from ranker.evaluate.prepare import Trial, prepare, use_bank
from ranker.evaluate.suite import Bank, load_suite
from ranker.judges.cache import ScoreCache
from ranker.llama.context import EMBEDDINGS, Context
from ranker.llama.fetch import fetch, locate
from ranker.llama.fork import Forker
from ranker.llama.model import open_model
from ranker.llama.readings import LabelOdds, Likelihood, Reading
from ranker.llama.template import SLOT, render_chat
from ranker.workspace import Workspace

CASES_PER_GROUP = 10
PASSAGES = 6
STATE_TOKENS = 160
NOTE_TOKENS = 96
REQUEST_TOKENS = 48
WEIGHTS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
CLOSE_CALL = 1.0
HEAD_PENALTY = 3.0
BLANK = "N/A"

QUESTION = "Task:\n{}\n\nWould the following note help with this task? Answer Yes or No.\n\nNote:\n{}"
EXAMPLES = [
    QUESTION.format("The upload fails for large files", "Proxy limits\nnginx rejects bodies over 1 MB by default."),
    "Yes",
    QUESTION.format("The upload fails for large files", "File names\nTest files end in _test and sit by the code."),
    "No",
    QUESTION.format("Add a column to the orders table", "Order emails\nThe receipt template is in mail/order.html."),
    "No",
    QUESTION.format("Add a column to the orders table", "Schema changes\nEach needs a migration with a rollback."),
    "Yes",
]
LIKELIHOOD = f"Current task:\n{SLOT}\n\nThe project note that helps with this task:{SLOT}"
REQUEST = f"Project note:\n{SLOT}\n\nA request that this note helps with:"


@dataclass(frozen=True)
class Sample:
    trial: Trial
    relevance: Floats  # of the whole pool
    shortlist: list[int]  # places in the pool
    passages: list[str]
    descriptions: list[str]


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
        return self.ask(render_chat(self.model, [QUESTION.format(SLOT, SLOT)]), state, notes, self.odds)[0]

    def few_shot(self, state: str, notes: list[str]) -> tuple[Floats, Floats]:
        prompt = render_chat(self.model, [*EXAMPLES, QUESTION.format(SLOT, SLOT)])
        return self.ask(prompt, state, notes, HiddenStates(self.odds))

    def likelihood(self, state: str, notes: list[str]) -> Floats:
        return self.ask(LIKELIHOOD, state, [f"\n{note}" for note in notes], Likelihood())[0]

    def request_likelihood(self, state: str, note: str) -> float:
        head, tail = map(self.model.tokenise_markup, REQUEST.split(SLOT))
        request = self.model.tokenise("\n") + self.model.tokenise(state)[-REQUEST_TOKENS:]
        return float(self.run(head + self.model.tokenise(note)[:NOTE_TOKENS] + tail, [request], Likelihood())[0][0])


def state_of(sample: Sample) -> str:
    return sample.trial.query.state


IDEAS: dict[str, Callable[[Lab, Sample], Floats]] = {
    "likelihood": lambda lab, one: lab.likelihood(state_of(one), one.passages),
    "likelihood-minus-prior": lambda lab, one: (
        lab.likelihood(state_of(one), one.passages) - lab.likelihood(BLANK, one.passages)
    ),
    "request-likelihood": lambda lab, one: np.array([lab.request_likelihood(state_of(one), p) for p in one.passages]),
    "yes-no-description": lambda lab, one: lab.yes_no(state_of(one), one.descriptions),
    "few-shot": lambda lab, one: lab.few_shot(state_of(one), one.passages)[0],
    "fitted-head": lambda lab, one: lab.few_shot(state_of(one), one.passages)[1],
}


def draw_samples(suite: Path) -> list[Sample]:
    banks = load_suite(suite)
    groups: dict[str, list[str]] = defaultdict(list)
    for case in (case for bank in banks for case in bank.cases if case.relevant):
        groups[case.group].append(case.id)
    chosen = {name for ids in groups.values() for name in random.Random(0).sample(ids, min(CASES_PER_GROUP, len(ids)))}
    banks = [Bank(bank.name, bank.memory, [case for case in bank.cases if case.id in chosen]) for bank in banks]

    def sample(trial: Trial, index: OpenIndex) -> Sample:
        relevance = fusion.relevance(trial.pool, fusion.choose_weights("minilm-l6", trial.pool).signals)
        shortlist = np.argsort(-relevance, kind="stable")[:PASSAGES].tolist()
        best = [candidates_of(index, trial.pool, int(trial.pool.notes[at]))[0] for at in shortlist]
        passages = [candidate.excerpt(trial.query, NOTE_TOKENS) for candidate in best]
        return Sample(trial, relevance, shortlist, passages, [candidate.description() for candidate in best])

    with Workspace(Config()) as workspace:
        return [use_bank(workspace, trial.bank, partial(sample, trial), []) for trial in prepare(workspace, banks, [])]


def gains(sample: Sample, scores: Floats, weight: float, close_call: float = np.inf) -> float:
    """nDCG@5 with the judge, minus that without. Beyond `close_call` between the top two, it is not asked."""
    fused = sample.relevance.copy()
    if fused[sample.shortlist[0]] - fused[sample.shortlist[1]] < close_call:
        fused[sample.shortlist] += weight * standardise(scores)
        fused[sample.shortlist] += 1000  # the judge only reorders the shortlist
    before, after = (
        ndcg(sample.trial.grades[np.argsort(-relevance, kind="stable")], sample.trial.case.relevant.values())
        for relevance in (sample.relevance, fused)
    )
    return after - before


def head_scores(samples: list[Sample], states: list[Floats]) -> list[Floats]:
    """Ridge regression from hidden states to grades, both centred within each case, fitted on the other projects."""
    rows = [unit(state - state.mean(axis=0)) for state in states]
    grades = [sample.trial.grades[sample.shortlist] for sample in samples]
    scores = []
    for sample, own in zip(samples, rows, strict=True):
        rest = [at for at, other in enumerate(samples) if other.trial.bank.project != sample.trial.bank.project]
        seen = np.concatenate([rows[at] for at in rest])
        wanted = np.concatenate([grades[at] - grades[at].mean() for at in rest])
        scores.append(own @ seen.T @ np.linalg.solve(seen @ seen.T + HEAD_PENALTY * np.eye(len(seen)), wanted))
    return scores


def held_out(samples: list[Sample], scores: list[Floats], close_call: float) -> list[float]:
    """Each case's gain, at the weight that did best on the other projects."""
    table = np.array(
        [[gains(*pair, weight, close_call) for weight in WEIGHTS] for pair in zip(samples, scores, strict=True)]
    )
    projects = np.array([sample.trial.bank.project for sample in samples])
    return [row[table[projects != project].mean(axis=0).argmax()] for row, project in zip(table, projects, strict=True)]


def show(name: str, samples: list[Sample], scores: list[Floats]) -> None:
    columns = [
        [gains(*pair, 1000) for pair in zip(samples, scores, strict=True)],
        [gains(*pair, 0.2) for pair in zip(samples, scores, strict=True)],
        held_out(samples, scores, np.inf),
        held_out(samples, scores, CLOSE_CALL),
    ]
    cells = ("{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**estimate([column])) for column in columns)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--judge", default="smollm2-360m")
    parser.add_argument("--idea", action="append", choices=IDEAS)
    arguments = parser.parse_args()
    samples, lab = draw_samples(arguments.suite), Lab(arguments.judge)
    print("| Idea | Its order alone | Weight 0.2 | Held-out weight | Close calls only |")
    for name in arguments.idea or IDEAS:
        scores = [IDEAS[name](lab, sample) for sample in samples]
        show(name, samples, head_scores(samples, scores) if name == "fitted-head" else scores)


if __name__ == "__main__":
    main()
