"""The KV state of a fixed instruction, kept on disk between runs. Losing it costs only time."""

import hashlib
from contextlib import suppress

from ranker import storage
from ranker.llama.context import Context
from ranker.llama.runtime import library
from ranker.storage import fingerprint

# A large hybrid's state takes longer to read than its instruction takes to decode.
_MAX_BYTES = 64 * 2**20
_KEPT_FILES = 8
_DIGEST_BYTES = 32


class SavedState:
    """llama.cpp checks neither whose state it is given nor whether it is whole, so this does."""

    def __init__(self, context: Context, tokens: list[int]) -> None:
        model = context.model
        key = (fingerprint(model.path), library().__version__, model.on_gpu, context.layout.flash_attention, tokens)
        self._key = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self._path = storage.cache() / "instructions" / f"{self._key}.kv"
        self._context = context

    def restore(self, sequence: int) -> bool:
        with suppress(OSError):
            stored = self._path.read_bytes()
            state = stored[_DIGEST_BYTES:]
            return stored[:_DIGEST_BYTES] == self._digest(state) and self._context.restore(sequence, state)
        return False

    def save(self, sequence: int) -> None:
        if self._context.state_size(sequence) <= _MAX_BYTES:
            state = self._context.state(sequence)
            with suppress(OSError):
                storage.write_atomically(self._path, self._digest(state) + state, durable=False)
                storage.keep_newest(self._path.parent, _KEPT_FILES)

    def _digest(self, state: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + state).digest()
