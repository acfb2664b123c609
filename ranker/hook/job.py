"""What the hook's process and its worker exchange."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ranker.hosts.host import Outcome
from ranker.state import State
from ranker.transcripts.events import Step


@dataclass(frozen=True)
class Job:
    host: str
    cwd: str
    trigger: str  # what the history and debug bundles call its cause
    judge: str | None = None
    context_is_new: bool = False


@dataclass(frozen=True, kw_only=True)
class HintJob(Job):
    state: State
    memory: list[Path] = field(default_factory=list)
    fallback_folder: Path | None = None


@dataclass(frozen=True, kw_only=True)
class EvidenceJob(Job):
    steps: list[Step]
    calls_in_context: list[str]


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    text: str | None = None
    why: str | None = None
    problem: str | None = None
    is_mystery: bool = False  # the problem names no fix, so the user is sent to `doctor`
    warnings: list[str] = field(default_factory=list)
    # For the history:
    judge: str | None = None
    judge_changed_hint: bool | None = None
    folders: list[str] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def advice(self) -> str | None:
        return f"{self.problem} Run: memhint doctor" if self.is_mystery else self.problem
