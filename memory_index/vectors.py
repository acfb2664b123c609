"""One embedder's vectors, in 8 bits a dimension. They are keyed by text, so every index shares them."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats
from memory_index.database import UNUSED_SECONDS, Database

VERSION = 1
_SCHEMA = "CREATE TABLE vectors (passage INTEGER PRIMARY KEY, vector BLOB, used_at INTEGER)"
_WANTED = "passage IN (SELECT value FROM json_each(?))"
_MARK_SECONDS = 7 * 24 * 3600  # between two marks of use, so that most queries write nothing
_MOST_VECTORS = 250_000  # about 100 MB
_CENTRE_PRIOR_PASSAGES = 8
_CHUNK_ROWS = 256

Role = Literal["state", "passage"]


class Embedder(Protocol):
    name: str
    identity: str  # the same only for embedders that give the same vectors
    width: int
    encoded_tokens: int  # so far

    def embed(self, texts: Sequence[str], role: Role) -> Floats:
        """Compute their vectors: (texts, width)."""
        ...

    def close(self) -> None: ...


def pack(vector: Floats) -> bytes:
    scaled = np.round(vector * 127 / max(float(np.abs(vector).max()), 1e-9))
    return scaled.astype(np.int8).tobytes()


class Vectors:
    """Those of a corpus, with what follows from them whatever the query. Each counts as a unit vector."""

    def __init__(self, packed: list[bytes], width: int) -> None:
        self._rows = np.frombuffer(b"".join(packed), np.int8).reshape(len(packed), width)  # zeros: not embedded yet
        lengths = np.sqrt(np.concatenate([np.vecdot(rows, rows) for _, rows in self._chunks()]))
        self._scales = 1 / np.maximum(lengths, 1)  # (passages,)
        self.unknown = np.where(lengths > 0, 0, np.nan)  # (passages,)
        self.count, self.missing = len(packed), int((lengths == 0).sum())
        total = np.sum([self._scales[span] @ rows for span, rows in self._chunks()], axis=0)
        self.centre = total / np.float32(self.count - self.missing + _CENTRE_PRIOR_PASSAGES)  # (width,)
        # The length of each row less the centre, without making that matrix.
        self.distances = np.sqrt(np.maximum(1 - 2 * self.dot(self.centre) + self.centre @ self.centre, 1e-9))

    def dot(self, vector: Floats) -> Floats:
        """Multiply each with this one: (passages,)."""
        vector = vector.astype(np.float32)
        return np.asarray(self._scales * np.concatenate([rows @ vector for _, rows in self._chunks()]))

    def _chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a few rows at a time as floats. At 10,000 notes, room for all takes longer than the sums."""
        for start in range(0, max(len(self._rows), 1), _CHUNK_ROWS):
            span = slice(start, start + _CHUNK_ROWS)
            yield span, self._rows[span].astype(np.float32)


class VectorStore(Database):
    def __init__(self, folder: Path, embedder: Embedder, run: Run) -> None:
        name = hashlib.sha256(embedder.identity.encode()).hexdigest()[:16]
        super().__init__(folder / f"vectors-{name}.sqlite", _SCHEMA, VERSION, run)
        self._embedder = embedder

    def get(self, keys: list[int]) -> dict[int, bytes]:
        """Read those of the vectors that exist, and mark them as in use."""

        def select(wanted: Iterable[int], used_since: float) -> dict[int, bytes]:
            whole = "typeof(vector) = 'blob' AND length(vector) = ?"
            query = f"SELECT passage, vector FROM vectors WHERE {_WANTED} AND {whole} AND used_at >= ?"
            return dict(self.sql.execute(query, (json.dumps(sorted(wanted)), self._embedder.width, used_since)))

        def read() -> dict[int, bytes]:
            found = select(keys, time.time() - _MARK_SECONDS)
            if unmarked := select(set(keys).difference(found), 0) if len(found) < len(keys) else {}:
                marks = (int(time.time()), json.dumps(list(unmarked)))
                self.sql.execute(f"UPDATE vectors SET used_at = ? WHERE {_WANTED}", marks)
            return found | unmarked

        return self.guarded(read)

    def put(self, vectors: dict[int, bytes]) -> None:
        def write() -> None:
            with self.transaction():
                rows = [(key, vector, int(time.time())) for key, vector in vectors.items()]
                self.sql.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

        self.guarded(write)

    def prune(self, in_use: list[int]) -> None:
        """Delete the vectors that nobody has used for long, and if there are still too many, the longest unused."""

        def delete() -> None:
            self.sql.execute("DELETE FROM vectors WHERE used_at < ?", (time.time() - UNUSED_SECONDS,))
            if (surplus := self.sql.execute("SELECT count(*) FROM vectors").fetchone()[0] - _MOST_VECTORS) > 0:
                oldest = f"SELECT passage FROM vectors WHERE NOT {_WANTED} ORDER BY used_at LIMIT ?"
                self.sql.execute(f"DELETE FROM vectors WHERE passage IN ({oldest})", (json.dumps(in_use), surplus))

        self.guarded(delete)
