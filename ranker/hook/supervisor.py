"""Gets an answer for a hook by its deadline, whatever happens to the process that ranks."""

import json
import select
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from memory_index.base.deadline import Deadline
from memory_index.base.errors import MemhintError
from ranker.hook.job import Answer, Job
from ranker.settings.config import load_settings

_SECONDS_TO_ANSWER = 0.5  # the worker aims to finish this long before it is killed
_SECONDS_TO_EXIT = 0.1
_POLL_SECONDS = 0.1
_DOCTOR = "Run: memhint doctor"


def supervise(job: Job, started: float, announce: Callable[[float], None] | None = None) -> Answer:
    try:
        seconds = load_settings(Path(job.cwd)).overridden(judge=job.judge).default_deadline(job.kind)
        if announce:
            announce(seconds)
        return _run_worker(job, Deadline(started + seconds - _SECONDS_TO_EXIT), seconds)
    except (MemhintError, OSError) as error:
        return Answer("failed", problem=str(error))
    except Exception as error:  # a hook must outlive even our own bugs
        return Answer("failed", problem=f"The hook failed: {error!r}. {_DOCTOR}")


def _run_worker(job: Job, deadline: Deadline, seconds: float) -> Answer:
    aim = deadline.ends_at - min(_SECONDS_TO_ANSWER, seconds / 5)
    command = [sys.executable, "-X", "utf8", "-P", "-m", "ranker.hook.worker", repr(aim)]
    pipe = subprocess.PIPE
    # The worker's stdin stays open: when it closes, for whatever reason, the worker ends itself.
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0)
    with worker, ThreadPoolExecutor(1) as thread:
        reply: Future[Answer] = thread.submit(_exchange, worker, job)
        try:
            while not reply.done() and not deadline.passed and not _host_is_gone():
                wait([reply], min(_POLL_SECONDS, deadline.remaining))
            if reply.done():
                return reply.result()
        finally:
            worker.kill()
    if not deadline.passed:
        return Answer("failed", warnings=["The host stopped waiting."])
    return Answer("failed", problem=f"No {job.product}, because ranking took over {seconds:g} s. {_DOCTOR}")


def _exchange(worker: "subprocess.Popen[bytes]", job: Job) -> Answer:
    assert worker.stdin and worker.stdout
    unsent = memoryview(json.dumps(vars(job)).encode() + b"\n")
    with suppress(OSError):
        while unsent:
            unsent = unsent[worker.stdin.write(unsent) :]
    last_words = ""
    for line in worker.stdout:
        with suppress(ValueError, TypeError):
            return Answer(**json.loads(line))
        last_words = line.decode(errors="replace").strip() or last_words
    problem = f"No {job.product}, because the ranker crashed (exit {worker.wait()}). {_DOCTOR}"
    return Answer("failed", problem=problem, warnings=[last_words] if last_words else [])


def _host_is_gone() -> bool:
    """Nobody reads our output any more. Windows cannot tell, and relies on the deadline."""
    if sys.platform == "win32":
        return False
    output = select.poll()
    output.register(1, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))
