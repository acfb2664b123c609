"""What a hook does in every host: when it ranks, what it records, and when it tells the user of a problem."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_index.base.text import one_line
from ranker import storage
from ranker.hook.job import Done, EvidenceJob, HintJob
from ranker.hook.supervisor import supervise
from ranker.hosts.host import Answer, Host, Moment, Outcome, Trigger
from ranker.records import debug, history
from ranker.settings.config import Config, load_settings
from ranker.settings.project import project_root
from ranker.state import Kind
from ranker.storage.memo import Memo
from ranker.transcripts.conversation import ARMED_MESSAGES, Conversation
from ranker.transcripts.reads import path_from

_KEPT_WARNINGS = 9
_REMEMBERED_PROBLEMS = 50
_SESSION_SECONDS = 30 * 24 * 3600


def handle(host: Host, trigger: Trigger, memory: list[Path], judge: str | None, started: float) -> Answer:
    """Answer an event. `started` is when the host began to wait."""
    mark = _Mark(host, trigger.session)
    if trigger.moment is Moment.START:
        mark.set(ARMED_MESSAGES if trigger.context_is_new else 0)
        mark.forget_old_sessions()
    if trigger.moment is Moment.START or (trigger.moment is Moment.MESSAGE and mark.get() == 0):
        return Answer(Outcome.SILENT)  # as for nearly every prompt, with nothing read but the mark
    if trigger.moment is Moment.EVIDENCE:
        evidence = EvidenceJob(
            host.name,
            trigger.cwd,
            trigger.cause or Kind.COMPACTION,
            judge,
            bool(trigger.context_is_new),
            steps=list(trigger.steps),
            calls_in_context=list(trigger.in_context),
        )
        done = supervise(evidence, started, host.has_plugin)
        return Answer(done.outcome, done.text, done.why, done.advice)

    conversation = Conversation(trigger.steps)
    left = _messages_left(host, trigger, conversation, mark.get())
    job = _job(host, trigger, conversation, left, memory, judge)
    if trigger.moment is Moment.COMMAND:
        done = supervise(job, started, host.has_plugin)
        return Answer(done.outcome, done.text, done.why, done.advice)
    mark.set(0)  # first, so that a hook which is killed is not run again
    if left < 0 or os.environ.get("MEMHINT_DISABLE", "0") not in ("", "0"):
        return Answer(Outcome.PAUSED)
    answer = _rank_and_record(host, job, trigger.session, started)
    # After a failure, trying again would only make the user wait again.
    if left and answer.outcome in (Outcome.SILENT, Outcome.NO_NOTES):
        mark.set(left)
        return replace(answer, stays_armed=True)
    return answer


def _messages_left(host: Host, trigger: Trigger, conversation: Conversation, marked: int | None) -> int:
    """Count the user messages that may still earn the hint after this event. Below 0, this one may not either."""
    if trigger.moment is Moment.COMPACTION:
        return ARMED_MESSAGES
    if host.has_plugin:
        return ARMED_MESSAGES - conversation.messages
    if marked is None:  # the session began before memhint was installed, and counts only if it is still new
        marked = 0 if conversation.was_answered else ARMED_MESSAGES
    return marked - 1


def _job(
    host: Host, trigger: Trigger, conversation: Conversation, left: int, memory: list[Path], judge: str | None
) -> HintJob:
    kind = Kind.COMPACTION if trigger.moment is Moment.COMPACTION else Kind.COLD
    state = trigger.state or conversation.state(kind)
    state = replace(state, visible=state.visible | {path_from(path, trigger.cwd) for path in trigger.in_context})
    if (is_new := trigger.context_is_new) is None:
        is_new = kind is Kind.COMPACTION or (left == ARMED_MESSAGES - 1 and not conversation.was_answered)
    name = trigger.cause or (state.kind if is_new else "later")
    return HintJob(
        host.name, trigger.cwd, name, judge, is_new, state=state, memory=memory, fallback_folder=trigger.fallback_folder
    )


def _rank_and_record(host: Host, job: HintJob, session: str | None, started: float) -> Answer:
    done, config = supervise(job, started, host.has_plugin), None
    with suppress(Exception):  # the worker's answer has the reason
        config = load_settings(Path(job.cwd)).config
    _record(job, session, done, config, time.perf_counter() - started)
    problem = f"memhint: {one_line(done.advice or '', 400)}" if _not_yet_shown(host.name, done) else None
    if config and config.shadow:
        return Answer(done.outcome, problem=problem)
    wants_evidence = bool(config and config.evidence) and job.state.kind is Kind.COMPACTION
    return Answer(done.outcome, done.text, done.why, problem, wants_evidence=wants_evidence)


def _record(job: HintJob, session: str | None, done: Done, config: Config | None, seconds: float) -> None:
    if done.outcome == Outcome.FAILED and debug.is_wanted():
        lines = [f"Outcome: failed after {seconds:.2f} s. {done.problem or ''}", *done.warnings]
        lines += debug.settings_lines(config) if config else []
        debug.write(job.host, job.trigger, lines, {"input.txt": job.state.source})
    if config and not config.history:
        return
    with suppress(Exception):  # a full or read-only disk costs the record, not the hint
        run = history.HookRun(
            id=storage.time_name(),
            at=time.time() - seconds,
            project=str(project_root(Path(job.cwd).resolve())),
            kind=job.state.kind,
            # A config that cannot be read may be one that forbids keeping the text.
            state=job.state.source if config and done.outcome != Outcome.NO_NOTES else "",
            folders=done.folders,
            host=job.host,
            trigger=job.trigger,
            cwd=job.cwd,
            session=session,
            outcome=done.outcome,
            shadow=bool(config and config.shadow),
            hint=done.text,
            results=done.results,
            judge=done.judge,
            judge_changed_hint=done.judge_changed_hint,
            seconds=round(seconds, 2),
            timings=done.timings,
            problem=done.problem,
            warnings=done.warnings[:_KEPT_WARNINGS],
        )
        history.record(run)


def _not_yet_shown(host: str, done: Done) -> bool:
    """Let a problem be told once, and again only if it comes back after a run without any."""
    memo = Memo(storage.cache(), "told")
    told = memo.get(host) or []
    if done.problem is None:
        if told and done.outcome in (Outcome.HINTED, Outcome.SILENT):
            memo.set(host, None)
        return False
    if done.problem not in told:
        memo.set(host, [*told[-_REMEMBERED_PROBLEMS:], done.problem])
    return done.problem not in told


class _Mark:
    """How many of a session's messages may still earn the hint, in a plain file. A host's plugin needs none."""

    def __init__(self, host: Host, session: str | None) -> None:
        self._folder = storage.cache() / "sessions"
        name = hashlib.sha256(ascii(session).encode()).hexdigest()[:24]
        self._path = None if host.has_plugin else self._folder / f"{name}.v1"

    def get(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._path.read_bytes()) if self._path else None
        return None

    def set(self, left: int) -> None:
        if self._path:
            with suppress(OSError):
                storage.write_atomically(self._path, str(left), durable=False)

    def forget_old_sessions(self) -> None:
        with suppress(OSError):
            for path in self._folder.iterdir():
                if time.time() - path.stat().st_mtime > _SESSION_SECONDS:
                    path.unlink()
