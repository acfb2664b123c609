"""The public Python API."""

import os
from collections.abc import Iterable
from pathlib import Path

from memory_index.base import Closing, Deadline, Run
from memory_index.base.text import absolute
from ranker.folders import find_sources
from ranker.judges.policy import Caller
from ranker.request import Request, require_seconds, state_of
from ranker.resident import Resident
from ranker.results import Ranking
from ranker.settings.config import load_settings, settings_with

PathLike = str | os.PathLike[str]


class Ranker(Closing):
    """Ranks the notes in `memory` against an agent's state.

    Models load on first use, and stay until `close` or five idle minutes.
    An argument left as None takes its value from the config. One Ranker may be shared between threads.
    """

    def __init__(
        self,
        memory: PathLike | Iterable[PathLike] | None = None,
        judge: PathLike | None = None,
        strategy: str | None = None,
    ) -> None:
        self._given = {"judge": None if judge is None else os.fspath(judge), "strategy": strategy}
        settings = settings_with(**self._given)
        folders = [memory] if isinstance(memory, str | os.PathLike) else memory or []
        self._start = settings.checkout.start
        self._memory = [absolute(Path(folder)) for folder in folders]
        find_sources(settings, self._memory)  # a wrong folder is refused at once
        self._resident = Resident()

    def rank(self, text: str, kind: str = "cold", top: int = 10, deadline: float | None = None) -> Ranking:
        """Rank the notes against a state of the kind `cold` or `compaction`, within a deadline in seconds if given."""
        require_seconds(deadline)
        run, caller = Run(Deadline.after(deadline)), Caller(may_download=deadline is None)
        settings = load_settings(self._start).overridden(**self._given)  # which may hide more than at the last call
        state = state_of(text, kind)
        sources = find_sources(settings, self._memory, deadline=run.deadline)
        request = Request(state, sources, caller, top, mode="python", past=settings.project)
        return self._resident.rank(settings.config, request, run)

    def close(self) -> None:
        self._resident.close()
