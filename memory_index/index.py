"""The index of one set of memory folders, safe to share between processes and to lose."""

import hashlib
import json
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from memory_index import vectors
from memory_index.base import Code, MemhintError, Notice, Run, Share, Split
from memory_index.base.arrays import Ints
from memory_index.corpus import Corpus
from memory_index.database import delete_outdated, delete_unused, record_origin
from memory_index.model_descriptions import ModelDescriptions
from memory_index.note import Block, Note, Overrides
from memory_index.refresh import Changes, Refresh
from memory_index.sources import NoteFile, Sources, base_of, scan
from memory_index.store import Store
from memory_index.vectors import Embedder, Vectors, VectorStore

_COMMIT_SECONDS = 1.0
# A batch cannot be interrupted, so passages go singly once there is less time than a slow machine needs for one.
_BATCH_PASSAGES, _BATCH_SECONDS = 128, 60


@dataclass(frozen=True)
class Index:
    sources: Sources
    folder: Path
    overrides_file: Path | None = None
    model_descriptions: ModelDescriptions | None = None

    @property
    def path(self) -> Path:
        # Each describer gets its own file, or two would overwrite each other's descriptions.
        describer = self.model_descriptions and self.model_descriptions.describer
        sources = self.sources
        identity = json.dumps([sources.identity, sources.hiding.rules, sources.follow_links, describer])
        return self.folder / f"notes-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.sqlite"

    @contextmanager
    def snapshot(self, run: Run, wanted: dict[str, float] | None = None) -> Iterator["Snapshot"]:
        """Bring the index up to date, and open it. Short of time, notes with the `wanted` terms are indexed first."""
        named = (path.parent if path.name == "*" else base_of(path) for path in map(Path, self.sources.identity))
        record_origin(self.path, list(map(str, named)), self.sources.hiding.digests)
        delete_outdated(self.folder, self.sources.hiding.digests)
        with closing(Store(self.path, run)) as store:
            yield Snapshot(self, store, run, wanted or {})
        delete_unused(self.folder)


