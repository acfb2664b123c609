"""The `memhint` command."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

from memory_index.base import MemhintError, UsageError


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # a legacy POSIX locale, which would garble arguments and paths
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "ranker", *sys.argv[1:]])
    # numpy's work here is small, and its idle threads would spin against those of llama.cpp.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every package's metadata
    # Imports make a great many objects and no garbage. Collecting then, and again at exit, takes a fifth of a hint.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    from ranker.cli.app import build_app
    from ranker.cli.streams import say

    try:
        build_app("".join(sys.argv[1:2]))(prog_name="memhint")
    except BaseException as error:
        is_hook = sys.argv[1:2] == ["hook"]  # any other exit code could block the user's prompt
        if not is_hook and not isinstance(error, MemhintError | OSError):
            raise
        if isinstance(error, Exception):
            with suppress(OSError):
                say(f"error: {error}")
        sys.exit(0 if is_hook else 2 if isinstance(error, UsageError) else 1)
