"""What surrounds every hook's ranking: pausing, shadow mode, the history, and telling the user of a problem once."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_index.base.text import one_line
from ranker import storage
from ranker.hook.job import Answer, Job
from ranker.hook.supervisor import supervise
from ranker.records import debug, history
from ranker.settings.config import Config, load_settings
from ranker.settings.folders import project_root
from ranker.storage.memo import Memo

_KEPT_WARNINGS = 9
_REMEMBERED_PROBLEMS = 50


def run_hook(job: Job, started: float, announce: Callable[[float], None] | None = None) -> Answer:
    """Never raises. The answer keeps its problem only if the user has not been told of it yet."""
    if os.environ.get("MEMHINT_DISABLE", "0") not in ("", "0"):
        return Answer("paused")
    answer = supervise(job, started, announce)
    config = _config(job)
    _record(job, answer, config, time.monotonic() - started)
    if config and config.shadow:
        answer = replace(answer, hint=None, why=None)
    elif config and config.evidence and job.kind == "compaction":
        answer = replace(answer, wants_evidence=True)
    is_news = _is_news(job.host, answer)
    return replace(answer, problem=f"memhint: {one_line(answer.problem, 400)}" if answer.problem and is_news else None)


def _config(job: Job) -> Config | None:
    with suppress(Exception):  # the answer has the reason
        return load_settings(Path(job.cwd)).config
    return None


def _record(job: Job, answer: Answer, config: Config | None, seconds: float) -> None:
    if answer.outcome == "failed" and debug.is_wanted():
        lines = [f"Outcome: failed after {seconds:.2f} s. {answer.problem or ''}", *answer.warnings]
        lines += debug.settings_lines(config) if config else []
        debug.write(job.host, job.trigger, lines, {"input.txt": str(job.text)})
    if config and not config.history:
        return
    with suppress(Exception):  # a full or read-only disk costs the record, not the hint
        run = history.HookRun(
            **{name: getattr(job, name) for name in ("host", "kind", "trigger", "cwd", "session")},
            **{name: getattr(answer, name) for name in ("outcome", "hint", "judge", "problem")},
            **answer.record,
            id=storage.time_name(),
            at=time.time() - seconds,
            project=str(project_root(Path(job.cwd).resolve())),
            # A config that cannot be read may be one that forbids keeping the text.
            state=job.text if config and answer.outcome != "no notes" else "",
            shadow=bool(config and config.shadow),
            seconds=round(seconds, 2),
            warnings=answer.warnings[:_KEPT_WARNINGS],
        )
        history.record(run)


def _is_news(host: str, answer: Answer) -> bool:
    """A problem is told once, and again only if it comes back after a run without any."""
    memo = Memo(storage.cache(), "told")
    told = memo.get(host) or []
    if answer.problem is None:
        if told and answer.outcome in ("hinted", "silent"):
            memo.set(host, None)
        return False
    if answer.problem not in told:
        memo.set(host, [*told[-_REMEMBERED_PROBLEMS:], answer.problem])
    return answer.problem not in told
