"""The same cases against smaller and larger memories."""

import ast
import copy
import random
import sysconfig
import warnings
from itertools import compress
from pathlib import Path

import numpy as np

from memory_index.base.text import path_key
from memory_index.corpus import Corpus
from memory_index.index import Snapshot
from memory_index.sources import NoteFile, Sources
from ranker import storage
from ranker.evaluate.suite import Case, Collection

FEW_NOTES, MANY_NOTES = 5, 5000


def few_notes(files: list[NoteFile], case: Case) -> list[NoteFile]:
    """Choose up to two of the case's relevant notes, and random others."""
    chance = random.Random(case.id)
    ordered = sorted(files, key=lambda file: (-case.relevant.get(path_key(file.name), 0), chance.random()))
    relevant = ordered[: min(2, len(case.relevant))]
    return relevant + ordered[len(case.relevant) :][: FEW_NOTES - len(relevant)]


def with_padding(collections: list[Collection]) -> Collection:
    """Put all the collections' notes together with the docstrings of Python's standard library."""
    return Collection("all", Sources((_padding(), *(collection.memory for collection in collections))), [])


def padded(everything: Snapshot, collection: Collection) -> Snapshot:
    """Narrow a snapshot of `with_padding` to one collection's notes, and the docstrings."""
    files = everything.corpus.files
    own, extra = (
        [file for file in files if Path(file.path).is_relative_to(at)] for at in (collection.memory, _padding())
    )
    return narrowed(everything, (own + extra)[:MANY_NOTES])


def _padding() -> Path:
    folder, library = storage.cache() / "padding", Path(sysconfig.get_path("stdlib"))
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


def narrowed(snapshot: Snapshot, files: list[NoteFile]) -> Snapshot:
    """Make a snapshot that holds only some of the notes."""
    whole, wanted = snapshot.corpus, {file.path for file in files}
    is_kept = np.array([file.path in wanted for file in whole.files])  # (notes,)
    passages = is_kept[whole.notes]
    term_counts = np.diff(whole.posting_ends, prepend=0)
    postings, sizes = np.repeat(passages, term_counts), np.bincount(whole.notes)[is_kept]
    part = copy.copy(snapshot)
    part.corpus = Corpus(
        files=list(compress(whole.files, is_kept)),
        ids=list(compress(whole.ids, is_kept)),
        starts=np.cumsum(sizes) - sizes,
        notes=np.repeat(np.arange(len(sizes)), sizes),
        keys=whole.keys[passages],
        lengths=whole.lengths[passages],
        posting_ends=np.cumsum(term_counts[passages]),
        terms=whole.terms[postings],
        counts=whole.counts[postings],
    )
    return part
