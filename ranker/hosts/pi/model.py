"""Pi's default model outside a session, through a Pi that has no tools and keeps no transcript."""

import json
import queue
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ranker.backends.relay import AgentModel, Relay
from ranker.errors import ModelError

_FLAGS = ("--mode", "rpc", "--no-session", "--no-tools", "--offline")
_SECONDS_TO_START = 30
_SECONDS_TO_EXIT = 5


@contextmanager
def borrow_model(project: Path) -> Iterator[Relay]:
    if not (program := shutil.which("pi")):
        raise ModelError("The agent's model is asked through Pi, and `pi` is not on the PATH.")
    command = [program, *_FLAGS, "-e", str(Path(__file__).parent.with_name("pi_judge.mjs"))]
    pipe, replies = subprocess.PIPE, queue.Queue[dict[str, Any]]()
    pi = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=project)

    def send(question: dict[str, Any]) -> None:
        assert pi.stdin
        try:
            pi.stdin.write(
                json.dumps({"type": "prompt", "message": f"/memhint-ask {json.dumps(question)}"}).encode() + b"\n"
            )
            pi.stdin.flush()
        except OSError:
            raise ModelError("Pi has ended.") from None

    listener = threading.Thread(target=_listen, args=(pi.stdout, replies), daemon=True)
    listener.start()
    try:
        yield Relay(_announced(replies), send, replies)
    finally:
        with suppress(OSError, subprocess.TimeoutExpired):
            assert pi.stdin
            pi.stdin.close()  # upon which Pi leaves
            pi.wait(_SECONDS_TO_EXIT)
        pi.kill()
        pi.wait()


def _announced(replies: "queue.Queue[dict[str, Any]]") -> AgentModel:
    with suppress(queue.Empty):
        if (model := replies.get(timeout=_SECONDS_TO_START).get("model")) and model["provider"] != "unknown":
            return AgentModel(**model)
    raise ModelError("Pi did not start with a model. Run `pi`, log in and choose a default model.")


def _listen(lines: Iterable[bytes], replies: "queue.Queue[dict[str, Any]]") -> None:
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):  # Pi has much else to say
            replies.put(json.loads(json.loads(line)["message"])["memhint"])
    replies.put({"error": "Pi has ended."})