class Snapshot:
    """The notes as they were when it was taken. A note's number is its place in `corpus.files`."""

    def __init__(self, index: Index, store: Store, run: Run, wanted: dict[str, float]) -> None:
        self._index, self._store, self._run, self._wanted = index, store, run, wanted
        self.changes = Changes()
        self.passages_embedded = 0
        self._notes: dict[int, Note | None] = {}  # by id
        self._vectors: dict[str, dict[int, bytes]] = {}  # by embedder and passage key
        with run.timing("index"):
            self._files = {file.path: file for file in scan(index.sources, run)}
            self.overrides = self._read_overrides()
            self.corpus = store.guarded(self._refresh)

    @property
    def files(self) -> Collection[NoteFile]:
        """List the notes that were on disk, with those that could not be indexed."""
        return self._files.values()

    def resumed(self, run: Run) -> Self:
        """Serve a later run, whose caller knows that no note has changed."""
        self._run = self._store.run = run
        return self

    def note(self, number: int) -> Note | None:
        """Load a note's blocks and passages. Return None if another process has replaced it meanwhile."""
        if (note_id := self.corpus.ids[number]) not in self._notes:
            self._notes[note_id] = self._store.guarded(lambda: self._store.note(note_id), refill=self._refresh)
        return self._notes[note_id]

    def every_note(self) -> dict[str, Note]:
        """Load them by path, also those that are not in the corpus for want of any text."""
        stored = self._store.guarded(self._store.every_note, refill=self._refresh)
        return {path: stored[path] for path in self._files if path in stored}

    @property
    def sources(self) -> Sources:
        return self._index.sources

    def passage_text(self, passage: int) -> str | None:
        number = int(self.corpus.notes[passage])
        note = self.note(number)
        return note.passages[passage - int(self.corpus.starts[number])].text if note else None

    def blocks(self, split: Split = Split.SECTIONS) -> Iterator[tuple[int, Block]]:
        """Yield every block, with its note's number."""
        for number in range(len(self.corpus.files)):
            if note := self.note(number):
                yield from ((number, block) for block in note.split_into(split))

    def vectors(self, embedder: Embedder) -> Vectors:
        if embedder.identity not in self.corpus.vectors:
            known, missing = self._known_vectors(embedder), bytes(embedder.width)
            rows = [known.get(key, missing) for key in self.corpus.keys.tolist()]
            self.corpus.vectors[embedder.identity] = Vectors(rows, embedder.width)
        return self.corpus.vectors[embedder.identity]

    def embed(
        self, embedder: Embedder, run: Run, order: Callable[[], Ints] | None = None, most: int | None = None
    ) -> None:
        """Embed the passages that have no vector yet, in the given order, as far as the deadline and `most` allow."""
        if not self.vectors(embedder).missing:
            return
        keys, known = self.corpus.keys.tolist(), self._known_vectors(embedder)
        del self.corpus.vectors[embedder.identity]
        cards_first = np.concatenate([self.corpus.starts, np.arange(len(keys))])
        places = {keys[at]: at for at in (order() if order else cards_first).tolist() if keys[at] not in known}
        pending = list(places)[:most][::-1]
        total = len(pending)

        def embed_some() -> None:
            made, ends_at = dict[int, bytes](), time.monotonic() + _COMMIT_SECONDS
            while pending and time.monotonic() < ends_at and not run.deadline.passed:
                size = _BATCH_PASSAGES if run.deadline.remaining > _BATCH_SECONDS else 1
                batch = [pending.pop() for _ in pending[:size]]
                known.update(shared.get(batch))  # another process may have got there first
                texts = {key: text for key in batch if key not in known and (text := self.passage_text(places[key]))}
                made.update(zip(texts, map(vectors.pack, embedder.embed([*texts.values()], "passage")), strict=True))
            known.update(made)
            shared.put(made)
            self.passages_embedded += len(made)

        with closing(VectorStore(self._index.folder, embedder, run)) as shared:
            while pending and not run.deadline.passed:
                # A run with a deadline takes no lock: repeating another process's work is quicker than waiting.
                if run.deadline.is_set:
                    embed_some()
                else:
                    self._store.alone(embed_some, run.deadline, ".embedding.lock")
                run.progress("Embedding passages", total - len(pending), total)
            shared.prune(keys)

    def describe(self, write: Callable[[str], str], split: Split) -> bool:
        """Have a model describe each block that nobody has, saving each line at once. False if none lacked one."""
        if not (descriptions := self._index.model_descriptions):
            return False
        wanting = [(at, block) for at, block in self.blocks(split) if block.described_by == "extract" and block.text]
        for done, (number, block) in enumerate(wanting, 1):
            if descriptions.get(block.digest) is None:
                descriptions.put(block.digest, write(f"{block.heading}\n{block.text}".strip()))
                self._run.progress("Describing blocks", done, len(wanting))
            if descriptions.get(block.digest):
                self._store.guarded(partial(self._store.mark_stale, self.corpus.ids[number]))
        if wanting:
            self.corpus, self._vectors = self._store.guarded(self._refresh), {}
        return bool(wanting)

    def _refresh(self) -> Corpus:
        index = self._index
        folders = self._index.sources.folders
        run = self._run.within(Share.INDEX)
        refresh = Refresh(self._store, folders, self._files, self.overrides, index.model_descriptions, self.changes)
        apply = partial(refresh.apply, run, self._wanted)
        if refresh.is_needed and not self._store.alone(apply, run.deadline.share(Share.WAIT_FOR_INDEX)):
            # The process with the lock may be starved or stopped, and indexes other notes first.
            self._store.go_on_in_memory()
            apply()
        corpus = self._store.corpus(refresh.current)
        for path in sorted(refresh.too_large):
            message = f"There was no time to index all of {path}, which is very large. To finish it: memhint index"
            run.notices.append(Notice(message, Code.NOTES_PENDING, tell_user=True, path=path))
        if refresh.pending:
            run.notify(
                f"Only {len(refresh.current)} of {len(self._files)} notes were indexed by the deadline, the likeliest "
                "first. The next run goes on from there, and `memhint index` finishes.",
                Code.NOTES_PENDING,
            )
        elif not corpus.files and not refresh.too_large:
            unless = " that `include`, `exclude` and `skip_memory` leave" if index.sources.hiding.rules else ""
            run.notify(f"There are no notes in {', '.join(map(str, folders))}{unless}.")
        return corpus

    def _known_vectors(self, embedder: Embedder) -> dict[int, bytes]:
        if embedder.identity not in self._vectors:
            with closing(VectorStore(self._index.folder, embedder, self._run)) as shared:
                self._vectors[embedder.identity] = shared.get(self.corpus.keys.tolist())
        return self._vectors[embedder.identity]

    def _read_overrides(self) -> Overrides:
        if (path := self._index.overrides_file) and path.is_file():
            from memory_index.overrides import locate, read_overrides

            try:
                return locate(read_overrides(path), self.files, self._run)
            except MemhintError as error:
                self._run.notify(str(error), Code.TO_MEND)
        return {}
