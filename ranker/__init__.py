"""memhint: ranks a coding agent's notes against its state. These names are the whole public API."""

import time
from typing import TYPE_CHECKING

from memory_index.base import MemhintError
from ranker.results import Ranking, Result

if TYPE_CHECKING:
    from ranker.api import Ranker

__all__ = ["MemhintError", "Ranker", "Ranking", "Result"]

# A command's deadline runs from the start of the process, and so far that has done little but compute.
_PROCESS_STARTED = time.perf_counter() - time.process_time()


def __getattr__(name: str) -> object:
    # Imported on demand, so that `memhint --help` and the smoke test do not pay for it.
    if name == "Ranker":
        from ranker.api import Ranker

        return Ranker
    raise AttributeError(f"module 'ranker' has no attribute {name!r}")
