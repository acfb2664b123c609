"""What the checks share, what they find, and which finding is the user's next step."""

from dataclasses import dataclass, field
from typing import Literal

from memory_index.sources import Sources
from ranker.records.history import HookRun
from ranker.settings.config import Config, Settings
from ranker.state.past import PastRead
from ranker.tuning import UNTUNED, Tuning
from ranker.workspace import Workspace

_SILENT, _TROUBLED = "gives no hints here", "has a problem"
# Every step, the most helpful first, with what is wrong until it is taken. JSON has these names.
STEPS = {
    "fix_config": _SILENT,
    "install": _SILENT,
    "fix_host": _TROUBLED,
    "add_notes": _SILENT,
    "fix_model": _TROUBLED,
    "fix_run": _TROUBLED,
    "unpause": _SILENT,
    "end_shadow": _SILENT,
    "index": None,
    "first_message": None,
    "choose_judge": None,
    "tune": None,
    "fix_notes": None,
    "review_hints": None,
    "mend_notes": None,
    "update_host": None,
}


@dataclass(frozen=True)
class Finding:
    topic: str
    status: Literal["ok", "note", "problem"]
    message: str  # which ends with " Run: COMMAND" where a command is the fix, as memhint's errors do
    step: str | None = None  # of STEPS, if it calls for one


def next_step(findings: list[Finding]) -> Finding | None:
    return next((finding for step in STEPS for finding in findings if finding.step == step), None)


@dataclass
class Facts:
    config: Config | None = None  # None: it cannot be read
    findings: list[Finding] = field(default_factory=list)
    sources: Sources | None = None
    notes: int = 0
    index: str | None = None
    to_mend: int = 0  # what `check` found in the time that there was
    judge: str | None = None  # the one that a hook would ask
    judge_in_words: str = ""
    runs: list[HookRun] = field(default_factory=list)  # newest first
    read: dict[str, list[str]] = field(default_factory=dict)  # by a run's id, where it is known


@dataclass
class Survey:
    """Each check may use what the earlier ones have put here."""

    settings: Settings
    workspace: Workspace
    is_thorough: bool  # it takes its time, tries the models and contacts servers
    facts: Facts
    reads: tuple[PastRead, ...] = ()
    tuning: Tuning = UNTUNED
    served_judge: str = ""  # its name, once the server has told it
    is_judge_evaluated: bool = False
