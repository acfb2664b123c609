"""Brings the index in step with the notes on disk."""

import hashlib
import os
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from memory_index.base.deadline import Deadline
from memory_index.base.errors import MemhintError
from memory_index.base.paths import path_key
from memory_index.base.progress import Progress
from memory_index.model_descriptions import ModelDescriptions
from memory_index.parse.hint_text import strip_hints
from memory_index.parse.notes import NoteContext, Overrides, build_note
from memory_index.parse.toc import dangling, entries, is_toc_name
from memory_index.skim import likeliest_first
from memory_index.sources import NoteFile, read_note
from memory_index.store import Store, Stored

_COMMIT_SECONDS = 0.5
_BYTES_PER_SECOND = 400_000  # on a slow machine
_BYTES_PER_FILE = 400  # what a note costs beyond its text
# A changed table of contents changes the notes that it lists, and those get a second round.
_ROUNDS = 3


@dataclass
class Changes:
    files_read: int = 0
    indexed: set[str] = field(default_factory=set)
    removed: int = 0
    passages_embedded: int = 0


class Refresh:
    def __init__(
        self,
        store: Store,
        folders: tuple[Path, ...],
        files: list[NoteFile],
        overrides: Overrides,
        written: ModelDescriptions | None,
        changes: Changes,
    ) -> None:
        self.warnings: list[str] = []
        self._changes = changes
        self._store = store
        self._folders = folders
        self._files = {file.path: file for file in files}
        self._overrides = overrides
        self._written = written
        self._verified: set[str] = set()
        self._unreadable: set[str] = set()
        self._compare()

    @property
    def is_needed(self) -> bool:
        return bool(self._stale or self._stored.keys() - self._files.keys())

    @property
    def current(self) -> list[NoteFile]:
        """The notes whose stored text is that of the file."""
        return [file for file in self._files.values() if self._matches_disk(file)]

    @property
    def pending(self) -> int:
        return sum(not self._matches_disk(file) for file in self._stale)

    def run(self, deadline: Deadline, progress: Progress, wanted: dict[str, float]) -> None:
        """The caller holds the index's lock. Short of time, notes with the `wanted` terms go first."""
        self._compare()  # another process may have done the work while this one waited
        with self._store.transaction():
            for path in self._stored.keys() - self._files.keys():
                self._store.delete(path)
                self._changes.removed += 1
        if contents := [file for file in self._stale if is_toc_name(file.name)]:
            self._update_all(contents, deadline, progress)
        for _ in range(_ROUNDS):
            if self._stale and not deadline.passed:
                files = sorted(self._stale, key=lambda file: -file.modified)
                if sum(file.size + _BYTES_PER_FILE for file in files) > deadline.remaining * _BYTES_PER_SECOND:
                    files = likeliest_first(files, wanted, deadline.share(0.6))
                self._update_all(files, deadline, progress)

    def _update_all(self, files: list[NoteFile], deadline: Deadline, progress: Progress) -> None:
        done = 0
        while done < len(files) and not deadline.passed:
            commit_at = time.monotonic() + _COMMIT_SECONDS
            with self._store.transaction():
                while done < len(files) and not deadline.passed and time.monotonic() < commit_at:
                    # Parsing cannot be interrupted, so a huge note waits for a run that has the time.
                    if files[done].size <= deadline.remaining * _BYTES_PER_SECOND:
                        self._update(files[done])
                    done += 1
            progress("Indexing notes", done, len(files))
        self._compare()

    def _update(self, file: NoteFile) -> None:
        self._changes.files_read += 1
        try:
            text = read_note(file)
        except MemhintError as error:
            self.warnings.append(str(error))
            self._unreadable.add(file.path)
            self._store.delete(file.path)
            return
        self._verified.add(file.path)
        digest, context_digest = hashlib.sha256(text.encode()).hexdigest(), self._context_digest(file.path)
        old = self._stored.get(file.path)
        if old and (old.digest, old.context) == (digest, context_digest):
            self._store.set_signature(file)
            return
        lines = strip_hints(text).split("\n")
        context = self._contexts.get(file.path, NoteContext())
        note = build_note(Path(file.name), lines, context, self._written.get if self._written else None)
        self._store.put(file, digest, context_digest, entries(Path(file.path), lines), note)
        self._changes.indexed.add(file.path)

    def _compare(self) -> None:
        self._stored: dict[str, Stored] = self._store.stored()
        self._contexts = self._find_context()
        self._stale = [
            file
            for path, file in self._files.items()
            if path not in self._unreadable
            and not (self._matches_disk(file) and self._stored[path].context == self._context_digest(path))
        ]

    def _matches_disk(self, file: NoteFile) -> bool:
        old = self._stored.get(file.path)
        return old is not None and (file.path in self._verified or old.signature == file.signature != "")

    def _find_context(self) -> dict[str, NoteContext]:
        context: dict[str, NoteContext] = defaultdict(NoteContext)
        listers = sorted(path for path, note in self._stored.items() if note.entries and path in self._files)
        paths = {path_key(path): path for path in self._files} if listers or self._overrides else {}
        names = {key.rpartition(os.sep)[2] for key in paths}
        for lister in listers:
            if is_toc_name(self._files[lister].name):
                context[lister].listing_lines += dangling(self._stored[lister].entries, paths, names, self._folders)
            for entry in self._stored[lister].entries:
                if paths.get(entry.target, lister) != lister:
                    context[paths[entry.target]].listed_as.append(entry)
                    context[lister].listing_lines.append(entry.line)
        for key in self._overrides.keys() & paths.keys():
            context[paths[key]].overrides = self._overrides[key]
        return dict(context)

    def _context_digest(self, path: str) -> str:
        describer = self._written.describer if self._written else ""
        if (context := self._contexts.get(path)) is None:
            return describer
        said = [(entry.label, entry.remark) for entry in context.listed_as]
        return hashlib.sha256(repr((said, context.listing_lines, context.overrides, describer)).encode()).hexdigest()
