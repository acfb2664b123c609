"""What a hook does in every host: when it ranks, what it records, and when it tells the user of a problem."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_index.base import Deadline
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
from ranker.storage import versioned
from ranker.transcripts.conversation import ARMED_MESSAGES, Conversation
from ranker.transcripts.reads import path_from

_KEPT_WARNINGS = 9
_REMEMBERED_PROBLEMS = 50


def is_disabled() -> bool:
    """Tell whether the environment pauses the hooks. A host's daemon has its own, so there is a setting too."""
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

    config = None
    with suppress(Exception):  # the worker's answer has the reason
        config = load_settings(Path(trigger.cwd)).config
    if trigger.moment is not Moment.COMMAND and (is_disabled() or (config and config.paused)):
        mark.set(0)
        return Answer(Outcome.PAUSED)
    if trigger.moment is Moment.BEFORE_COMPACTION:
        task = PrepareTask(memory, trigger.fallback_folder)
        supervise(Job(host.name, trigger.cwd, Kind.COMPACTION, task, judge), started, worker)
        return Answer(Outcome.SILENT)  # the hint's own run tells of any problem
    with mark.claim(started) as is_first:
        if not is_first:
            return Answer(Outcome.SILENT)
        return _hint(host, trigger, config, memory, judge, started, worker, mark)


def _hint(
    host: Host,
    trigger: Trigger,
    config: Config | None,
    memory: list[Path],
    judge: str | None,
    started: float,
    worker: Child,
    mark: Mark,
) -> Answer:
    is_new = trigger.context_is_new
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

    armed = left if left > 0 else ONLY_EXTRA if goes_on else 0
    mark.set(armed, hinted)  # first, so that this try counts even if the host kills the hook
    is_stuck = mark.get() not in (None, armed) and bool(hinted)  # a read-only disk: only the transcript tells of a hint
    if (left < 0 or is_stuck) and not goes_on:
        return Answer(Outcome.PAUSED)
    versioned.migrate(Deadline.after(versioned.SECONDS_IN_A_HURRY))  # while the worker does its imports
    answer = supervise(job, started, worker, host.has_plugin or trigger.is_from_mod)
    _record(job, state, trigger.session, answer, config, time.perf_counter() - started)
    # A busy moment passes. After any other failure, trying again would only make the user wait again.
    is_broken = answer.outcome == Outcome.FAILED and not answer.is_late
    is_settled = answer.outcome == Outcome.HINTED and not answer.is_doubtful and not goes_on
    answer = replace(answer, stays_armed=bool(armed) and not is_broken and not is_settled)
    mark.set(armed if answer.stays_armed else 0, {*hinted, *pointed_at(answer.text or "")})
    told = answer.problem if _not_yet_shown(host.name, answer) else _first_untold(answer.to_mend)
    problem = told and f"memhint: {one_line(told, 400)}"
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


def _first_untold(messages: list[str]) -> str | None:
    memo = storage.Memo(storage.cache(), "told")
    if message := next((message for message in messages if not memo.get(["to mend", message])), None):
        memo.set(["to mend", message], True)
    return message
