"""What a hook does in every host: what it ranks, what it records, and when it tells the user of a problem."""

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
from ranker.hook.session_state import ONLY_LATER_HINTS, SessionState
from ranker.hook.supervisor import EvidenceTask, HintTask, Job, PrepareTask, supervise
from ranker.hosts.events import Answer, Moment, Outcome, Trigger
from ranker.hosts.host import Host
from ranker.occasions import TRIES, HintBudget, Occasion
from ranker.records import history, wants_bundles
from ranker.settings.config import Config, load_settings
from ranker.settings.project import project_root
from ranker.state import Kind, State
from ranker.storage import versioned
from ranker.transcripts.conversation import Conversation
from ranker.transcripts.reads import path_from

_KEPT_WARNINGS = 9


def is_disabled() -> bool:
    """Tell whether the environment pauses the hooks. A host's daemon has its own, so there is a setting too."""
    return os.environ.get("MEMHINT_DISABLE", "0") not in ("", "0")


def handle(
    host: Host, trigger: Trigger, memory: list[Path], judge: str | None, started: float, worker: Child
) -> Answer:
    """Answer an event. `started` is when the host began to wait."""
    subagent = trigger.subagent.id if trigger.subagent else ""
    is_new = trigger.context_is_new
    session = SessionState(trigger.session, subagent, is_kept=not host.events.has_plugin)
    if trigger.moment is Moment.START:
        session.set(TRIES if is_new else ONLY_LATER_HINTS)
        return Answer(Outcome.SILENT, tries_again=True)
    if trigger.moment is Moment.MESSAGE and session.get() == 0:
        return Answer(Outcome.SILENT)
    if trigger.moment is Moment.EVIDENCE:
        evidence = EvidenceTask(list(trigger.steps), list(trigger.in_context))
        job = Job(
            host.name, trigger.cwd, trigger.cause or Kind.COMPACTION, evidence, judge, bool(is_new), trigger.model
        )
        return supervise(job, started, worker, host.events.has_plugin)

    config = None
    with suppress(Exception):  # `supervise` loads it again, and reports the error
        config = load_settings(Path(trigger.cwd), is_for_a_hook=True).config
    if trigger.moment is not Moment.COMMAND and (is_disabled() or (config and config.paused)):
        session.set(0)
        return Answer(Outcome.PAUSED)
    if trigger.moment is Moment.BEFORE_COMPACTION:
        task = PrepareTask(memory, trigger.fallback_folder)
        supervise(Job(host.name, trigger.cwd, Kind.COMPACTION, task, judge), started, worker)
        return Answer(Outcome.SILENT)  # the hint's own run tells of any problem
    with session.claim(started) as is_first:
        if not is_first:
            return Answer(Outcome.SILENT)
        return _hint(host, trigger, config, memory, judge, started, worker, session)


def _hint(
    host: Host,
    trigger: Trigger,
    config: Config | None,
    memory: list[Path],
    judge: str | None,
    started: float,
    worker: Child,
    session: SessionState,
) -> Answer:
    kind = Kind.COMPACTION if trigger.moment is Moment.COMPACTION else Kind.COLD
    rules = config or Config()
    conversation = Conversation(trigger.steps)
    announces = host.events.has_plugin or trigger.is_from_mod
    before = _budget(host, trigger, conversation, session)
    occasion, budget = before.on_event(kind, rules)
    state = trigger.state or conversation.state(kind)
    if trigger.subagent and kind is Kind.COLD and occasion:
        state = Conversation(trigger.parent_steps).hand_over(state)
    known = {path_from(path, trigger.cwd) for path in trigger.in_context}
    state = replace(state, visible=state.visible.union(known, budget.hinted))
    if occasion is Occasion.LATER:
        state = replace(state, visible=state.visible.union(state.notes_read))
    if (is_new := trigger.context_is_new) is None:
        is_new = kind is Kind.COMPACTION or (before.tries == TRIES and not conversation.was_answered)
    cause = "subagent" if state.is_delegated else trigger.cause or (kind if is_new else "later")
    task = HintTask(state, memory, trigger.fallback_folder, trigger.session, occasion or Occasion.START)
    # While a subagent runs, its parent's conversation waits in their server's cache.
    job = Job(host.name, trigger.cwd, cause, task, judge, is_new and not trigger.subagent, trigger.model)
    if trigger.moment is Moment.COMMAND:
        return supervise(job, started, worker, announces)

    session.set(_count(budget), budget.hinted)  # first, so that this try counts even if the host kills the hook
    # On a read-only disk, only the transcript tells of a hint.
    if not occasion or (occasion is Occasion.SECOND and session.get() not in (None, _count(budget))):
        return Answer(Outcome.PAUSED)
    versioned.migrate(Deadline.after(versioned.SECONDS_UNDER_A_DEADLINE))  # while the worker does its imports
    answer = supervise(job, started, worker, announces)
    _record(job, state, trigger, answer, config, time.perf_counter() - started)
    is_sure = answer.outcome == Outcome.HINTED and not answer.is_doubtful
    is_broken = answer.outcome == Outcome.FAILED and not answer.is_late
    budget = budget.on_ranking(pointed_at(answer.text or ""), is_sure, is_broken, rules)
    session.set(_count(budget), budget.hinted)
    answer = replace(answer, tries_again=not budget.is_over)
    told = _news(host.name, answer)
    problem = told and f"memhint: {one_line(told, 400)}"
    if config and config.shadow:
        return replace(answer, problem=problem, text=None, why=None)
    return replace(answer, problem=problem, wants_evidence=bool(config and config.evidence) and kind is Kind.COMPACTION)


def _budget(host: Host, trigger: Trigger, conversation: Conversation, session: SessionState) -> HintBudget:
    """Find the budget as it stood before this event."""
    if trigger.moment is Moment.COMMAND:
        return HintBudget()
    tries: int | None
    if host.events.has_plugin:
        tries = max(TRIES + 1 - conversation.messages, 0) if conversation.messages else TRIES
    elif (tries := session.get()) is None:  # a subagent, or a session that began before memhint was installed
        tries = 0 if conversation.was_answered else TRIES
    return HintBudget(max(tries, 0), frozenset(conversation.hinted | session.hinted()), subagent=trigger.subagent)


def _count(budget: HintBudget) -> int:
    """Give the budget as the session's state stores it."""
    return 0 if budget.is_over else budget.tries or ONLY_LATER_HINTS


def _record(job: Job, state: State, trigger: Trigger, answer: Answer, config: Config | None, seconds: float) -> None:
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
            session=trigger.session,
            subagent=trigger.subagent.id if trigger.subagent else "",
            outcome=answer.outcome,
            shadow=bool(config and config.shadow),
            hint=answer.text,
            seconds=round(seconds, 2),
            problem=answer.problem,
            warnings=answer.warnings[:_KEPT_WARNINGS],
            **answer.record,
        )
        history.record(run)


def _news(host: str, answer: Answer) -> str | None:
    """Pick one thing to tell. A problem is told again if it comes back after a sound run, and a thing to mend never."""
    is_sound = not answer.problem and answer.outcome in (Outcome.HINTED, Outcome.SILENT)
    if storage.untold(host, [answer.problem] if answer.problem else [], is_all=is_sound):
        return answer.problem
    return next((message for message in answer.to_mend if storage.untold(["to mend", message], [message])), None)
