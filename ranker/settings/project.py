"""Which project a folder belongs to, and which other checkouts are the same project. Git is not run."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from memory_index.base.text import absolute, expand_home

PROJECT_FILE = ".memhint.toml"
MEMORY_PLACES = (".pi/memory", ".serena/memories", "memory-bank", "MEMORY.md")
WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Checkout:
    start: Path  # where the user or the agent began
    root: Path
    repository: Path  # what all its worktrees have in common: the main checkout, or a bare repository
    main: Path  # the checkout that has the files which git does not track

    @property
    def levels(self) -> list[Path]:
        """List the folders from the root down to the start, such as a monorepo's package."""
        return [folder for folder in reversed([self.start, *self.start.parents]) if folder.is_relative_to(self.root)]

    @property
    def is_repository(self) -> bool:
        return (self.root / ".git").exists()

    @property
    def is_home(self) -> bool:
        """Tell whether the root holds all of the user's files, so that nothing in it is one project's."""
        return Path.home().resolve().is_relative_to(self.root)

    @property
    def is_linked(self) -> bool:
        return not self.repository.is_relative_to(self.root)

    def owns(self, path: Path) -> bool:
        is_project = (self.is_repository or _has_marker(self.root)) and not self.is_home
        return is_project and any(self.root in spelled.parents for spelled in (path, path.parent.resolve() / path.name))

    def contains(self, path: Path) -> bool:
        """Tell whether a path stays in the project when its links are followed."""
        return any(map(Path(os.path.realpath(path)).is_relative_to, (self.root, self.main)))

    def locate(self, name: str | Path) -> Path:
        """Find a setting's path. A worktree uses its own copy, or else the main checkout's."""
        path = absolute(self.root / expand_home(name))
        top = next((top for top in (self.root, self.main) if path.is_relative_to(top)), None)
        if not top or self.main == self.root:
            return path
        inner = path.relative_to(top)
        fixed = Path(*takewhile(lambda part: not WILDCARD.search(part), inner.parts))
        for own in (self.root, self.main):
            if os.path.lexists(own / fixed) and (own == top or self.contains(own / inner)):
                return own / inner
        return path

    def other_worktrees(self) -> list[Path]:
        common = self.repository / ".git" if (self.repository / ".git").is_dir() else self.repository
        linked = _worktrees(common).values() if self.is_repository else ()
        return [tree for tree in dict.fromkeys([self.main, *linked]) if tree != self.root]


def find_checkout(start: Path) -> Checkout:
    start = start.resolve()
    root = project_root(start)
    if link := _named_in(root / ".git"):
        common = link.parent.parent
        # The repository must name this folder in return, or an unpacked archive could claim any project's memory.
        if link.parent.name == "worktrees" and _named_in(link / "gitdir") == root / ".git":
            if common.name == ".git":
                return Checkout(start, root, common.parent, common.parent)
            return Checkout(start, root, common, _on_default_branch(common) or root)
        if link.parent == root:  # the folder that holds a bare repository and its worktrees
            return Checkout(start, root, link, root)
    return Checkout(start, root, root, root)


def project_root(start: Path) -> Path:
    """Find the enclosing repository; outside one, the nearest folder with a project config or a memory folder."""
    folders = [start, *start.parents]
    if repository := next((folder for folder in folders if (folder / ".git").exists()), None):
        return repository
    below_home = folders[: folders.index(Path.home())] if Path.home() in folders else folders
    return next(filter(_has_marker, below_home), start)


def _has_marker(folder: Path) -> bool:
    return any((folder / name).exists() for name in (PROJECT_FILE, *MEMORY_PLACES))


def _worktrees(common: Path) -> dict[Path, Path]:
    """List the linked worktrees, by the folder in which the repository keeps track of each."""
    return {file.parent: back.parent for file in sorted(common.glob("worktrees/*/gitdir")) if (back := _named_in(file))}


def _on_default_branch(bare: Path) -> Path | None:
    branch = _line(bare / "HEAD")
    return next((tree for own, tree in _worktrees(bare).items() if branch and _line(own / "HEAD") == branch), None)


def _named_in(file: Path) -> Path | None:
    name = _line(file).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(file.parent / name)) if name and "\0" not in name else None


def _line(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip() if file.is_file() else ""
    return ""
