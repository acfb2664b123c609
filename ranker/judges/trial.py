"""Whether the default judge is fast enough on this machine. The user did not choose it, so it must not slow hooks."""

import time
from pathlib import Path

from memory_index.base import NO_DEADLINE, Deadline, Run
from ranker import storage
from ranker.errors import OutOfTimeError, SlowStartError
from ranker.hub.fetch import on_disk
from ranker.hub.spec import ModelSource, catalogue
from ranker.judges import NOTES, WORTH_WAITING_FOR, Judge
from ranker.judges.checks import PAIRS
from ranker.judges.pace import PLANNED_SHARE
from ranker.settings.config import Config

UNHURRIED_SECONDS = 60  # a run that has this long times the judge
_SECONDS_PER_BYTE = 2e-8  # until then, the machine is taken for a slow one
_HOLDS_SECONDS = 24 * 3600  # if it was too slow, since the machine may have been busy
_BEFORE_THE_JUDGE = 1.1  # the seconds of a hook's deadline that go to the search, and to answering
_STATE = " ".join(state for state, _, _ in PAIRS)
_CARDS = [f"docs/notes/{at}.md: {note} Covers: Symptoms; Cause; Fix; History" for at, (_, note, _) in enumerate(PAIRS)]


def time_once(judge: Judge, config: Config) -> None:
    """Time its load, a short state and five cards, unless that is known."""
    from ranker.judges.local import LocalJudge

    if isinstance(judge, LocalJudge) and _is_due(path := judge.model.path, config):
        began = time.perf_counter() - judge.model.load_seconds
        judge.score(_STATE, _CARDS[:WORTH_WAITING_FOR], NO_DEADLINE, NOTES)
        storage.about_models("speeds").set(_key(path, config), time.perf_counter() - began)


def require_time(source: ModelSource, config: Config, run: Run) -> None:
    """Refuse it before anything is imported or loaded for it."""
    if not (path := on_disk(source)) or run.deadline.remaining > UNHURRIED_SECONDS:
        return
    timed = _seconds(path, config)
    if _fits(timed or path.stat().st_size * _SECONDS_PER_BYTE, run.deadline):
        return
    refusal = SlowStartError if _is_due(path, config) else OutOfTimeError
    raise refusal(f"{source.name} {_needs(timed) if timed else 'has not been timed on this machine'}.")


def shortfall(config: Config) -> tuple[str, bool] | None:
    """Say why the hooks do without it at a first message, if they do. Also tell if it runs after a compaction."""
    source = catalogue().judges[catalogue().default_judge]
    path = on_disk(source)
    timed = path and _seconds(path, config)
    limits = (config.deadline_cold, config.deadline_compaction)
    at_first, after_compaction = (_fits(timed or 0, Deadline.after(limit - _BEFORE_THE_JUDGE)) for limit in limits)
    if at_first or not timed:
        return None
    when = f"ask {source.name} only after a compaction" if after_compaction else f"do not load {source.name}"
    return f"Hooks {when}: it {_needs(timed)}", after_compaction


def _needs(seconds: float) -> str:
    return f"needs {seconds:.1f} s for {WORTH_WAITING_FOR} notes on this machine"


def _fits(seconds: float, deadline: Deadline) -> bool:
    return seconds <= PLANNED_SHARE * deadline.remaining


def _is_due(path: Path, config: Config) -> bool:
    is_fresh = storage.about_models("speeds").get(_key(path, config), _HOLDS_SECONDS)
    return not is_fresh and (_seconds(path, config) is None or shortfall(config) is not None)


def _seconds(path: Path, config: Config) -> float | None:
    seconds = storage.about_models("speeds").get(_key(path, config))
    return seconds if isinstance(seconds, float) else None


def _key(path: Path, config: Config) -> list[str]:
    return [storage.fingerprint(path), config.device, "trial"]
