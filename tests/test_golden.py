"""The ranking of the example cases with the real embedder, pinned.

After a change that is meant to move it, write the file again and read its diff:
    UPDATE_GOLDEN=1 python3 run.py test tests/test_golden.py
"""

import json
import os
from pathlib import Path

import pytest
from helpers import EXAMPLES, ROOT

from ranker import Ranker

GOLDEN = ROOT / "tests/data/golden.json"
MEMORY = EXAMPLES / "memory"
# CPUs round differently, and a stored vector has 8 bits a dimension.
NEAR = {"rel": 0.03, "abs": 2e-4}


def example_states():
    for case in map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines()):
        yield case["id"], case["query"], case["kind"]
    for name, kind in (("first-message.txt", "cold"), ("compaction-state.md", "compaction")):
        yield name, (EXAMPLES / name).read_text(), kind


def top_scores(count):
    """For each state, the scores of its best blocks, best first."""
    with Ranker(MEMORY, judge="none") as ranker:
        return {
            name: {
                f"{Path(result.path).relative_to(MEMORY).as_posix()}:{result.start_line}": round(result.score, 4)
                for result in ranker.rank(text, kind, top=count).results
            }
            for name, text, kind in example_states()
        }


def test_the_top_five_and_their_scores_are_as_pinned(real_models):
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(json.dumps(top_scores(5), indent=1) + "\n")
    golden, found = json.loads(GOLDEN.read_text()), top_scores(8)
    assert found.keys() == golden.keys()
    for name, pinned in golden.items():
        # Blocks that tie within the tolerance may swap places, so each block and each place is compared by its score.
        assert {block: found[name].get(block) for block in pinned} == pytest.approx(pinned, **NEAR), name
        assert list(found[name].values())[:5] == pytest.approx(list(pinned.values()), **NEAR), name
