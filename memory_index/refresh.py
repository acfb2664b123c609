"""Brings the index in step with the notes on disk."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from memory_index.base import Code, Deadline, MemhintError, Run, Share
from memory_index.base.text import path_key
from memory_index.model_descriptions import ModelDescriptions
from memory_index.note import NoteContext, Overrides
from memory_index.parse.hint_text import strip_hints
from memory_index.parse.references import Names
from memory_index.parse.toc import dangling, entries, is_toc_name
from memory_index.redaction import redact, secrets_in
from memory_index.sources import EncodingError, NoteFile, read_bytes, read_note
from memory_index.store import Store, Stored

_COMMIT_SECONDS = 0.5
_BYTES_PER_SECOND = 400_000  # on a slow machine
_BYTES_PER_FILE = 400  # what a note costs beyond its text
_LARGE_BYTES = 100_000
# Redacting and splitting a note cannot be interrupted. On a slow machine they take this long for each byte, line or
# link, and heading.
_BYTE_SECONDS, _LINE_SECONDS, _HEADING_SECONDS = 7e-7, 1e-5, 8e-5
# A changed table of contents changes the notes that it lists, and those get a second round.
_ROUNDS = 3
_SKIMMED_TERMS = 24
_SKIMMED_BYTES = 2**15


@dataclass
class Changes:
    files_read: int = 0
    indexed: set[str] = field(default_factory=set)
    removed: int = 0


@dataclass
class Refresh:
    _store: Store
    _folders: tuple[Path, ...]
    _files: dict[str, NoteFile]  # by path
    _overrides: Overrides
    _descriptions: ModelDescriptions | None
    _changes: Changes

    def __post_init__(self) -> None:
        self._verified: set[str] = set()
        self._unreadable: set[str] = set()
        self._has_failed = False  # to read the written descriptions
        self.too_large: set[str] = set()  # for the deadline, so that they are not searched, or only in part
        self._compare()

    @property
    def is_needed(self) -> bool:
        return bool(self._stale or self._stored.keys() - self._files.keys())

    @property
    def current(self) -> list[NoteFile]:
        """List the notes whose stored text is that of the file."""
        return [file for file in self._files.values() if self._matches_disk(file)]

    @property
    def pending(self) -> int:
        """Count the notes for which there was no time, without those that are too large."""
        return sum(not self._matches_disk(file) for file in self._stale)

    def apply(self, run: Run, wanted: dict[str, float]) -> None:
        """Update the store, whose lock the caller holds. Short of time, notes with the `wanted` terms go first."""
        self._compare()  # another process may have done the work while this one waited
        with self._store.transaction():
            for path in self._stored.keys() - self._files.keys():
                self._store.delete(path)
                self._changes.removed += 1
        if tocs := [file for file in self._stale if is_toc_name(file.name) and file.size < _LARGE_BYTES]:
            self._update_all(tocs, run)
        for _ in range(_ROUNDS):
            if self._stale and not run.deadline.passed:
                files = sorted(self._stale, key=lambda file: -file.modified)
                if sum(file.size + _BYTES_PER_FILE for file in files) > run.deadline.remaining * _BYTES_PER_SECOND:
                    files = _likeliest_first(files, wanted, run.deadline.share(Share.INDEX_ORDER))
                self._update_all(sorted(files, key=lambda file: file.size >= _LARGE_BYTES), run)

    def _update_all(self, files: list[NoteFile], run: Run) -> None:
        done, deadline = 0, run.deadline
        while done < len(files) and not deadline.passed:
            commit_at = time.monotonic() + _COMMIT_SECONDS
            with self._store.transaction():
                while done < len(files) and not deadline.passed and time.monotonic() < commit_at:
                    self._update(files[done], run)
                    done += 1
            run.progress("Indexing notes", done, len(files))
        self._compare()

    def _update(self, file: NoteFile, run: Run) -> None:
        is_large = file.size >= _LARGE_BYTES
        try:
            if not self._index(file, run.deadline.share(Share.LARGE_NOTE) if is_large else run.deadline) and is_large:
                self.too_large.add(file.path)
        except MemhintError as error:
            run.skip(file.path, str(error), Code.TO_MEND if isinstance(error, EncodingError) else Code.OTHER)
            self._unreadable.add(file.path)
            self._store.delete(file.path)

    def _index(self, file: NoteFile, deadline: Deadline) -> bool:
        """Return False if there was no time for the whole note."""
        if file.size * _BYTE_SECONDS > deadline.remaining:
            return False
        self._changes.files_read += 1
        text = read_note(file)
        digest = hashlib.sha256(text.encode()).hexdigest()
        context_digest = self._context_digest(file.path)
        old = self._stored.get(file.path)
        if old and (old.digest, old.context) == (digest, context_digest):
            self._verified.add(file.path)
            self._store.set_signature(file)
            return True
        headings = sum(text.count(f"\n{mark}") for mark in ("#", "---", "===", "- #"))
        seconds = file.size * _BYTE_SECONDS + (text.count("\n") + text.count("[")) * _LINE_SECONDS
        if seconds + headings * _HEADING_SECONDS > deadline.remaining:
            return False
        from memory_index.parse.notes import build_note  # most runs find no note changed

        text = strip_hints(text)
        lines = redact(text).split("\n")
        secrets = " ".join(secrets_in(text))
        context = self._contexts.get(file.path, NoteContext())
        parsed = build_note(Path(file.name), lines, context, self._written if self._descriptions else None)
        self._verified.add(file.path)
        self._changes.indexed.add(file.path)
        return self._store.put(file, digest, context_digest, entries(Path(file.path), lines), parsed, secrets, deadline)

    def _written(self, block_digest: str) -> str | None:
        """Look up a model's description. A note can do without, and `memhint index` gives it back."""
        try:
            return self._descriptions.get(block_digest) if self._descriptions and not self._has_failed else None
        except MemhintError as error:
            self._has_failed = True
            self._store.run.notify(str(error))
            return None

    def _compare(self) -> None:
        self._stored: dict[str, Stored] = self._store.stored()
        self._contexts = self._find_contexts()
        self._stale = [
            file
            for path, file in self._files.items()
            if path not in self._unreadable
            and path not in self.too_large
            and not (self._matches_disk(file) and self._stored[path].context == self._context_digest(path))
        ]

    def _matches_disk(self, file: NoteFile) -> bool:
        old = self._stored.get(file.path)
        return old is not None and (file.path in self._verified or old.signature == file.signature != "")

    def _find_contexts(self) -> dict[str, NoteContext]:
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
        for old, new in self._successors():
            context[old].successor = new
        for key in self._overrides.keys() & paths.keys():
            context[paths[key]].overrides = self._overrides[key]
        return dict(context)

    def _successors(self) -> Iterator[tuple[str, str]]:
        stored = {path: note for path, note in self._stored.items() if path in self._files}
        if said := sorted((path, one) for path, note in stored.items() for one in note.successions):
            names = Names({path: note.title for path, note in stored.items()})
            for path, succession in said:
                if other := names.meant(succession.other, path):
                    yield (other, path) if succession.replaces else (path, other)

    def _context_digest(self, path: str) -> str:
        plain = f"{self._descriptions.describer if self._descriptions else ''} {self._files[path].name!a}"
        if (context := self._contexts.get(path)) is None:
            return plain
        said = [(entry.label, entry.remark) for entry in context.listed_as]
        return hashlib.sha256(
            repr((said, context.listing_lines, context.overrides, context.successor, plain)).encode()
        ).hexdigest()


def _likeliest_first(files: list[NoteFile], weights: dict[str, float], deadline: Deadline) -> list[NoteFile]:
    """Sort by the rare terms that each note holds. Reading a note is far quicker than parsing it."""
    terms = sorted(weights, key=lambda term: -weights[term] * min(len(term), 8))[:_SKIMMED_TERMS]
    spellings = [term.encode() for term in terms]
    held = np.zeros((len(files), len(terms)), bool)  # (files, terms)
    for at, file in enumerate(files):
        if deadline.passed:
            break
        try:
            text = read_bytes(file, _SKIMMED_BYTES).lower()
        except OSError:  # reported when its turn comes
            continue
        held[at] = [spelling in text for spelling in spellings]
    idf = np.log((len(files) + 1) / (held.sum(axis=0) + 1))
    scores = held @ (idf * [weights[term] for term in terms])
    return [files[at] for at in np.argsort(-scores, kind="stable")]
