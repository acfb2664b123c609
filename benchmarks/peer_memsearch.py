"""Run memsearch beside memhint's arms, on the same cases and the same hint size.

    pip install "memsearch[local]"
    python benchmarks/peer_memsearch.py SUITE [--weights DIR] [--foreign N] [--json FILE]

memsearch gets its local default: hybrid BM25 and all-MiniLM-L6-v2 in Milvus Lite. Its notes rank as their best chunk.
"""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from memsearch import MemSearch

from memory_index.base.text import path_key
from ranker.cli.evaluate import print_report
from ranker.cli.work import working
from ranker.evaluate.arms import DEPTH, NO_JUDGE, ArmResult, Pinned
from ranker.evaluate.run import compare, suite_arms
from ranker.evaluate.suite import Case, load_suite, with_foreign_states
from ranker.settings.config import MAX_POINTERS, Config

CHUNKS = 60  # enough to reach five different notes


class Peer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._engines: dict[str, Any] = {}

    def __call__(self, pinned: Pinned, case: Case) -> ArmResult:
        began, memory = time.perf_counter(), pinned.collection.memory.resolve()
        if pinned.collection.name not in self._engines:
            database = str(self._folder / f"{len(self._engines)}.db")
            # Small batches change no vector, and waste less time on padding.
            engine = MemSearch([memory], embedding_provider="local", milvus_uri=database, embedding_batch_size=4)
            asyncio.run(engine.index())
            self._engines[pinned.collection.name] = engine
        indexing = time.perf_counter() - began  # which is no part of a query
        hits = asyncio.run(self._engines[pinned.collection.name].search(case.state.given, top_k=CHUNKS))
        notes = list(dict.fromkeys(path_key(Path(hit["source"]).relative_to(memory)) for hit in hits))
        return ArmResult(notes[:DEPTH], notes[:MAX_POINTERS], -indexing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--foreign", type=int, default=0)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    collections = with_foreign_states(load_suite(arguments.suite), arguments.foreign)
    with tempfile.TemporaryDirectory() as folder, working(Config()) as (workspace, run):
        arms = suite_arms(workspace, ["none"], False, arguments.weights, run) | {"memsearch": Peer(Path(folder))}
        figures = compare(workspace, collections, arms, run).figures(NO_JUDGE)
    print_report(figures, NO_JUDGE)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
