"""The `memhint` command."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # a legacy POSIX locale, which would garble arguments and paths
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "ranker", *sys.argv[1:]])
    # memhint runs its own threads, and those of numpy would spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every package's metadata
    # Imports make a great many objects and no garbage. Collecting then, and again at exit, takes a fifth of a hint.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run(sys.argv[1:])
    except BaseException as error:
        from memory_index.base import MemhintError, UsageError
        from ranker.cli.streams import say

        is_hook = sys.argv[1:2] == ["hook"]  # any other exit code could block the user's prompt
        if not is_hook and not isinstance(error, MemhintError | OSError):
            raise
        if isinstance(error, Exception):
            with suppress(OSError):
                say(f"error: {error}")
        sys.exit(0 if is_hook else 2 if isinstance(error, UsageError) else 1)


def _run(words: list[str]) -> None:
    if words[:1] == ["hook"] and (given := _hook_arguments(words[1:])):
        from ranker.hook.entry import respond

        respond(*given)
        os._exit(0)  # it has flushed its reply, and the host should not wait while Python tidies up
    else:
        from ranker.cli.app import build_app

        if words and not {"hook", "--dry-run", "--help", "-h", "--version"} & set(words):
            _migrate(has_deadline=words[0] in ("rank", "hint", "mcp"))
        build_app("".join(words[:1]))(prog_name="memhint")


def _hook_arguments(words: list[str]) -> tuple[str, list[str], str | None] | None:
    """Read a well-formed line, since typer would take six times as long as a prompt that needs no hint."""
    given: dict[str, list[str]] = {"": [], "--memory": [], "--judge": []}
    rest = iter(words)
    for word in rest:
        flag, is_joined, value = word.partition("=") if word.startswith("-") else ("", "=", word)
        if flag not in given or not (value := value if is_joined else next(rest, "")):
            return None
        given[flag].append(value)
    hosts, memory, judges = given.values()
    return (hosts[0], memory, judges[-1] if judges else None) if len(hosts) == 1 else None


def _migrate(has_deadline: bool) -> None:
    from memory_index.base import Deadline
    from ranker.cli.streams import warn
    from ranker.storage import versioned

    deadline = Deadline.after(versioned.SECONDS_UNDER_A_DEADLINE if has_deadline else None)
    if warning := versioned.migrate(deadline):
        warn([warning])
