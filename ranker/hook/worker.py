"""Ranks one job in a process of its own, which may crash or hang without harm to the agent."""

import json
import os
import sys
import threading
from dataclasses import asdict
from pathlib import Path

from memory_index.base.deadline import Deadline
from memory_index.base.errors import MemhintError, NoMemoryError, Shortfall
from memory_index.sources import Sources
from ranker.backends.http import same_server
from ranker.hook.job import Answer, Job
from ranker.request import Request
from ranker.settings.config import Settings, load_settings

_RESULTS = 20


def work(job: Job, deadline: Deadline) -> Answer:
    from ranker import pipeline
    from ranker.scoring.explain import why_hinted
    from ranker.workspace import Workspace

    settings = load_settings(Path(job.cwd))
    # A hook's own flag does not force a shared server, as it would for a person.
    is_shared = settings.config.judge_shared and same_server(job.judge or settings.config.judge, settings.config.judge)
    settings = settings.overridden(judge=job.judge, judge_shared=is_shared)
    if job.entries is not None:
        return _evidence(settings, job, deadline)
    try:
        sources = _sources(settings, job)
    except NoMemoryError:  # a user-wide install meets many projects that have none
        return Answer("no notes")
    if not job.text.strip():
        return Answer("silent")
    in_context = frozenset(os.path.realpath(Path(job.cwd, os.path.expanduser(path))) for path in job.in_context)  # noqa: PTH111
    request = Request(
        job.text,
        job.kind,
        _RESULTS,
        deadline,
        job.host,
        job.trigger,
        agent_is_waiting=True,
        in_context=in_context,
        context_is_new=job.context_is_new,
    )
    with Workspace(settings.config) as workspace:
        report = pipeline.rank(workspace, sources, request)
    ranking = report.ranking
    return Answer(
        outcome="hinted" if ranking.hint else "silent" if ranking.results else "no notes",
        hint=ranking.hint,
        judge=ranking.judge.name if ranking.judge else None,
        problem=next((warning for warning in ranking.warnings if isinstance(warning, Shortfall)), None),
        warnings=ranking.warnings,
        why=why_hinted(ranking.results, report.reasons),
        record={
            "folders": list(map(str, sources.folders)),
            "results": [asdict(result) for result in ranking.results],
            "timings": ranking.timings,
            "judge_changed_hint": report.judge_changed_hint,
        },
    )


def _evidence(settings: Settings, job: Job, deadline: Deadline) -> Answer:
    from ranker.evidence.run import gather, tally
    from ranker.transcripts.branches import Step, events_of
    from ranker.workspace import Workspace

    steps = (Step(events_of(entry), 0, job.cwd, "") for entry in job.entries or [])
    with Workspace(settings.config) as workspace:
        report = gather(workspace, steps, [], job.trigger, deadline, job.in_context, job.context_is_new)
    problem = next((warning for warning in report["warnings"] if isinstance(warning, Shortfall)), None)
    return Answer(
        "hinted" if report["section"] else "silent", report["section"] or None, problem=problem, why=tally(report)
    )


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
