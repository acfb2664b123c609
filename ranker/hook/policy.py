"""What a hook does in every host: when it ranks, what it records, and when it tells the user of a problem."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_index.base.text import one_line
from memory_index.parse.hint_text import pointed_at
from ranker import storage
from ranker.hook.child import Child
from ranker.hook.marks import ONLY_EXTRA, Mark
from ranker.hook.supervisor import EvidenceTask, HintTask, Job, PrepareTask, supervise
from ranker.hosts.host import Answer, Host, Moment, Outcome, Trigger
from ranker.records import history, wants_bundles
from ranker.settings.config import Config, load_settings
from ranker.settings.project import project_root
from ranker.state import Kind, State
from ranker.transcripts.conversation import ARMED_MESSAGES, Conversation
from ranker.transcripts.reads import path_from

_KEPT_WARNINGS = 9
_REMEMBERED_PROBLEMS = 50


def is_paused() -> bool:
    return os.environ.get("MEMHINT_DISABLE", "0") not in ("", "0")


def handle(
    host: Host, trigger: Trigger, memory: list[Path], judge: str | None, started: float, worker: Child
) -> Answer:
    """Answer an event. `started` is when the host began to wait."""
    mark, is_new = Mark(trigger.session, is_kept=not host.has_plugin), trigger.context_is_new
    if trigger.moment is Moment.START:
        mark.set(ARMED_MESSAGES if is_new else ONLY_EXTRA)
    if trigger.moment is Moment.START or (trigger.moment is Moment.MESSAGE and mark.get() == 0):
        return Answer(Outcome.SILENT)
    if trigger.moment is Moment.EVIDENCE:
        evidence = EvidenceTask(list(trigger.steps), list(trigger.in_context))
        job = Job(
            host.name, trigger.cwd, trigger.cause or Kind.COMPACTION, evidence, judge, bool(is_new), trigger.model
        )
        return supervise(job, started, worker, host.has_plugin)

    if trigger.moment is not Moment.COMMAND and is_paused():
        mark.set(0)
        return Answer(Outcome.PAUSED)
    if trigger.moment is Moment.BEFORE_COMPACTION:
        task = PrepareTask(memory, trigger.fallback_folder)
        supervise(Job(host.name, trigger.cwd, Kind.COMPACTION, task, judge), started, worker)
        return Answer(Outcome.SILENT)  # the hint's own run tells of any problem
    with mark.claim(started) as is_first:
        return _hint(host, trigger, memory, judge, started, worker, mark) if is_first else Answer(Outcome.SILENT)


def _hint(
    host: Host, trigger: Trigger, memory: list[Path], judge: str | None, started: float, worker: Child, mark: Mark
) -> Answer:
    is_new, config = trigger.context_is_new, None
    with suppress(Exception):  # the worker's answer has the reason
        config = load_settings(Path(trigger.cwd)).config
    kind = Kind.COMPACTION if trigger.moment is Moment.COMPACTION else Kind.COLD
    conversation = Conversation(trigger.steps)
    left = _messages_left(host, trigger, conversation, mark.get())
    if is_new is None:
        is_new = kind is Kind.COMPACTION or (left == ARMED_MESSAGES - 1 and not conversation.was_answered)
    state = trigger.state or conversation.state(kind)
    hinted = conversation.hinted | mark.hinted() if trigger.moment is Moment.MESSAGE else set()
    in_context = {path_from(path, trigger.cwd) for path in trigger.in_context}
    goes_on = bool(config and config.later_hints)
    is_extra = goes_on and (left < 0 or bool(hinted))
    state = replace(state, visible=state.visible.union(in_context, hinted, state.notes_read if is_extra else ()))
    task = HintTask(state, memory, trigger.fallback_folder, trigger.session, bool(hinted), is_extra)
    job = Job(
        host.name, trigger.cwd, trigger.cause or (kind if is_new else "later"), task, judge, is_new, trigger.model
    )
    if trigger.moment is Moment.COMMAND:
        return supervise(job, started, worker, host.has_plugin)

    mark.set(0)  # first, so that a hook which is killed is not run again
    is_stuck = bool(mark.get()) and bool(hinted)  # on a read-only disk, where only the transcript tells of a hint
    if (left < 0 or is_stuck) and not goes_on:
        return Answer(Outcome.PAUSED)
    answer = supervise(job, started, worker, host.has_plugin or trigger.is_from_mod)
    _record(job, state, trigger.session, answer, config, time.perf_counter() - started)
    # After a failure, trying again would only make the user wait again.
    is_open = answer.is_doubtful or answer.outcome in (Outcome.SILENT, Outcome.NO_NOTES)
    if answer.outcome != Outcome.FAILED and (goes_on or (left > 0 and is_open)):
        mark.set(left if left > 0 else ONLY_EXTRA, {*hinted, *pointed_at(answer.text or "")})
        answer = replace(answer, stays_armed=True)
    problem = f"memhint: {one_line(answer.problem or '', 400)}" if _not_yet_shown(host.name, answer) else None
    if config and config.shadow:
        return replace(answer, problem=problem, text=None, why=None)
    return replace(answer, problem=problem, wants_evidence=bool(config and config.evidence) and kind is Kind.COMPACTION)


def _messages_left(host: Host, trigger: Trigger, conversation: Conversation, marked: int | None) -> int:
    """Count the user messages that may still earn the hint after this event. Below 0, this one may not either."""
    if trigger.moment is Moment.COMPACTION:
        return ARMED_MESSAGES
    if host.has_plugin:
        return ARMED_MESSAGES - conversation.messages
    if marked is None:  # the session began before memhint was installed, and counts only if it is still new
        marked = 0 if conversation.was_answered else ARMED_MESSAGES
    return marked - 1


def _record(job: Job, state: State, session: str | None, answer: Answer, config: Config | None, seconds: float) -> None:
    if answer.outcome == Outcome.FAILED and wants_bundles():
        from ranker.records import debug

        lines = [f"Outcome: failed after {seconds:.2f} s. {answer.problem or ''}", *answer.warnings]
        lines += debug.settings_lines(config) if config else []
        debug.write(job.host, job.trigger, lines, {"input.txt": state.source})
    if config and not config.history:
        return
    with suppress(Exception):  # a full or read-only disk costs the record, not the hint
        run = history.HookRun(
            id=storage.time_name(),
            at=time.time() - seconds,
            project=str(project_root(Path(job.cwd).resolve())),
            kind=state.kind,
            # A config that cannot be read may be one that forbids keeping the text.
            state=state.source if config and answer.outcome != Outcome.NO_NOTES else "",
            host=job.host,
            trigger=job.trigger,
            cwd=job.cwd,
            session=session,
            outcome=answer.outcome,
            shadow=bool(config and config.shadow),
            hint=answer.text,
            seconds=round(seconds, 2),
            problem=answer.problem,
            warnings=answer.warnings[:_KEPT_WARNINGS],
            **answer.record,
        )
        history.record(run)


def _not_yet_shown(host: str, answer: Answer) -> bool:
    """Let a problem be told once, and again only if it comes back after a run without any."""
    memo = storage.Memo(storage.cache(), "told")
    told = known if isinstance(known := memo.get(host), list) else []
    if answer.problem is None:
        if told and answer.outcome in (Outcome.HINTED, Outcome.SILENT):
            memo.set(host, None)
        return False
    if answer.problem not in told:
        memo.set(host, [*told[-_REMEMBERED_PROBLEMS:], answer.problem])
    return answer.problem not in told
