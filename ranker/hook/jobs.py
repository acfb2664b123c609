"""What the worker does for a hook."""

import json
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import ranker
from memory_index.base import Code, Deadline, MemhintError, NoMemoryError, Run, Share
from memory_index.sources import Sources, base_of
from ranker import pipeline, storage
from ranker.backends.relay import Relay
from ranker.errors import OutOfTimeError
from ranker.folders import Finder
from ranker.hook import background
from ranker.hook.supervisor import EvidenceTask, HintTask, Job
from ranker.hosts import HOSTS
from ranker.hosts.events import Answer, Outcome
from ranker.hub.fetch import on_disk
from ranker.hub.spec import ModelSource
from ranker.judges import Judge
from ranker.judges.policy import Caller, Choice
from ranker.request import Request
from ranker.settings.config import Settings
from ranker.state import Kind
from ranker.workspace import Workspace

_USUAL_SECONDS_TO_START = 1  # at most
_RECORDED_BLOCKS = 20


def serve(inbox: "SimpleQueue[bytes]") -> None:
    seconds_to_start = time.perf_counter() - ranker._PROCESS_STARTED
    job, settings, deadline = pickle.loads(inbox.get())  # from the supervisor, which alone holds this pipe
    relay = job.model and Relay(job.model, lambda question: print(json.dumps({"question": question}), flush=True))
    if relay:
        threading.Thread(target=_take_replies, args=(inbox, relay), daemon=True).start()
    try:
        answer = work(job, settings, Run(_with_time_to_finish(deadline, seconds_to_start)), relay)
    except (MemhintError, OSError) as error:
        answer = Answer(Outcome.FAILED, problem=str(error))
    print(json.dumps(asdict(answer)), flush=True)


def _with_time_to_finish(deadline: Deadline, seconds_to_start: float) -> Deadline:
    """Move the deadline up after a slow start, since such a machine also needs longer to deliver the answer."""
    spare = min(max(0, seconds_to_start - _USUAL_SECONDS_TO_START), deadline.remaining / 2)
    return replace(deadline, ends_at=deadline.ends_at - spare)


def _take_replies(inbox: "SimpleQueue[bytes]", relay: Relay) -> None:
    while True:
        with suppress(ValueError):
            reply = json.loads(inbox.get())
            if isinstance(reply, dict):
                relay.replies.put(reply)


def work(job: Job, settings: Settings, run: Run, relay: Relay | None) -> Answer:
    task = job.task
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
        return Answer(Outcome.NO_NOTES, problem=next(iter(finder.warnings), None), to_mend=list(settings.ignored))
    if not isinstance(task, HintTask):
        background.start(settings, sources, readies_judge=True)
    elif task.state.source.strip():
        background.stop(sources)  # it may hold the index, or the memory that the judge needs
        answer = _hint(job, task, settings, sources, caller, run)
        if run.noticed(Code.NOTES_PENDING, Code.PAST_PENDING, Code.VECTORS_PENDING, Code.JUDGE_PENDING):
            background.start(settings, sources, readies_judge=run.noticed(Code.JUDGE_PENDING))
        return answer
    return Answer(Outcome.SILENT)


def _hint(job: Job, task: HintTask, settings: Settings, sources: Sources, caller: Caller, run: Run) -> Answer:
    listed = (base_of(folder) / name for folder, names in sources.listed.items() for name in names if "SKILL" in name)
    state = replace(
        task.state, visible=task.state.visible | set(map(str, filter(HOSTS[job.host].events.describes, listed)))
    )
    request = Request(
        state, sources, caller, _RECORDED_BLOCKS, mode=job.host, trigger=job.trigger, past=settings.project
    )
    request = replace(request, session=task.session, occasion=task.occasion, embeds_all=not settings.config.background)
    with ExitStack() as turn, Workspace(settings.config) as workspace:
        if state.is_delegated:
            workspace.open_judge = partial(_open_in_turn, turn, workspace.open_judge)
        report = pipeline.rank(workspace, request, run)
    ranking = report.ranking
    record = {
        "judge": ranking.judge.name if ranking.judge else None,
        "judge_changed_hint": report.judge_changed_hint(),
        "folders": list(map(str, sources.folders)),
        "results": report.recorded_results(),
        "why_silent": report.why_silent(),
        "timings": ranking.timings,
    }
    has_notes, problem = bool(report.searched.pool.search.corpus.files), run.problem
    if not has_notes and run.noticed(Code.NOTES_PENDING):
        has_notes = True
        problem = problem or "No hint, as there was no time to index the notes. Run: memhint index"
    outcome = Outcome.HINTED if ranking.hint else Outcome.SILENT if has_notes else Outcome.NO_NOTES
    answer = Answer(outcome, ranking.hint, report.why_hinted(), problem, warnings=run.warnings, record=record)
    answer = replace(answer, to_mend=[notice.message for notice in run.notices if notice.code is Code.TO_MEND])
    return replace(answer, is_doubtful=task.state.kind is Kind.COLD and not report.is_sure)


def _open_in_turn(
    turn: ExitStack, open_judge: Callable[[Choice, str, Run], Judge], choice: Choice, device: str, run: Run
) -> Judge:
    """Subagents start together. They queue for a local judge, of which the memory may not hold one for each.

    None waits for the default one, which its holder uses until the deadline.
    """
    spec = choice.spec
    if isinstance(spec, Path) or (isinstance(spec, ModelSource) and on_disk(spec)):
        try:
            wait = run.deadline.share(Share.WAIT_FOR_MODELS).lock_timeout if choice.is_named else 0
            turn.enter_context(storage.locked(storage.cache() / "judge", wait))
        except TimeoutError:
            raise OutOfTimeError("it was busy with another subagent.") from None
        except OSError:
            pass  # a lock that cannot be made stops no judge
    return open_judge(choice, device, run)
