"""Fit the linear head that reads a small judge's hidden states, and measure it leave-one-bank-out.

    python benchmarks/fit_head.py SUITE --weights DIR [--judge NAME] [--write]

About 600 tokens a case. Hidden states are cached, so a run resumes.
"""

import argparse
import base64
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from shortlists import (
    JUDGE_ALONE,
    NOTE_TOKENS,
    PASSAGES,
    STATE_TOKENS,
    WEIGHTS,
    Sample,
    held_out_gains,
    held_out_scores,
    ridge,
    shortlists,
)

from memory_index.arrays import Floats, unit
from ranker import storage
from ranker.catalogue import Profile, catalogue, data_path
from ranker.evaluate.metrics import estimate, paired
from ranker.evaluate.suite import load_suite
from ranker.judges.cache import ScoreCache
from ranker.judges.local import LocalJudge
from ranker.llama.context import Context, Outputs
from ranker.llama.fetch import fetch, locate
from ranker.llama.model import open_model
from ranker.llama.readings import Reading

LAYERS = (12, 16, 20, 24, 28, 31)
PENALTY = 3.0


class Recorder(Reading):
    outputs = Outputs(layers=LAYERS)

    def __init__(self) -> None:
        self.states: list[Floats] = []

    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        self.states.append(context.hidden_states(at))
        return 0.0


def hidden_states(judge: LocalJudge, sample: Sample) -> Floats:
    """A row for each passage: its layers' unit vectors, end to end."""
    cache, recorder = ScoreCache(storage.cache(), "hidden-states"), Recorder()
    prefix, branches = judge.prefix(sample.state, STATE_TOKENS)[0], [judge.branch(text) for text in sample.passages]
    key = (judge.name, LAYERS, prefix)
    missing = [branch for branch in branches if cache.get(*key, branch) is None]
    judge.forker.run(prefix, missing, recorder)
    for branch, state in zip(missing, recorder.states, strict=True):
        cache.put(base64.b64encode(state.astype("<f4").tobytes()).decode(), *key, branch)
    kept = (np.frombuffer(base64.b64decode(cache.get(*key, branch)), "<f4") for branch in branches)
    return np.stack([unit(state.reshape(len(LAYERS), -1)).ravel() for state in kept])


def by_group(samples: list[Sample], values: Iterable[float]) -> dict[str, list[float]]:
    groups: dict[str, list[float]] = defaultdict(list)
    for sample, value in zip(samples, values, strict=True):
        groups[sample.trial.case.group].append(value)
    return groups


def show(name: str, samples: list[Sample], gains: Iterable[float]) -> None:
    figures = paired(list(by_group(samples, gains).values()))
    print(name, "{mean:+.3f} [{low:+.3f}, {high:+.3f}], {wins} wins, {losses} losses".format(**figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--judge", default="smollm2-360m")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    samples = shortlists(load_suite(arguments.suite), arguments.weights)
    asked = Profile("few-shot", PASSAGES, STATE_TOKENS, NOTE_TOKENS)
    with closing(LocalJudge(arguments.judge, open_model(fetch(locate(arguments.judge), "always")), asked)) as judge:
        states = [hidden_states(judge, sample) for sample in samples]

    pairs = list(zip(samples, held_out_scores(states, samples, PENALTY), strict=True))
    table = np.array([[sample.gain(scores, weight) for weight in WEIGHTS] for sample, scores in pairs])
    show("its order alone:", samples, (sample.gain(scores, JUDGE_ALONE) for sample, scores in pairs))
    for weight, column in zip(WEIGHTS[1:], table.T[1:], strict=True):
        show(f"weight {weight}:", samples, column)
    show("held-out weight:", samples, held_out_gains(samples, table))
    shipped = catalogue().profiles[arguments.judge]
    pairs = [(sample, scores[: shipped.shortlist]) for sample, scores in pairs]
    show("as in the catalogue:", samples, (sample.gain(scores, shipped.weight) for sample, scores in pairs))
    groups = by_group(samples, (sample.ndcg(scores, shipped.weight) for sample, scores in pairs))
    print(estimate(list(groups.values())), {name: round(float(np.mean(own)), 3) for name, own in groups.items()})

    if arguments.write:
        head = ridge(states, samples, PENALTY).reshape(len(LAYERS), -1)
        saved = {"version": 1, "layers": LAYERS, "weights": head.round(3).tolist()}
        data_path(f"{arguments.judge}-head.json").write_text(json.dumps(saved, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
