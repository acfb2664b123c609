"""A project's own documentation: which Markdown files count, and the folders by which they are taken or left.

A name here is a path from the project's root, with forward slashes.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from memory_index.base import Deadline
from memory_index.sources import SHALLOW, is_note_name, is_skipped_folder
from ranker.context.git import ask_git

_TREE = re.compile(
    r"[._]?(?:\w+[-_])?(?:docs?|documentation|spec(?:ification)?s?|plan(?:s|ning)?|notes|wiki|knowledge(?:.?base)?"
    r"|skills|rules|guide(?:line)?s?|handbook|(?:run|play)books?|rfcs?|proposals|designs?|architecture|references?)"
)
# Vendored, generated and test folders, and what a host expands by itself.
_NEVER = re.compile(
    r"(?:^|/)(?:vendor(?:ed)?|(?:third|3rd).?party|bower_components|site-packages|pods|venv|_*generated_*|_build|_site"
    r"|dist|_*fixtures_*|test.?data|__tests__|__snapshots__|\.changeset|(?:issue|pull_request)_template"
    r"|\.[\w-]+/(?:commands?|agents?|prompts|output-styles|worktrees))/"
)
# Inside the documentation, these are subjects like any other.
_BESIDE_THE_CODE = re.compile(r"tests?|e2e|build|out|target|coverage|external|deps|examples?|samples?|templates?|tmp")
_BOILERPLATE = re.compile(
    r"(?:CLAUDE|AGENTS|GEMINI|CHANGES|HISTORY|NOTICE|COPYING|LICEN[CS]E[\w-]*"
    r"|(?i:changelog|licen[cs]e|code.of.conduct|(?:issue|pull_request)_template))\."
)
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
_NAMED_ONE_BY_ONE = 20  # git compares each of these with every file that it tracks
_MAX_WALKED = 20_000  # folders, where no repository bounds the project


def is_documentation(name: str, in_tree: bool = False) -> bool:
    *folders, file = name.split("/")
    if _NEVER.search(name.lower()) or _BOILERPLATE.match(file):
        return False
    for at, folder in enumerate(folders, 1):
        if is_skipped_folder("/".join(folders[:at])) or (not in_tree and _BESIDE_THE_CODE.fullmatch(folder.lower())):
            return False
        in_tree = in_tree or bool(_TREE.fullmatch(folder.lower()))
    return is_note_name(file)


def folder_of(name: str) -> str:
    """Give the outermost folder of documentation above a note. A note among source code brings only its neighbours."""
    folders = name.split("/")[:-1]
    depth = next((at for at, folder in enumerate(folders, 1) if _TREE.fullmatch(folder.lower())), None)
    return "/".join(folders[:depth] if depth else [*folders, SHALLOW])


def by_folder(names: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in filter(is_documentation, names):
        found[folder_of(name)].append(name)
    return dict(found)


def notes_in(root: Path, folders: Collection[str], deadline: Deadline) -> dict[str, list[str]]:
    """List the notes of each folder, without those that git ignores or that another repository holds."""
    shallow = {folder: _directly_in(root, folder) for folder in folders if PurePosixPath(folder).name == SHALLOW}
    asked = [folder for folder in folders if folder not in shallow]
    for folder, names in shallow.items():
        parent = folder.removesuffix(SHALLOW)
        asked += [parent] if parent and len(names) > _NAMED_ONE_BY_ONE else names
    output = _not_ignored(root, asked, deadline) if asked else ""
    listed = output.split("\0") if output is not None else _walk(root, asked, deadline)
    found: dict[str, list[str]] = {folder: [] for folder in folders}
    for name in sorted({name for name in listed if is_note_name(name.rpartition("/")[2])}):
        parents = PurePosixPath(name).parents
        for folder in found.keys() & {name, str(parents[0] / SHALLOW), *map(str, parents)}:
            found[folder].append(name)
    return found


def _not_ignored(root: Path, places: list[str], deadline: Deadline) -> str | None:
    # Git's index is slow to load in a big repository, though not as slow as walking all of it twice.
    with_index = "." in places or _may_ignore_a_note(root, places, deadline)
    return ask_git(root, (*_UNTRACKED, "--cached", "--", *places), deadline, with_index=with_index)


def _may_ignore_a_note(root: Path, places: list[str], deadline: Deadline) -> bool:
    """Such a note still counts if it is tracked, which only the index can tell."""
    ignored = ask_git(root, (*_UNTRACKED, "--ignored", "--directory", "--", *places), deadline, with_index=False)
    if ignored is None:  # git may fail when asked about a place inside an ignored folder
        return True
    return any(name.endswith("/") or is_note_name(name.rpartition("/")[2]) for name in ignored.split("\0"))


def _directly_in(root: Path, folder: str) -> list[str]:
    parent = folder.removesuffix(SHALLOW)
    with suppress(OSError):
        return [parent + entry.name for entry in os.scandir(root / parent) if is_note_name(entry.name)]
    return []


def _walk(root: Path, places: list[str], deadline: Deadline) -> Iterator[str]:
    for place in places:
        if (root / place).is_file():
            yield place
        for path, inner, files in islice(os.walk(root / place), _MAX_WALKED):
            if deadline.passed:
                return
            folder = Path(path).relative_to(root).as_posix()
            inner[:] = [name for name in inner if not is_skipped_folder(f"{folder}/{name}")]
            if folder != "." and os.path.lexists(Path(path, ".git")):
                inner.clear()
            else:
                yield from (f"{folder}/{file}".removeprefix("./") for file in files)
