"""Ranks one job in a process of its own, which may crash or hang without harm to the agent."""

import json
import os
import sys
import threading
from dataclasses import asdict
from pathlib import Path

from memory_index.deadline import Deadline
from memory_index.errors import MemhintError, NoMemoryError, Shortfall
from memory_index.sources import Sources
from ranker.config import Settings, load_settings
from ranker.hosts.job import Answer, Job
from ranker.remote import same_server


def work(job: Job, deadline: Deadline) -> Answer:
    from ranker import pipeline
    from ranker.workspace import Workspace

    settings = load_settings(Path(job.cwd))
    # A hook's own flag does not force a shared server, as it would for a person.
    is_shared = settings.config.judge_shared and same_server(job.judge or settings.config.judge, settings.config.judge)
    settings = settings.overridden(judge=job.judge, judge_shared=is_shared)
    try:
        sources = _sources(settings, job)
    except NoMemoryError:  # a user-wide install meets many projects that have none
        return Answer("no notes")
    if not job.text.strip():
        return Answer("silent")
    in_context = frozenset(os.path.realpath(Path(job.cwd, os.path.expanduser(path))) for path in job.in_context)  # noqa: PTH111
    request = pipeline.Request(job.text, job.kind, 20, deadline, True, in_context, job.context_is_new)
    with Workspace(settings.config) as workspace:
        ranking = pipeline.rank(workspace, sources, request)
    problem = next((warning for warning in ranking.warnings if isinstance(warning, Shortfall)), None)
    outcome = "hinted" if ranking.hint else "silent" if ranking.results else "no notes"
    return Answer(outcome, ranking.hint, ranking.judge.name if ranking.judge else None, problem, ranking.warnings)


def _sources(settings: Settings, job: Job) -> Sources:
    try:
        return settings.sources([Path(folder) for folder in job.memory], only_existing=True)
    except NoMemoryError:
        if job.last_resort and not (job.memory or settings.config.memory):
            return settings.sources([Path(job.last_resort)], only_existing=True)
        raise


def _leave_with_the_supervisor() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> None:
    job = Job(**json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=_leave_with_the_supervisor, daemon=True).start()
    try:
        answer = work(job, Deadline(float(sys.argv[1])))  # the monotonic clock is the same in every process
    except (MemhintError, OSError) as error:
        answer = Answer("failed", problem=str(error))
    print(json.dumps(asdict(answer)), flush=True)


if __name__ == "__main__":
    main()
