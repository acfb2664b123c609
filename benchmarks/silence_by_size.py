"""Does the silence bar hold for 5 notes, and for 5,000?

    python benchmarks/silence_by_size.py SUITE --weights DIR

The model-labelled cases and foreign compaction states are put to five notes of their collection, to all of it, and
to it padded to 5,000 notes with the docstrings of Python's standard library.
"""

import argparse
import ast
import random
import sysconfig
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from resize import few_notes, narrowed

from memory_index.sources import Sources
from ranker import storage
from ranker.cli.work import working
from ranker.evaluate.arms import Product, pin
from ranker.evaluate.metrics import case_metrics
from ranker.evaluate.suite import FOREIGN, Collection, load_suite, with_foreign_states
from ranker.settings.config import Config

MANY_NOTES = 5000
FOREIGN_STATES = 10


def write_padding(folder: Path) -> Path:
    library = Path(sysconfig.get_path("stdlib"))
    docstrings: dict[str, str] = {}
    for path in [] if folder.exists() else sorted(library.rglob("*.py")):
        if {"site-packages", "test", "tests"}.isdisjoint(path.relative_to(library).parts):
            with warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(path.read_bytes()))
            for node in nodes:
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and len(text := ast.get_docstring(node) or "") > 40:
                    docstrings[f"{path.stem}-{node.name}"] = text[:400]
    for name in random.Random(0).sample(sorted(docstrings), min(MANY_NOTES, len(docstrings))):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text(docstrings[name], encoding="utf-8")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--weights", type=Path, required=True)
    arguments = parser.parse_args()
    collections = with_foreign_states(load_suite(arguments.suite), FOREIGN_STATES)
    collections = [
        collection for collection in collections if any(case.labels == "model-labelled" for case in collection.cases)
    ]
    padding = write_padding(storage.cache() / "padding")
    rates: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    every = Collection("all", Sources((padding, *(collection.memory for collection in collections))), [])
    with working(Config()) as (workspace, run), pin(workspace, every, run) as pinned:
        arm, files = Product(run, held_out=arguments.weights), pinned.notes.corpus.files
        extra = [file for file in files if Path(file.path).is_relative_to(padding)]
        for collection in collections:
            own = [file for file in files if Path(file.path).is_relative_to(collection.memory)]
            for case in (case for case in collection.cases if case.labels in ("model-labelled", FOREIGN)):
                sizes = {"5": few_notes(own, case), "its own": own, "5,000": (own + extra)[:MANY_NOTES]}
                for size, chosen in sizes.items():
                    outcome = arm(replace(pinned, collection=collection, notes=narrowed(pinned.notes, chosen)), case)
                    assert outcome
                    metrics = case_metrics(case.relevant, outcome.notes, outcome.hinted)
                    name = "hint_hit" if case.relevant else "silence"
                    rates[size][name if case.relevant else f"{name}, {case.labels}"].append(metrics[name])
    for size, found in rates.items():
        cells = (f"{name} {np.mean(values):.2f} of {len(values)}" for name, values in found.items())
        print(f"{size} notes: {'; '.join(cells)}")


if __name__ == "__main__":
    main()
