"""The public Python API."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from memory_index.base.deadline import Deadline
from ranker import pipeline
from ranker.request import Request, require_seconds
from ranker.resident import Resident
from ranker.results import Ranking
from ranker.settings.config import load_settings
from ranker.workspace import require_model

PathLike = str | os.PathLike[str]


class Ranker:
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
        spec = None if judge is None else os.fspath(judge)
        require_model(spec)
        settings = load_settings().overridden(judge=spec, strategy=strategy)
        folders = [memory] if isinstance(memory, str | os.PathLike) else memory or []
        self._sources = settings.sources([Path(folder) for folder in folders])
        self._config = settings.config
        self._resident = Resident()

    def rank(self, text: str, kind: str = "cold", top: int = 10, deadline: float | None = None) -> Ranking:
        """`kind` is `cold` or `compaction`. With a deadline in seconds, the best ranking in that time is returned."""
        require_seconds(deadline)
        request = Request(text, kind, top, Deadline.after(deadline), mode="python")
        with self._resident.use(self._config) as workspace:
            return pipeline.rank(workspace, self._sources, request).ranking

    def close(self) -> None:
        self._resident.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
