"""The ranking of the example cases with the real embedder, with and without a past, pinned.

After a change that is meant to move it, write the file again and read its diff:
    UPDATE_GOLDEN=1 python3 run.py test tests/test_golden.py
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import EXAMPLES, ROOT

from memory_index.base import Run
from memory_index.sources import Sources
from ranker import pipeline
from ranker.judges.policy import PATIENT
from ranker.request import Request
from ranker.settings.config import Config
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Change, Past, PastRead
from ranker.workspace import Workspace

GOLDEN = ROOT / "tests/data/golden.json"
MEMORY = EXAMPLES / "memory"
# The embedder runs in 8 bits, which CPUs and builds of onnxruntime round differently: 4% was seen between two builds.
NEAR = {"rel": 0.08, "abs": 2e-4}
NOW, DAY = 1e9, 24 * 3600
SOURCE = str(ROOT / "orders.py")
READS = {"postgres-migrations.md": (1, 2, 9), "label-printing.md": (0.2,), "webhook-signatures.md": (20, 30, 40, 50)}
PAST = Past(
    tuple(PastRead(NOW - ago * DAY, str(ago), str(MEMORY / note)) for note, days in READS.items() for ago in days),
    (Change(NOW - 3 * DAY, (str(MEMORY / "webhook-idempotency.md"),), (SOURCE,)),),
)


def example_states():
    for case in map(json.loads, (EXAMPLES / "cases.jsonl").read_text().splitlines()):
        yield case["id"], State.from_text(case["query"], Kind(case["kind"]))
    yield "first-message.txt", State.from_text((EXAMPLES / "first-message.txt").read_text(), Kind.COLD)
    yield "compaction-state.md", State.from_text((EXAMPLES / "compaction-state.md").read_text(), Kind.COMPACTION)


def situations():
    for name, state in example_states():
        yield name, state, NO_PAST
    for name, state in (*list(example_states())[::3], ("vague", State.from_text("carry on", Kind.COLD))):
        if state.kind is Kind.COMPACTION:
            yield f"{name}, with files", replace(state, files=(SOURCE,), notes_read=(PAST.reads[0].note,)), PAST
        yield f"{name}, with a past", state, PAST


def top_scores(count):
    """For each situation, the scores of its best blocks, best first."""
    found = {}
    with Workspace(Config(judge="none")) as workspace:
        for name, state, past in situations():
            request = Request(state, Sources((MEMORY,)), PATIENT, count, past=past, asked_at=NOW)
            found[name] = {
                f"{Path(one.path).relative_to(MEMORY).as_posix()}:{one.start_line}-{one.end_line}": round(one.score, 4)
                for one in pipeline.rank(workspace, request, Run()).ranking.results
            }
    return found


def test_the_top_five_and_their_scores_are_as_pinned(real_models):
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(json.dumps(top_scores(5), indent=1) + "\n")
    golden, found = json.loads(GOLDEN.read_text()), top_scores(8)
    assert found.keys() == golden.keys()
    for name, pinned in golden.items():
        # Blocks that tie within the tolerance may swap places, so each block and each place is compared by its score.
        assert {block: found[name].get(block) for block in pinned} == pytest.approx(pinned, **NEAR), name
        assert list(found[name].values())[:5] == pytest.approx(list(pinned.values()), **NEAR), name
