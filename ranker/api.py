"""The public Python API."""

import os
from collections.abc import Iterable
from pathlib import Path

from memory_index.base import Closing, Deadline, Run
from ranker import pipeline
from ranker.hosts.discovery import find_sources
from ranker.judges.policy import Caller
from ranker.request import Request, require_seconds, state_of
from ranker.results import Ranking
from ranker.settings.config import settings_with
from ranker.workspace import Resident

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
        settings = settings_with(None if judge is None else os.fspath(judge), strategy=strategy)
        folders = [memory] if isinstance(memory, str | os.PathLike) else memory or []
        self._sources = find_sources(settings, [Path(folder) for folder in folders])
        self._config, self._project = settings.config, settings.project
        self._resident = Resident()

    def rank(self, text: str, kind: str = "cold", top: int = 10, deadline: float | None = None) -> Ranking:
        """Rank the notes against a state of the kind `cold` or `compaction`, within a deadline in seconds if given."""
        require_seconds(deadline)
        run, caller = Run(Deadline.after(deadline)), Caller(may_download=deadline is None)
        request = Request(state_of(text, kind), self._sources, caller, top, mode="python", past=self._project)
        with self._resident.use(self._config, run) as workspace:
            return pipeline.rank(workspace, request, run).ranking

    def close(self) -> None:
        self._resident.close()
