"""Gets an answer for a hook by its deadline, whatever happens to the process that ranks."""

import json
import os
import pickle
import select
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from memory_index.base import Deadline, MemhintError
from ranker.backends.relay import AgentModel
from ranker.hook.child import Child, Process
from ranker.hosts.events import Answer, Outcome
from ranker.hub.spec import parse_spec, same_server
from ranker.occasions import Occasion
from ranker.settings.config import Settings, load_settings
from ranker.state import Kind, State
from ranker.stdin import take_stdin
from ranker.transcripts.events import Step

_SECONDS_TO_ANSWER = 0.5  # the worker aims to finish this long before it is killed
_SECONDS_TO_EXIT = 0.1
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class HintTask:
    state: State
    memory: list[Path]
    fallback_folder: Path | None = None
    session: str | None = None
    occasion: Occasion = Occasion.START


@dataclass(frozen=True)
class PrepareTask:
    memory: list[Path]
    fallback_folder: Path | None = None


@dataclass(frozen=True)
class EvidenceTask:
    steps: list[Step]
    calls_in_context: list[str]


@dataclass(frozen=True)
class Job:
    host: str
    cwd: str
    trigger: str  # what the history and debug bundles call its cause
    task: HintTask | PrepareTask | EvidenceTask
    judge: str | None = None
    context_is_new: bool = False
    model: AgentModel | None = None  # which the host will ask: questions go out on stdout, and replies come in on stdin


def supervise(job: Job, started: float, worker: Child, announces: bool = False) -> Answer:
    """Run the job in the worker, and never raise. With `announces`, print its deadline first, for a host's plugin."""
    try:
        settings = _settings_for(job)
        seconds = settings.default_deadline(job.task.state.kind if isinstance(job.task, HintTask) else Kind.COMPACTION)
        if announces:
            print(json.dumps({"deadline": seconds}), flush=True)
        return _run_worker(worker.process(), job, settings, Deadline(started + seconds - _SECONDS_TO_EXIT), seconds)
    except (MemhintError, OSError) as error:
        return Answer(Outcome.FAILED, problem=str(error))
    except Exception as error:  # a hook must outlive even our own bugs
        return Answer(Outcome.FAILED, problem=f"The hook failed: {error!r}.", needs_doctor=True)


def _settings_for(job: Job) -> Settings:
    """Apply the hook's `--judge`. Unlike a person's, it leaves a shared server marked as shared."""
    settings = load_settings(Path(job.cwd), is_for_a_hook=True)
    config = settings.config
    if job.judge is None:
        return settings
    spec = parse_spec(job.judge)
    is_shared = config.judge_shared and (spec == config.judge_spec or same_server(spec, config.judge_spec))
    return settings.overridden(judge=job.judge, judge_shared=is_shared)


def _failed(job: Job, cause: str, last_line: str = "") -> Answer:
    problem = f"No {'hint' if isinstance(job.task, HintTask) else 'evidence'}, because {cause}."
    return Answer(Outcome.FAILED, problem=problem, needs_doctor=True, warnings=[last_line] if last_line else [])


def _run_worker(worker: Process, job: Job, settings: Settings, deadline: Deadline, seconds: float) -> Answer:
    order = pickle.dumps((job, settings, Deadline(deadline.ends_at - min(_SECONDS_TO_ANSWER, seconds / 5))))
    answers: list[Answer] = []
    exchange = threading.Thread(target=lambda: answers.append(_exchange(worker, job, order)))
    exchange.start()
    try:
        while exchange.is_alive() and not deadline.passed and not _host_is_gone():
            exchange.join(min(_POLL_SECONDS, deadline.remaining))
        if not exchange.is_alive():
            return answers[0] if answers else _failed(job, "the ranker's answer was lost")
    finally:
        worker.kill()
        exchange.join()
    if not deadline.passed:
        return Answer(Outcome.FAILED, is_late=True, warnings=["The host stopped waiting."])
    return replace(_failed(job, f"ranking took over {seconds:g} s"), is_late=True)


def _exchange(worker: Process, job: Job, order: bytes) -> Answer:
    assert worker.stdout
    _send(worker, b"%d\n%s" % (len(order), order))
    last_line = ""
    for line in worker.stdout:
        with suppress(ValueError, TypeError, LookupError):
            fields = json.loads(line)
            if "question" in fields:
                if fields["question"]["id"] == 1:
                    threading.Thread(target=_pass_on_replies, args=(worker,), daemon=True).start()
                print(json.dumps(fields), flush=True)
                continue
            return Answer(**fields | {"outcome": Outcome(fields["outcome"])})
        last_line = line.decode(errors="replace").strip() or last_line
    return _failed(job, f"the ranker crashed (exit {worker.wait()})", last_line)


def _send(worker: Process, data: bytes) -> None:
    assert worker.stdin
    unsent = memoryview(data)
    with suppress(OSError, ValueError):  # it has ended
        while unsent:
            unsent = unsent[worker.stdin.write(unsent) :]


def _pass_on_replies(worker: Process) -> None:
    with suppress(OSError):
        replies = take_stdin()
        while chunk := os.read(replies, 2**16):
            _send(worker, chunk)
    _send(worker, b'\n{"error": "the agent did not take the question."}\n')


def _host_is_gone() -> bool:
    """Tell whether nobody reads our output any more. Windows cannot tell, and relies on the deadline."""
    if sys.platform == "win32":
        return False
    output = select.poll()
    output.register(1, select.POLLOUT)  # macOS reports a hang-up only with an event that was asked for
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))
