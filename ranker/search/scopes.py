"""Which notes a scope speaks for, by the files in the request, and which it rules out, by the project."""

from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from memory_index.base import MemhintError
from memory_index.base.text import expand_home
from memory_index.corpus import Corpus
from memory_index.hiding import compile_globs
from memory_index.index import Snapshot
from memory_index.parse.references import FILE
from memory_index.terms import terms
from ranker.state.query import Query

_MOST_FILES = 20
_ANY_FILE = "any/file.whatever"


def governing(corpus: Corpus, request: str) -> dict[int, str]:
    """Find the notes whose globs match a file in the request, each with that file. A glob for all says nothing."""
    files = (
        [file.replace("\\", "/").removeprefix("@") for file in FILE.findall(request)[-_MOST_FILES:]]
        if corpus.globs
        else []
    )
    # Where a path begins is unknown, as it may be absolute.
    ends = {"/".join(parts[at:]): file for file in files for parts in [file.split("/")] for at in range(len(parts))}
    found = {}
    for note, globs in corpus.globs.items() if ends else ():
        with suppress(MemhintError):
            patterns = compile_globs(tuple(globs))
            if not patterns.match_file(_ANY_FILE) and (end := next(filter(patterns.match_file, ends), None)):
                found[note] = "/".join(ends[end].split("/")[-2:])
    return found


def for_other_projects(snapshot: Snapshot, query: Query) -> list[int]:
    """List the passages that were learnt in another project, unless the state names that one."""
    corpus, checkouts = snapshot.corpus, snapshot.sources.hiding.checkouts

    @cache
    def is_meant(folder: str) -> bool:
        path, name = expand_home(folder), terms(PurePosixPath(folder).name)
        # A worktree or another clone has the project's name somewhere in its path.
        is_here = any(
            own.is_relative_to(path) or path.is_relative_to(own) or own.name in path.parts for own in checkouts
        )
        return is_here or not name or name[0] in query.term_weights

    def is_in_the_project(passage: int) -> bool:
        return any(map(Path(corpus.files[corpus.notes[passage]].real).is_relative_to, checkouts))

    others = (at for at, folders in corpus.folders.items() if checkouts and not any(map(is_meant, folders)))
    return [at for at in others if not is_in_the_project(at)]
