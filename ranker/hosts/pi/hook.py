"""The Python side of the Pi extension. Each line that it prints is one JSON object."""

import json
from dataclasses import replace
from typing import Any

from ranker.hook.job import Job
from ranker.hook.policy import run_hook
from ranker.hook.supervisor import supervise

HOST = "pi"
_SAID = {"silent": "no note fits well enough.", "no notes": "this project has no notes. Run: memhint doctor"}


def handle(event: dict[str, Any], memory: list[str], judge: str | None, started: float) -> dict[str, Any]:
    def announce(seconds: float) -> None:
        print(json.dumps({"deadline": seconds}), flush=True)

    job = Job(HOST, event["cwd"], event["text"], event["kind"], event.get("in_context", []), memory, judge=judge)
    job = replace(
        job, **{name: event[name] for name in ("context_is_new", "session", "cause", "entries") if name in event}
    )
    # What the user asked for is neither paused nor recorded. Evidence follows a run that was.
    answer = (supervise if event.get("manual") or job.entries is not None else run_hook)(job, started, announce)
    return {
        "hint": answer.hint,
        "why": answer.why,
        "evidence": answer.wants_evidence,
        "again": answer.may_try_again,
        "problem": answer.problem,
        "said": _SAID.get(answer.outcome),
    }
