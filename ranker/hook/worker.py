"""Ranks one job in a process of its own, which may crash or hang without harm to the agent."""

import json
import os
import pickle
import sys
import threading
from dataclasses import asdict
from pathlib import Path

from memory_index.base.deadline import Deadline
from memory_index.base.errors import MemhintError, NoMemoryError
from memory_index.base.run import Run
from memory_index.sources import Sources
from ranker.hook.job import Done, EvidenceJob, HintJob
from ranker.hosts.discovery import find_sources
from ranker.hosts.host import Outcome
from ranker.hub.spec import parse_spec, same_server
from ranker.settings.config import Settings, load_settings

_RESULTS = 20


def work(job: HintJob | EvidenceJob, run: Run) -> Done:
    settings = load_settings(Path(job.cwd))
    config = settings.config
    # A hook's own flag does not force a shared server, as it would for a person.
    is_shared = config.judge_shared and same_server(parse_spec(job.judge or config.judge), config.judge_spec)
    settings = settings.overridden(judge=job.judge, judge_shared=is_shared)
    return _hint(settings, job, run) if isinstance(job, HintJob) else _evidence(settings, job, run)


def _hint(settings: Settings, job: HintJob, run: Run) -> Done:
    # These take long to import, and a worker must be able to leave while they do.
    from ranker import pipeline
    from ranker.judges.policy import Caller
    from ranker.request import Request
    from ranker.workspace import Workspace

    try:
        sources = _sources(settings, job)
    except NoMemoryError:  # a user-wide install meets many projects that have none
        return Done(Outcome.NO_NOTES)
    if not job.state.source.strip():
        return Done(Outcome.SILENT)
    caller = Caller(is_waiting=True, context_is_new=job.context_is_new)
    with Workspace(settings.config) as workspace:
        request = Request(job.state, sources, caller, _RESULTS, mode=job.host, trigger=job.trigger)
        report = pipeline.rank(workspace, request, run)
    ranking = report.ranking
    return Done(
        Outcome.HINTED if ranking.hint else Outcome.SILENT if report.fused.search.corpus.files else Outcome.NO_NOTES,
        ranking.hint,
        report.why_hinted(),
        run.problem,
        warnings=ranking.warnings,
        judge=ranking.judge.name if ranking.judge else None,
        judge_changed_hint=report.judge_changed_hint(),
        folders=list(map(str, sources.folders)),
        results=[asdict(result) for result in ranking.results],
        timings=ranking.timings,
    )


def _evidence(settings: Settings, job: EvidenceJob, run: Run) -> Done:
    from ranker.evidence.run import gather
    from ranker.judges.policy import Caller
    from ranker.workspace import Workspace

    with Workspace(settings.config) as workspace:
        found = gather(
            workspace, job.steps, Caller(context_is_new=job.context_is_new), job.trigger, run, job.calls_in_context
        )
    return Done(Outcome.HINTED if found.section else Outcome.SILENT, found.section or None, found.tally(), run.problem)


def _sources(settings: Settings, job: HintJob) -> Sources:
    try:
        return find_sources(settings, job.memory, only_existing=True)
    except NoMemoryError:
        if job.fallback_folder and not (job.memory or settings.config.memory):
            return find_sources(settings, [job.fallback_folder], only_existing=True)
        raise


def _leave_with_the_supervisor() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> None:
    job = pickle.load(sys.stdin.buffer)  # from the supervisor, which alone holds this pipe
    threading.Thread(target=_leave_with_the_supervisor, daemon=True).start()
    try:
        done = work(job, Run(Deadline(float(sys.argv[1]))))
    except (MemhintError, OSError) as error:
        done = Done(Outcome.FAILED, problem=str(error))
    print(json.dumps(asdict(done)), flush=True)


if __name__ == "__main__":
    main()
