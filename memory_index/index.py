"""The index of one set of memory folders, safe to share between processes and to lose."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from memory_index import vectors
from memory_index.base.arrays import Floats, Ints
from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import MemhintError
from memory_index.base.progress import Progress, no_progress
from memory_index.corpus import Corpus
from memory_index.model_descriptions import ModelDescriptions
from memory_index.parse.notes import Block, Note, Overrides
from memory_index.refresh import Changes, Refresh
from memory_index.sources import NoteFile, Sources, scan
from memory_index.store import DamagedIndexError, Store, decoding

T = TypeVar("T")

_BATCH_SECONDS = 1.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


@dataclass(frozen=True)
class Index:
    sources: Sources
    folder: Path
    overrides_file: Path | None = None
    written: ModelDescriptions | None = None

    @property
    def path(self) -> Path:
        # Two descriptions of one block cannot share a file, or their users would undo each other's work.
        identity = repr((self.sources, self.written and self.written.describer))
        return self.folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.sqlite"

    def use(
        self,
        job: Callable[["OpenIndex"], T],
        warnings: list[str],
        deadline: Deadline = NO_DEADLINE,
        progress: Progress = no_progress,
        wanted: dict[str, float] | None = None,
    ) -> T:
        """Run a job on the refreshed index. Damage may show at any point, so the job may be run again."""

        def attempt(store: Store, lock: FileLock | None) -> T:
            with closing(store):
                opened = OpenIndex(self, store, lock, progress)
                opened.refresh(deadline.share(0.7), wanted)
                result = job(opened)
                warnings.extend(opened.warnings)
                return result

        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            try:
                return attempt(self._open(deadline, warnings), lock)
            except (DamagedIndexError, sqlite3.DatabaseError) as error:
                if not _is_damage(error):
                    raise
                return attempt(self._open(deadline, warnings, rebuild=True), lock)
        except (OSError, sqlite3.OperationalError) as error:
            warnings.append(f"The index at {self.path} cannot be used ({error}), so this run keeps its own in memory.")
            return attempt(Store(None, 0), None)

    def _open(self, deadline: Deadline, warnings: list[str], rebuild: bool = False) -> Store:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        busy_seconds = min(60, deadline.remaining / 2)
        with FileLock(self.path.with_suffix(".open.lock"), timeout=busy_seconds):
            try:
                if not rebuild:
                    return Store(self.path, busy_seconds)
            except (DamagedIndexError, sqlite3.DatabaseError) as error:
                if not _is_damage(error):
                    raise
            warnings.append("The index was damaged or from another version, and is rebuilt from the notes.")
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            return Store(self.path, busy_seconds)


def _is_damage(error: Exception) -> bool:
    """As opposed to a busy, full or read-only disk."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE


