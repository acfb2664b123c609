"""Which folders are a project's memory, and why each is in."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from memory_index.base import NO_DEADLINE, Code, Deadline, NoMemoryError, Notice, Run, Share
from memory_index.base.text import absolute, counted, existing_part, one_line
from memory_index.hiding import Hiding
from memory_index.sources import SHALLOW, Sources, base_of, is_note_name, require_folders
from ranker.context import reads_of
from ranker.folders.documentation import folder_of, is_documentation, notes_in
from ranker.folders.places import agent_places
from ranker.hosts.installer import Place
from ranker.settings.config import Settings
from ranker.settings.project import WILDCARD

_MOST_UNASKED = 5000  # notes in a folder that only a read has brought in


@dataclass(frozen=True)
class Folder:
    path: Path
    reason: str
    notes: tuple[str, ...] | None = None  # the ones that count, by their names inside it; None for all
    sessions: int = 0  # that read from it, if that is why it is in


@dataclass
class Finder:
    settings: Settings
    deadline: Deadline = NO_DEADLINE
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._checkout, self._config = self.settings.checkout, self.settings.config
        self._hiding = Hiding(self.settings.hidden, tuple(dict.fromkeys([self._checkout.root, self._checkout.main])))

    def folders(self, memory: list[Path] | None = None, fallback: Path | None = None) -> list[Folder]:
        """Take the given folders; else the configured or the found ones, with those that the user added."""
        if memory:
            return _each_once([one for path in memory for one in self._named(absolute(path), "given by --memory")])
        config, locate = self._config, self._checkout.locate
        added = [one for name in config.add_memory for one in self._added(locate(name), Path(name).is_absolute())]
        if config.memory:
            reason = f"`memory` in {self.settings.origins.get('memory', 'the settings')}"
            return _each_once([*(one for name in config.memory for one in self._named(locate(name), reason)), *added])
        found = self.agents_own(fallback, added)
        return _each_once([*found, *added, *self._read_from([*found, *added])])

    def sources(self, folders: list[Folder], only_existing: bool = False) -> Sources:
        """With `only_existing`, a named folder that its agent has not made yet is passed over."""
        if not folders:
            raise NoMemoryError(self._nothing_found())
        existing = [folder for folder in folders if os.path.exists(base_of(folder.path))]  # noqa: PTH110 - never raises
        if only_existing and not existing:
            raise NoMemoryError(f"The memory folder {folders[0].path} does not exist.")
        folders, config = existing if only_existing else folders, self._config
        found = Sources(
            tuple(folder.path for folder in folders),
            replace(self._hiding, folders=self._every_memory(folders)) if self._hiding.rules else self._hiding,
            config.follow_links,
            project=self._checkout.root,
            listed={folder.path: folder.notes for folder in folders if folder.notes is not None},
            passing=frozenset(folder.path for folder in folders if folder.sessions),
            notices=(*(Notice(one, Code.TO_MEND) for one in self.settings.ignored), *map(Notice, self.warnings)),
        )
        require_folders(found)
        return found

    def agents_own(self, fallback: Path | None = None, added: list[Folder] | None = None) -> list[Folder]:
        """Find the places that are written for agents. A repository cannot lead to one outside itself."""
        found, allowed = [], {os.path.realpath(folder.path) for folder in added or []}
        for place in [*agent_places(self._checkout), *([Place(fallback, "the session's memory")] if fallback else [])]:
            path, is_link = place.path, place.named_in == self._checkout.root
            is_there = os.path.isdir(path) or (is_note_name(path.name) and os.path.isfile(path))  # noqa: PTH112, PTH113
            if not is_there or self.is_skipped(path):
                continue
            if not place.named_in or self._checkout.contains(path) or (is_link and self._config.follow_links):
                found.append(Folder(path, place.reason))
            elif (real := os.path.realpath(path)) not in allowed:
                cause = f"it links out of the project, to {real}" if is_link else f"only {place.named_in} names it"
                fix = "follow_links true" if is_link else f"add_memory {shlex.quote(str(path))}"
                self.warnings.append(f"Skipped {path}: {cause}. To allow that: memhint config set --project {fix}")
        return found

    def is_skipped(self, path: Path) -> bool:
        return self._hiding.skips(path)

    def readers(self) -> dict[str, set[str]]:
        """Find the sessions that read each note of the project's documentation."""
        if not self._config.uses_context or self._checkout.is_home:
            return {}
        found, root = defaultdict(set), os.path.join(self._checkout.root, "")  # noqa: PTH118 - ends with a separator
        for read in reads_of(self._checkout.root, Run(self.deadline.share(Share.CONTEXT))):
            if read.note.startswith(root):
                found[read.note.removeprefix(root).replace(os.sep, "/")].add(read.session)
        return {name: sessions for name, sessions in found.items() if is_documentation(name)}

    def _every_memory(self, folders: list[Folder]) -> tuple[Path, ...]:
        """List the folders that a pattern may have been written for, although another layer has replaced them."""
        names = (name for layer in self.settings.layers.values() for name in (*layer.memory, *layer.add_memory))
        named = (path for name in names for path in matches(self._checkout.locate(name)))
        paths = [*(one.path for one in folders), *named, *(place.path for place in agent_places(self._checkout))]
        return tuple(filter(os.path.isdir, paths))

    def _read_from(self, others: list[Folder]) -> list[Folder]:
        root, taken = self._checkout.root, {folder.path for folder in others}
        readers = {name: own for name, own in self.readers().items() if taken.isdisjoint(holders(root / name))}
        found = []
        for folder, names in self._notes_in(sorted(set(map(folder_of, readers)))).items():
            kept = [name for name in names if is_documentation(name) and not self.is_skipped(root / name)]
            read = [readers[name] for name in kept if name in readers and os.path.lexists(root / name)]
            if (sessions := len(set().union(*read))) and len(kept) <= _MOST_UNASKED:
                reason = f"read in {counted(sessions, 'past session')}"
                found.append(Folder(root / folder, reason, self._inside(root / folder, kept), sessions))
        return found

    def _named(self, path: Path, reason: str) -> list[Folder]:
        """Take a folder whole, or what a pattern matches. A name that exists is no pattern."""
        if not _is_pattern(path):
            return [Folder(path, reason)]
        return self._sifted(path, reason) or [Folder(path, reason)]

    def _added(self, path: Path, must_exist: bool) -> list[Folder]:
        found = self._sifted(path, "added by `add_memory`")
        if must_exist and not found:
            self.warnings.append(f"`add_memory` names {path}, but there is no such folder or note.")
        return [folder for folder in found if not self.is_skipped(folder.path)]

    def _sifted(self, pattern: Path, reason: str) -> list[Folder]:
        """Take the matches, and in the project only their documentation. If that is nothing, the user meant all."""
        checkout, root, paths = self._checkout, self._checkout.root, matches(pattern)
        if _is_pattern(pattern) and checkout.contains(existing_part(pattern)) and not self._config.follow_links:
            paths = list(filter(checkout.contains, paths))
        if not pattern.is_relative_to(root):
            return [Folder(path, reason) for path in paths]
        folders = {path.relative_to(root).as_posix(): path for path in paths}
        depth, found = len(existing_part(pattern).relative_to(root).parts), []
        for folder, names in self._notes_in(folders).items():
            below = {name: "/".join(name.split("/")[depth:]) for name in names if not self.is_skipped(root / name)}
            if kept := [name for name, rest in below.items() if is_documentation(rest, not _is_pattern(pattern))]:
                notes = None if kept == [folder] else self._inside(folders[folder], kept)
                found.append(Folder(folders[folder], reason, notes))
        return found or [Folder(path, reason) for path in paths]

    def _inside(self, folder: Path, names: list[str]) -> tuple[str, ...]:
        depth = len(base_of(folder).relative_to(self._checkout.root).parts)
        return tuple(name.split("/", depth)[-1] for name in names)

    def _notes_in(self, folders: Collection[str]) -> dict[str, list[str]]:
        deadline = self.deadline.share(Share.LIST_FOLDERS)
        found = notes_in(self._checkout.root, folders, deadline)
        if folders and deadline.passed:
            self.warnings.append(f"There was no time to list the notes in {one_line(', '.join(folders), 200)}.")
        return found

    def _nothing_found(self) -> str:
        places = (place.path for place in agent_places(self._checkout) if not os.path.lexists(place.path))
        looked = "".join(f"\n  {path}" for path in places if "memor" in f"{path.parent.name}/{path.name}".lower())
        return "\n".join(
            [
                *self.settings.ignored,
                *self.warnings,
                f"No memory folder found. Looked for rules, decision records, learnings, and:{looked}",
                "Name one with --memory DIR, or save it: memhint config set add_memory DIR",
            ]
        )


