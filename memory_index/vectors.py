"""One embedder's vectors, in 8 bits a dimension. They are keyed by text, so every index shares them."""

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from memory_index.base import Run
from memory_index.base.arrays import Floats, unit
from memory_index.database import UNUSED_SECONDS, Database, decoding

VERSION = 1
_SCHEMA = "CREATE TABLE vectors (passage INTEGER PRIMARY KEY, vector BLOB, used_at INTEGER)"
_WANTED = "passage IN (SELECT value FROM json_each(?))"
_MARK_SECONDS = 7 * 24 * 3600  # between two marks of use, so that most queries write nothing
_MOST_VECTORS = 250_000  # about 100 MB
_CENTRE_PRIOR_PASSAGES = 8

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


def unpack(rows: list[bytes], width: int) -> Floats:
    return unit(np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), width).astype(np.float32))


class Vectors:
    """Those of a corpus, with what follows from them whatever the query."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows  # (passages, width): unit rows, or zeros
        self.unknown = np.where(rows.any(axis=1), 0, np.nan)  # (passages,): NaN for one that is not embedded yet
        self.missing = int(np.isnan(self.unknown).sum())
        self.centre = rows.sum(axis=0) / np.float32(len(rows) - self.missing + _CENTRE_PRIOR_PASSAGES)  # (width,)
        # The length of each row less the centre, without making that matrix.
        self.distances = np.sqrt(np.maximum(1 - 2 * (rows @ self.centre) + self.centre @ self.centre, 1e-9))


class VectorStore(Database):
    def __init__(self, folder: Path, embedder: Embedder, run: Run) -> None:
        name = hashlib.sha256(embedder.identity.encode()).hexdigest()[:16]
        super().__init__(folder / f"vectors-{name}.sqlite", _SCHEMA, VERSION, run)
        self._embedder = embedder

    def get(self, keys: list[int]) -> dict[int, bytes]:
        """Read those of the vectors that exist, and mark them as in use."""

        def read() -> dict[int, bytes]:
            rows = self.sql.execute(f"SELECT * FROM vectors WHERE {_WANTED}", (json.dumps(keys),)).fetchall()
            with decoding():
                if unmarked := [key for key, _, used_at in rows if time.time() - used_at > _MARK_SECONDS]:
                    marks = (int(time.time()), json.dumps(unmarked))
                    self.sql.execute(f"UPDATE vectors SET used_at = ? WHERE {_WANTED}", marks)
                return {key: bytes(vector) for key, vector, _ in rows if len(vector) == self._embedder.width}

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
