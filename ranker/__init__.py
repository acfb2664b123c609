"""memhint: ranks a coding agent's notes against its state. These names are the whole public API."""

import time

TYPE_CHECKING = False  # every prompt's hook imports this file, and `typing` would be a tenth of its time
if TYPE_CHECKING:
    from memory_index.base import MemhintError
    from ranker.api import Ranker
    from ranker.results import Ranking, Result

__all__ = ["MemhintError", "Ranker", "Ranking", "Result"]
_MODULES = {"MemhintError": "memory_index.base", "Ranker": "ranker.api"}

# A command's deadline runs from the start of the process, and so far that has done little but compute.
_PROCESS_STARTED = time.perf_counter() - time.process_time()


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'ranker' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_MODULES.get(name, "ranker.results")), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
