"""The agents that memhint runs inside: for each, a hook and an installer."""

import sys
from dataclasses import dataclass
from pathlib import Path

# The interpreter by its full path, because a host's PATH may lack this environment. -P keeps a project's own
# `ranker` package from shadowing ours.
COMMAND = (sys.executable, "-P", "-m", "ranker")
# A context stays armed for this many user messages, as long as the ranker is silent.
ARMED_MESSAGES = 3


@dataclass(frozen=True)
class Change:
    """What installing or uninstalling does to one of a host's files."""

    path: Path
    before: str | None  # None: there is no such file
    after: str | None
