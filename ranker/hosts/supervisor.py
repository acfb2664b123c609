"""Gets an answer for a hook by its deadline, whatever happens to the process that ranks."""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from memory_index.deadline import Deadline
from memory_index.discovery import project_root
from memory_index.errors import MemhintError
from memory_index.text import one_line
from ranker import storage
from ranker.hosts import telling
from ranker.hosts.job import Answer, Job

if TYPE_CHECKING:
    from ranker.config import Config

_SECONDS_TO_ANSWER = 0.5  # the worker aims to finish this long before it is killed
_SECONDS_TO_EXIT = 0.1
_POLL_SECONDS = 0.1
_KEPT_WARNINGS = 9
_DOCTOR = "Run: memhint doctor"


def run_hook(job: Job, started: float, announce: Callable[[float], None] | None = None) -> Answer:
    """Never raises. The answer keeps its problem only if the user has not been told of it yet."""
    if os.environ.get("MEMHINT_DISABLE", "0") not in ("", "0"):
        return Answer("paused")
    answer = supervise(job, started, announce)
    config = _config(job)
    _record(job, answer, config, time.monotonic() - started)
    if config and config.shadow:
        answer = replace(answer, hint=None, why=None)
    elif config and config.evidence and job.kind == "compaction":
        answer = replace(answer, wants_evidence=True)
    is_news = telling.is_news(job.host, answer)
    return replace(answer, problem=f"memhint: {one_line(answer.problem, 400)}" if answer.problem and is_news else None)


def _config(job: Job) -> "Config | None":
    with suppress(Exception):  # the answer has the reason
        from ranker.config import load_settings

        return load_settings(Path(job.cwd)).config
    return None


def _record(job: Job, answer: Answer, config: "Config | None", seconds: float) -> None:
    from ranker import bundles, history

    if answer.outcome == "failed" and bundles.is_wanted():
        lines = [f"Outcome: failed after {seconds:.2f} s. {answer.problem or ''}", *answer.warnings]
        lines += bundles.settings_lines(config) if config else []
        bundles.write(job.host, job.trigger, lines, {"input.txt": str(job.text)})
    if config and not config.history:
        return
    with suppress(Exception):  # a full or read-only disk costs the record, not the hint
        run = history.Run(
            **{name: getattr(job, name) for name in ("host", "kind", "trigger", "cwd", "session")},
            **{name: getattr(answer, name) for name in ("outcome", "hint", "judge", "problem")},
            **answer.record,
            id=storage.time_name(),
            at=time.time() - seconds,
            project=str(project_root(Path(job.cwd).resolve())),
            # A config that cannot be read may be one that forbids keeping the text.
            state=job.text if config and answer.outcome != "no notes" else "",
            shadow=bool(config and config.shadow),
            seconds=round(seconds, 2),
            warnings=answer.warnings[:_KEPT_WARNINGS],
        )
        history.record(run)


def supervise(job: Job, started: float, announce: Callable[[float], None] | None = None) -> Answer:
    try:
        from ranker.config import load_settings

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
    command = [sys.executable, "-X", "utf8", "-P", "-m", "ranker.hosts.worker", repr(aim)]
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
    if not hasattr(select, "poll"):
        return False
    output = select.poll()
    output.register(1, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))
