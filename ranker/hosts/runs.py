"""The last hook runs, for `memhint doctor`. They hold no text from a conversation."""

import time
from typing import Any

from ranker import storage
from ranker.hosts.job import Answer, Job

_KEPT_RUNS = 50


def _memo() -> storage.Memo:
    return storage.Memo(storage.cache() / "hook-runs.json")


def recent() -> list[dict[str, Any]]:
    return list(_memo().get("runs") or [])


def record(job: Job, answer: Answer, seconds: float) -> None:
    run = {"time": time.strftime("%Y-%m-%d %H:%M:%S"), "host": job.host, "kind": job.kind, "cwd": job.cwd}
    result = {
        "outcome": answer.outcome,
        "judge": answer.judge,
        "problem": answer.problem,
        "warnings": answer.warnings[:9],
    }
    _memo().set("runs", [*recent()[1 - _KEPT_RUNS :], run | result | {"seconds": round(seconds, 2)}])


def is_news(job: Job, answer: Answer) -> bool:
    """A problem is told once, and again only if it comes back after a run without any."""
    key = f"told {job.host}"
    told = _memo().get(key) or []
    if answer.problem is None:
        if told and answer.outcome in ("hinted", "silent"):
            _memo().set(key, None)
        return False
    if answer.problem not in told:
        _memo().set(key, [*told[-_KEPT_RUNS:], answer.problem])
    return answer.problem not in told
