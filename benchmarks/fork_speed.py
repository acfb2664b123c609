"""Time 24 branches of 50 to 80 tokens against a 1,000-token state: forked, and with the state recomputed for each.

    python benchmarks/fork_speed.py [--judge SPEC]

The two methods take turns, so that a change in the machine's load meets both. The model is loaded and warm.
"""

import argparse
import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from ranker.llama.fetch import fetch, locate
from ranker.llama.fork import Forker
from ranker.llama.model import open_model
from ranker.llama.readings import LabelOdds, RankHead
from ranker.llama.runtime import thread_count

STATE_TOKENS = 1000
BRANCHES = 24
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--judge", default="smollm2-135m")
    spec = parser.parse_args().judge
    notes = sorted((Path(__file__).parent.parent / "examples" / "memory").rglob("*.md"))

    with open_model(fetch(locate(spec), "always")) as model, closing(Forker(model)) as forker:
        text = model.tokenise("\n".join(path.read_text(encoding="utf-8") for path in notes))
        state = text[:STATE_TOKENS]
        lengths = np.linspace(50, 80, BRANCHES).round().astype(int)
        branches = [text[STATE_TOKENS + 80 * at :][:length] for at, length in enumerate(lengths)]
        reading = RankHead() if model.has_rank_head else LabelOdds(model.tokenise("Yes")[:1], model.tokenise("No")[:1])

        def timed(chosen: list[list[int]]) -> tuple[float, int, list[float | None]]:
            forker.forget()
            began, before = time.perf_counter(), forker.decoded_tokens
            scores = forker.run(state, chosen, reading)
            return time.perf_counter() - began, forker.decoded_tokens - before, scores

        timed(branches)
        forked, recomputed = [], []
        for share in np.array_split(np.arange(BRANCHES), ROUNDS):
            forked.append(timed(branches))
            recomputed += [timed([branches[at]]) for at in share]

    result = {
        "judge": spec,
        "threads": thread_count(),
        "forked_seconds": round(float(np.mean([seconds for seconds, _, _ in forked])), 2),
        "recomputed_seconds": round(sum(seconds for seconds, _, _ in recomputed), 2),
        "forked_tokens": forked[0][1],
        "recomputed_tokens": sum(tokens for _, tokens, _ in recomputed),
        "largest_score_difference": float(np.abs(np.array(forked[0][2]) - [run[2][0] for run in recomputed]).max()),
    }
    speed_up = sum(run[0] for run in recomputed) / np.mean([run[0] for run in forked])
    print(f"Forking is {speed_up:.1f} times as fast as recomputing the state.")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
