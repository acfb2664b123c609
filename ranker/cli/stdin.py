"""Standard input, without waiting for ever on a writer that never closes it."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from memory_index.deadline import Deadline


def read_stdin(deadline: Deadline, is_whole: Callable[[bytes], bool] | None = None) -> bytes:
    """Everything up to the end of input, or until it is whole, or what has arrived by the deadline."""
    chunks: list[bytes] = []

    def read() -> None:
        # Unbuffered, because a thread that is blocked inside sys.stdin would abort the interpreter's exit.
        with suppress(OSError):
            while chunk := os.read(0, 2**20):
                chunks.append(chunk)
                if is_whole and is_whole(b"".join(chunks)):
                    return

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(max(deadline.remaining, 0.1) if deadline.is_set else None)
    return b"".join(chunks)
