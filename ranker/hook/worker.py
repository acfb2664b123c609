"""One job of a hook. It runs in a process of its own, which may crash or hang without harm to the agent."""

import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from memory_index.base import Deadline, MemhintError, NoMemoryError, Run
from memory_index.sources import base_of
from ranker.backends.relay import Relay
from ranker.folders import Finder
from ranker.hook.supervisor import EvidenceTask, Job
from ranker.hosts import HOSTS
from ranker.hosts.host import Answer, Outcome
from ranker.hub.spec import parse_spec, same_server
from ranker.settings.config import load_settings
from ranker.state import Kind

_RESULTS = 20


def work(job: Job, run: Run, relay: Relay | None) -> Answer:
    # These come late, because the worker must be able to leave even while an import hangs.
    from ranker import pipeline
    from ranker.judges.policy import Caller
    from ranker.request import Request
    from ranker.scoring.pointers import is_sure
    from ranker.workspace import Workspace

    settings, task = load_settings(Path(job.cwd)), job.task
    config = settings.config
    # A hook's own flag does not force a shared server, as it would for a person.
    spec = parse_spec(job.judge or config.judge)
    is_shared = config.judge_shared and (spec == config.judge_spec or same_server(spec, config.judge_spec))
    settings = settings.overridden(judge=job.judge, judge_shared=is_shared)
    caller = Caller(is_waiting=True, context_is_new=job.context_is_new, relay=relay)
    if isinstance(task, EvidenceTask):
        from ranker.evidence.choose import gather

        with Workspace(settings.config) as workspace:
            found = gather(workspace, task.steps, caller, job.trigger, run, task.calls_in_context)
        outcome = Outcome.HINTED if found.section else Outcome.SILENT
        return Answer(outcome, found.section or None, found.tally(), run.problem)

    finder = Finder(settings, run.deadline)
    try:
        sources = finder.sources(finder.folders(task.memory, task.fallback_folder), only_existing=True)
    except NoMemoryError:  # a user-wide install meets many projects that have none
        return Answer(Outcome.NO_NOTES, problem=next(iter(finder.warnings), None))
    if not task.state.source.strip():
        return Answer(Outcome.SILENT)
    listed = (base_of(folder) / name for folder, names in sources.listed.items() for name in names if "SKILL" in name)
    state = replace(task.state, visible=task.state.visible | set(map(str, filter(HOSTS[job.host].describes, listed))))
    with Workspace(settings.config) as workspace:
        request = Request(state, sources, caller, _RESULTS, mode=job.host, trigger=job.trigger)
        request = replace(request, past=settings.project, session=task.session, must_be_sure=task.follows_a_hint)
        report = pipeline.rank(workspace, request, run)
    ranking = report.ranking
    record = {
        "judge": ranking.judge.name if ranking.judge else None,
        "judge_changed_hint": report.judge_changed_hint(),
        "folders": list(map(str, sources.folders)),
        "results": [asdict(result) for result in ranking.results],
        "timings": ranking.timings,
    }
    has_notes = bool(report.fused.search.corpus.files)
    outcome = Outcome.HINTED if ranking.hint else Outcome.SILENT if has_notes else Outcome.NO_NOTES
    answer = Answer(outcome, ranking.hint, report.why_hinted(), run.problem, warnings=run.warnings, record=record)
    return replace(answer, is_doubtful=task.state.kind is Kind.COLD and not is_sure(report.blocks, report.fused))


def _listen(relay: Relay | None) -> None:
    """Take the host's replies, and leave as soon as the supervisor does."""
    # Unbuffered, because a thread that is blocked inside sys.stdin would abort the interpreter's exit.
    for line in os.fdopen(0, "rb", buffering=0, closefd=False):
        with suppress(ValueError):
            if relay and isinstance(reply := json.loads(line), dict):
                relay.replies.put(reply)
    os._exit(1)


def main() -> None:
    job = pickle.load(sys.stdin.buffer)  # from the supervisor, which alone holds this pipe
    relay = job.model and Relay(job.model, lambda question: print(json.dumps({"question": question}), flush=True))
    threading.Thread(target=_listen, args=(relay,), daemon=True).start()
    try:
        answer = work(job, Run(Deadline(float(sys.argv[1]))), relay)
    except (MemhintError, OSError) as error:
        answer = Answer(Outcome.FAILED, problem=str(error))
    print(json.dumps(asdict(answer)), flush=True)


if __name__ == "__main__":
    main()
