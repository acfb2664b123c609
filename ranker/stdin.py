"""Standard input, within limits of time and size. Every prompt's hook imports this, so it imports little itself."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

MAX_INPUT_BYTES = 64 * 2**20


def take_stdin() -> int:
    """Move standard input to a descriptor of its own, on which a thread may wait, and leave the null device at 0.

    Windows queues every call on a pipe behind a pending read. Loading numpy's BLAS or starting a child inspects
    standard input, and would wait for as long as that thread does.
    """
    own, null = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    return own


def read_stdin(seconds: float | None, is_whole: Callable[[bytes], bool] | None = None) -> bytes:
    """Read up to the end of input, or until a JSON object is whole, or what has arrived in time."""
    chunks: list[bytes] = []
    try:
        stdin = take_stdin()
    except OSError:  # it is closed
        return b""

    def read() -> None:
        # Unbuffered, because a thread that is blocked inside sys.stdin would abort the interpreter's exit.
        with suppress(OSError):
            size = 0
            while size <= MAX_INPUT_BYTES and (chunk := os.read(stdin, 2**20)):
                chunks.append(chunk)
                size += len(chunk)
                if is_whole and b"}" in chunk[-16:] and is_whole(b"".join(chunks)):
                    return

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(None if seconds is None else max(seconds, 0.1))
    if not reader.is_alive():  # more may follow, such as a host's replies
        os.dup2(stdin, 0)
        os.close(stdin)
    if sum(map(len, chunks)) > MAX_INPUT_BYTES:
        from memory_index.base import UsageError

        raise UsageError(f"The input is over {MAX_INPUT_BYTES >> 20} MB. Give a message or a summary, not a whole log.")
    return b"".join(chunks)