def find_sources(
    settings: Settings, memory: list[Path] | None = None, only_existing: bool = False, deadline: Deadline = NO_DEADLINE
) -> Sources:
    finder = Finder(settings, deadline)
    return finder.sources(finder.folders(memory), only_existing)


def _each_once(folders: list[Folder]) -> list[Folder]:
    first: dict[Path, Folder] = {}
    for folder in folders:
        first.setdefault(folder.path, folder)
    return list(first.values())


def holders(note: Path) -> set[Path]:
    """List every way to name a folder that has this note."""
    return {note, note.with_name(SHALLOW), *note.parents}


def _is_pattern(path: Path) -> bool:
    return bool(WILDCARD.search(str(path.relative_to(existing_part(path)))))


def matches(pattern: Path) -> list[Path]:
    """List the outermost folders and notes that a path stands for. `*.md` at its end stays, for the notes to come."""
    if pattern.name == SHALLOW:
        return [folder / SHALLOW for folder in _globbed(pattern.parent) if folder.is_dir()]
    found = {path for path in _globbed(pattern) if path.is_dir() or (is_note_name(path.name) and path.is_file())}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _globbed(pattern: Path) -> list[Path]:
    if not _is_pattern(pattern):
        return [pattern] if os.path.exists(pattern) else []  # noqa: PTH110 - never raises
    anchor = existing_part(pattern)
    # Python takes `**` only as a whole part of a path.
    parts = (part if part == "**" else re.sub(r"\*+", "*", part) for part in pattern.relative_to(anchor).parts)
    return sorted(anchor.glob("/".join(parts)))
