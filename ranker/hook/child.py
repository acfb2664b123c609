"""The worker's process, as its hook holds it. Its stdin stays open: when that closes, for any reason, it ends."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Protocol

# A fork inherits the hook's imports, which are a third of its own. On macOS the system's libraries do not survive one.
MAY_FORK = sys.platform == "linux"


class Process(Protocol):
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None  # with its stderr

    def kill(self) -> None: ...

    def wait(self) -> int: ...


class Child:
    def __init__(self, forked: Callable[[], None] | None = None) -> None:
        """Given the worker's `main`, run that in a fork. Else start a new Python."""
        self._forked = forked
        self._process: Process | None = None

    def process(self) -> Process:
        """Start it, unless it runs."""
        self._process = self._process or (_Fork(self._forked) if self._forked else _spawn())
        return self._process

    def start_early(self) -> None:
        with suppress(OSError):  # the supervisor tries again, and tells the user
            self.process()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                pipe.close()


def _spawn() -> Process:
    import subprocess

    command = [sys.executable, "-X", "utf8", "-P", "-m", "ranker.hook.worker"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0)


class _Fork:
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    _id: int
    _exit_code: int | None = None

    def __init__(self, main: Callable[[], None]) -> None:
        if sys.platform == "win32":
            raise OSError("Windows cannot fork.")
        (its_stdin, to_it), (from_it, its_stdout) = os.pipe(), os.pipe()
        self._id = os.fork()
        if not self._id:
            _become_the_worker(main, its_stdin, its_stdout, unused=(to_it, from_it))
        os.close(its_stdin)
        os.close(its_stdout)
        self.stdin = os.fdopen(to_it, "wb", 0)
        self.stdout = os.fdopen(from_it, "rb")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            if sys.platform != "win32" and self._exit_code is None:  # else its id may be another's by now
                os.kill(self._id, signal.SIGKILL)

    def wait(self) -> int:
        with suppress(ChildProcessError):
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._id, 0)[1])
        self._exit_code = self._exit_code or 0
        return self._exit_code


def _become_the_worker(main: Callable[[], None], stdin: int, stdout: int, unused: tuple[int, int]) -> None:
    try:
        for source, target in ((stdin, 0), (stdout, 1), (stdout, 2)):
            os.dup2(source, target)
        for descriptor in (stdin, stdout, *unused):
            os.close(descriptor)
        main()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)  # never back into the hook's code