class OpenIndex:
    def __init__(self, index: Index, store: Store, lock: FileLock | None, progress: Progress) -> None:
        self.corpus = Corpus.unpack([])
        self.changes = Changes()
        self.warnings: list[str] = []
        self.overrides: Overrides = {}
        self._index = index
        self._store = store
        self._lock = lock
        self._progress = progress
        self._notes: dict[int, Note | None] = {}

    def refresh(self, deadline: Deadline, wanted: dict[str, float] | None = None) -> None:
        found = scan(self._index.sources)
        self.warnings = found.warnings
        self._read_overrides()
        refresh = Refresh(
            self._store, self._index.sources.folders, found.files, self.overrides, self._index.written, self.changes
        )
        if refresh.is_needed:
            self._locked(lambda: refresh.run(deadline, self._progress, wanted or {}), deadline)
        self.warnings += refresh.warnings
        if refresh.pending:
            self.warnings.append(
                f"Only {len(refresh.current)} of {len(found.files)} notes were indexed by the deadline, the likeliest "
                "first. The next run goes on from there, and `memhint index` finishes."
            )
        self.narrow(refresh.current)
        if (self.changes.indexed or self.changes.removed) and not refresh.pending:
            self._prune()
        if not self.corpus.files and not refresh.pending:
            self.warnings.append(f"There are no notes in {', '.join(map(str, self._index.sources.folders))}.")

    def narrow(self, files: list[NoteFile]) -> None:
        """Search only these notes from now on."""
        self.corpus, self._notes = self._store.corpus(files), {}

    def note(self, number: int) -> Note | None:
        if number not in self._notes:
            self._notes[number] = self._store.note(self.corpus.ids[number])
        return self._notes[number]

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Every block, with its note's number."""
        for number in range(len(self.corpus.files)):
            if note := self.note(number):
                yield from ((number, block) for block in note.blocks)

    def describe(self, write: Callable[[str], str]) -> bool:
        """Have a model describe each block that nobody has. Each line is saved at once. False if none lacked one."""
        if not (written := self._index.written):
            return False
        wanting = [(number, block) for number, block in self.blocks() if block.described_by == "extract" and block.text]
        for done, (number, block) in enumerate(wanting, 1):
            if written.get(block.digest) is None:
                written.put(block.digest, write(f"{block.heading}\n{block.text}".strip()))
                self._progress("Describing blocks", done, len(wanting))
            if written.get(block.digest):
                self._store.mark_stale(self.corpus.ids[number])
        if wanting:
            self.refresh(NO_DEADLINE)
        return bool(wanting)

    def embed(self, embedder: vectors.Embedder, deadline: Deadline, order: Callable[[], Ints] | None = None) -> None:
        """Embed the passages that have no vectors yet, in the given order, as far as the deadline allows."""
        keys = self.corpus.keys.tolist()
        embedded = self._store.embedded(embedder.identity)
        if embedded.issuperset(keys):
            return
        wanted = order().tolist() if order else range(len(keys))
        pending = [passage for passage in reversed(wanted) if keys[passage] not in embedded]
        total = len(pending)
        while pending and not deadline.passed:
            self._locked(lambda: self._embed_batch(embedder, pending, deadline), deadline)
            self._progress("Embedding passages", total - len(pending), total)

    def mean_vectors(self, embedder: vectors.Embedder) -> Floats:
        """A unit row for each passage, or zeros for one that is not embedded yet."""
        stored, missing = self._store.vectors(embedder.identity), bytes(embedder.width)
        with decoding():
            return vectors.unpack_means([stored.get(key, missing) for key in self.corpus.keys.tolist()], embedder.width)

    def passage_text(self, passage: int) -> str | None:
        number = int(self.corpus.notes[passage])
        note = self.note(number)
        return note.passages[passage - int(self.corpus.starts[number])].text if note else None

    def _prune(self) -> None:
        """Drop the vectors of text that is gone, once they are many: until then, an undone edit costs nothing."""
        outdated = self._store.embedded().difference(self.corpus.keys.tolist())
        if len(outdated) > len(self.corpus.keys) // 2:
            self._store.delete_vectors(outdated)

    def _embed_batch(self, embedder: vectors.Embedder, pending: list[int], deadline: Deadline) -> None:
        rows: dict[int, bytes] = {}
        embedded = self._store.embedded(embedder.identity)
        ends_at = time.monotonic() + min(_BATCH_SECONDS, deadline.remaining)
        while pending and time.monotonic() < ends_at:
            passage = pending.pop()
            key = int(self.corpus.keys[passage])
            # Another process may have got there first.
            is_new = key not in rows and key not in embedded
            if is_new and (text := self.passage_text(passage)):
                rows[key] = vectors.pack(embedder.embed_passage(text))
        self._store.put_vectors(embedder.identity, rows)
        self.changes.passages_embedded += len(rows)

    def _locked(self, work: Callable[[], None], deadline: Deadline) -> None:
        """One process at a time does slow work; the others then find it done."""
        if self._lock is None:
            work()
            return
        with suppress(Timeout), self._lock.acquire(timeout=deadline.lock_timeout):
            work()

    def _read_overrides(self) -> None:
        path = self._index.overrides_file
        if path and path.is_file():
            from memory_index.overrides import read_overrides

            try:
                self.overrides = read_overrides(path)
            except MemhintError as error:
                self.warnings.append(str(error))
