"""The process that does a hook's job. It may crash or hang without harm to the agent."""

import gc
import os
import sys
import threading
from queue import SimpleQueue

from ranker.hook import compiled
from ranker.stdin import take_stdin


def _listen(descriptor: int, inbox: "SimpleQueue[bytes]") -> None:
    """Take the job and then the host's replies, and leave as soon as the supervisor does, even if an import hangs."""
    # Not sys.stdin, because a thread that is blocked inside that would abort the interpreter's exit.
    stdin = os.fdopen(descriptor, "rb", closefd=False)
    if size := stdin.readline():
        inbox.put(stdin.read(int(size)))
        for line in stdin:
            inbox.put(line)
    os._exit(1)


def main() -> None:
    gc.set_threshold(200_000)
    inbox = SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(take_stdin(), inbox), daemon=True).start()
    # The binding's package imports its high-level API, which memhint does not use, and which takes most of its time.
    sys.modules["llama_cpp.llama"] = type(sys)("llama_cpp.llama")
    with compiled.kept("worker"):
        from ranker.hook.jobs import serve

    serve(inbox)


if __name__ == "__main__":
    main()
