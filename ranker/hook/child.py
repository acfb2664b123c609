"""The worker's process, as its hook holds it."""

import subprocess
import sys


class Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def process(self) -> "subprocess.Popen[bytes]":
        """Start it, unless it runs. Its stdin stays open: when that closes, for whatever reason, it ends itself."""
        command, pipe = [sys.executable, "-X", "utf8", "-P", "-m", "ranker.hook.worker"], subprocess.PIPE
        self._process = self._process or subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0
        )
        return self._process

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
