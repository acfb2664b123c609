"""How a passage's vectors are stored: its mean in 8 bits a dimension, and each token in one bit a dimension."""

from typing import Protocol

import numpy as np

from memory_index.base.arrays import Floats, unit


class Embedder(Protocol):
    identity: str  # the same only for embedders that give the same vectors
    width: int

    def embed_passage(self, text: str) -> tuple[Floats, Floats]:
        """The text's mean vector, and one vector for each token."""
        ...


def pack(mean: Floats, tokens: Floats) -> tuple[bytes, bytes]:
    # Signs alone rank as well as the full token vectors, at a thirty-second of the size.
    scaled = np.round(mean * 127 / max(float(np.abs(mean).max()), 1e-9))
    return scaled.astype(np.int8).tobytes(), np.packbits(tokens > 0, axis=1).tobytes()


def unpack_means(rows: list[bytes], width: int) -> Floats:
    return unit(np.frombuffer(b"".join(rows), np.int8).reshape(len(rows), width).astype(np.float32))


def unpack_tokens(codes: bytes, width: int) -> Floats:
    """Unit vectors that point where the tokens' signs do."""
    bits = np.unpackbits(np.frombuffer(codes, np.uint8).reshape(-1, -(-width // 8)), axis=1, count=width)
    signs: Floats = bits * np.float32(2 / width**0.5) - np.float32(1 / width**0.5)
    return signs
