"""A host's default model outside a session, through a copy of the host that has no tools and keeps no transcript."""

import json
import os
import queue
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ranker.backends.relay import AgentModel, Relay
from ranker.errors import ModelError

_SECONDS_TO_START = 30
_SECONDS_TO_EXIT = 5


@dataclass(frozen=True)
class HeadlessHost:
    """A host that speaks JSON lines. Its plugin tells the `model` first, and then the reply to each question."""

    title: str
    command: tuple[str, ...]
    prompt: Callable[[str], dict[str, Any]]  # the line that carries a question
    notice: str  # the field in which a line carries what the plugin says
    environment: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def __call__(self, project: Path) -> Iterator[Relay]:
        name, *flags = self.command
        if not (program := shutil.which(name)):
            raise ModelError(f"The agent's model is asked through {self.title}, and `{name}` is not on the PATH.")
        pipe = subprocess.PIPE
        replies = queue.Queue[dict[str, Any]]()
        env = os.environ | self.environment
        host = subprocess.Popen(
            [program, *flags], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=project, env=env
        )

        def send(question: dict[str, Any]) -> None:
            assert host.stdin
            try:
                host.stdin.write(json.dumps(self.prompt(json.dumps(question))).encode() + b"\n")
                host.stdin.flush()
            except OSError:
                raise ModelError(f"{self.title} has ended.") from None

        threading.Thread(target=self._listen, args=(host.stdout, replies), daemon=True).start()
        try:
            yield Relay(self._announced(replies), send, replies)
        finally:
            with suppress(OSError, subprocess.TimeoutExpired):
                assert host.stdin
                host.stdin.close()  # upon which it leaves
                host.wait(_SECONDS_TO_EXIT)
            host.kill()
            host.wait()

    def _announced(self, replies: "queue.Queue[dict[str, Any]]") -> AgentModel:
        with suppress(queue.Empty):
            if (model := replies.get(timeout=_SECONDS_TO_START).get("model")) and model["provider"] != "unknown":
                return AgentModel(**model)
        raise ModelError(
            f"{self.title} did not start with a model. Run `{self.command[0]}`, update it, log in and choose one."
        )

    def _listen(self, lines: Iterable[bytes], replies: "queue.Queue[dict[str, Any]]") -> None:
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # it has much else to say
                replies.put(json.loads(json.loads(line)[self.notice])["memhint"])
        replies.put({"error": f"{self.title} has ended."})
