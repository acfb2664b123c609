"""How a passage's vectors are stored: in 8 bits a dimension."""

from typing import Protocol

import numpy as np

from memory_index.base.arrays import Floats, unit


class Embedder(Protocol):
    identity: str  # the same only for embedders that give the same vectors
    width: int

    def embed_passage(self, text: str) -> Floats:
        """The text's mean vector."""
        ...


def pack(mean: Floats) -> bytes:
    scaled = np.round(mean * 127 / max(float(np.abs(mean).max()), 1e-9))
    return scaled.astype(np.int8).tobytes()


def unpack_means(rows: list[bytes], width: int) -> Floats:
    return unit(np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), width).astype(np.float32))
