"""The hooks' last runs, and what the user said of them. One file each, so processes never wait for one another."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from memory_index.base import MemhintError, Run
from memory_index.base.text import opening_and_end
from ranker import storage
from ranker.storage import versioned
from ranker.storage.migrations import redact_record
from ranker.storage.versioned import Format

KEPT_RUNS = 500
_STATE_BYTES = 30_000
_CLOCK_SLACK_SECONDS = 10


@dataclass(kw_only=True)
class _Record:
    id: str
    at: float  # seconds since the epoch
    project: str
    kind: str
    state: str = ""
    folders: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class HookRun(_Record):
    host: str
    trigger: str
    cwd: str
    session: str | None = None
    subagent: str = ""  # its id, if the hint was for one of that session's
    outcome: str  # hinted, silent, no notes or failed
    shadow: bool = False  # then nothing was delivered
    hint: str | None = None
    why_silent: str = ""
    results: list[dict[str, Any]] = field(default_factory=list)
    judge: str | None = None
    judge_changed_hint: bool | None = None
    seconds: float
    timings: dict[str, float] = field(default_factory=dict)
    problem: str | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def time(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.at))

    @property
    def hinted(self) -> list[str]:
        return [result["path"] for result in self.results if result["hinted"]]


@dataclass(kw_only=True)
class Feedback(_Record):
    hinted: list[str] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)

    @property
    def relevant(self) -> dict[str, float]:
        """Grade the notes. If the user only struck some out, the rest of the hint stands."""
        return dict.fromkeys(self.wanted, 2.0) or {path: 1.0 for path in self.hinted if path not in self.wrong}


Record = TypeVar("Record", bound=_Record)


def _folder(kind: type[_Record]) -> Path:
    return storage.home() / "history" / ("runs" if kind is HookRun else "feedback")


def record(run: HookRun) -> None:
    run = HookRun(**redact_record(asdict(run)))
    run.state = opening_and_end(run.state, _STATE_BYTES)
    versioned.write(_folder(HookRun) / f"{run.id}.json", asdict(run), Format.RECORD)
    for path in sorted(_files(HookRun), key=_is_named_for_the_future)[KEPT_RUNS:]:
        with suppress(MemhintError, OSError):
            versioned.read_document(path, Format.RECORD)  # what a newer memhint wrote is left to that one
            path.unlink()


def runs(run: Run, project: Path | None = None) -> Iterator[HookRun]:
    """Yield the recorded runs, newest first."""
    return (one for one in _records(HookRun, run) if project is None or one.project == str(project))


def feedback(run: Run) -> Iterator[Feedback]:
    return _records(Feedback, run)


def add_feedback(run: HookRun, wanted: list[str], wrong: list[str]) -> Feedback:
    """Add to what was said of this run before. The later word on a note wins."""
    path = _folder(Feedback) / f"{run.id}.json"
    with storage.locked(_folder(Feedback)):
        shared = {one.name: getattr(run, one.name) for one in fields(_Record)}
        said = versioned.read(path, Feedback, Format.RECORD) if path.exists() else Feedback(**shared, hinted=run.hinted)
        said.wanted = sorted({*said.wanted, *wanted}.difference(wrong))
        said.wrong = sorted({*said.wrong, *wrong}.difference(wanted))
        versioned.write(path, asdict(said), Format.RECORD)
    return said


def clear() -> int:
    """Delete every record, even one that a killed process left half written, and count them."""
    count = sum(len(_files(kind)) for kind in (HookRun, Feedback))
    storage.delete_folder(_folder(HookRun).parent)
    return count


def _files(kind: type[_Record]) -> list[Path]:
    return sorted(_folder(kind).glob("*.json"), reverse=True)


def _is_named_for_the_future(path: Path) -> bool:
    now = time.strftime("%Y%m%d-%H%M%S", time.gmtime(time.time() + _CLOCK_SLACK_SECONDS))
    return bool(re.match(r"\d{8}-", path.name)) and path.name > now


def _records(kind: type[Record], run: Run) -> Iterator[Record]:
    """Yield them newest first. One that a wrong clock dated in the future has no known place, and comes last."""
    misdated = []
    for path in _files(kind):
        try:
            found = (versioned.read_often if kind is Feedback else versioned.read)(path, kind, Format.RECORD)
        except MemhintError as error:
            if path.exists():
                run.notify(str(error))
            continue
        if found.at > time.time() + _CLOCK_SLACK_SECONDS or _is_named_for_the_future(path):
            misdated.append(found)
        else:
            yield found
    yield from misdated
