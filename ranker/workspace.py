"""The indexes and models that one set of settings uses. Models load on first need and stay loaded."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from memory_index.base.deadline import NO_DEADLINE, Deadline
from memory_index.base.errors import MemhintError, Shortfall
from memory_index.base.progress import Progress, no_progress
from memory_index.index import Index, OpenIndex
from memory_index.model_descriptions import ModelDescriptions
from memory_index.sources import Sources
from ranker import storage
from ranker.backends.embedder import LocalEmbedder
from ranker.backends.http import Address, is_url
from ranker.errors import ModelError
from ranker.hub.catalogue import catalogue
from ranker.hub.fetch import Downloads, cached_path, locate
from ranker.judges import Judge, Seat, canaries
from ranker.judges.loading import find_judge, open_judge
from ranker.llama.model import require_gguf
from ranker.settings.config import Config

if TYPE_CHECKING:
    from ranker.backends.describer import Describer


def _downloads(deadline: Deadline) -> Downloads:
    return "never" if deadline.is_set else "unless-failed-lately"


def require_model(spec: str | None) -> None:
    """Refuse a spec that names no model at all. A model that merely fails to run gives a fallback instead."""
    if spec is None or spec in ("none", "default"):
        return
    if is_url(spec):
        Address.parse(spec)
    elif isinstance(model := locate(spec), Path) and not model.is_dir():
        require_gguf(model)


class Workspace:
    def __init__(self, config: Config, progress: Progress = no_progress) -> None:
        self.config = config
        self.progress = progress
        self._embedder: LocalEmbedder | None = None
        self._judges: dict[tuple[str, str], tuple[Judge, list[str]]] = {}
        self._written: ModelDescriptions | None = None
        self._describer: Describer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for held in (self._embedder, self._written, self._describer, *(judge for judge, _ in self._judges.values())):
            if held:
                held.close()
        self._embedder, self._written, self._describer, self._judges = None, None, None, {}

    def index(self, sources: Sources, warnings: list[str], personal: bool = True) -> Index:
        if self.config.describer != "none" and not self._written:
            try:
                self._written = ModelDescriptions(storage.home() / "written.sqlite", self.config.describer)
            except MemhintError as error:
                warnings.append(str(error))
        overrides = storage.overrides_file() if personal else None
        return Index(sources, storage.cache() / "indexes", overrides, self._written)

    def complete(self, index: OpenIndex, embedder: LocalEmbedder | None) -> None:
        """All the slow work that can be done ahead of a query."""
        # Vectors come first as well as last, so that a slow or absent describer does not hold them up.
        if embedder:
            index.embed(embedder, NO_DEADLINE)
        if index.describe(self._describe) and embedder:
            index.embed(embedder, NO_DEADLINE)

    def try_describer(self) -> None:
        """Raise an error unless the describer answers."""
        if self.config.describer != "none":
            self._describe("Backups\nThe database is dumped every night.")

    def _describe(self, section: str) -> str:
        from ranker.backends.describer import first_line, open_describer

        self._describer = self._describer or open_describer(self.config.describer, self.config.device, self.progress)
        return first_line(self._describer.answer(section))

    def embedder(self, deadline: Deadline, warnings: list[str]) -> LocalEmbedder | None:
        if self._embedder is None and self.config.embedder != "none":
            try:
                spec, device = self.config.embedder, self.config.device
                self._embedder = LocalEmbedder(spec, device, _downloads(deadline), deadline, self.progress)
            except ModelError as error:
                warnings.append(Shortfall(f"No embedder, so search uses keywords alone: {error}"))
        return self._embedder

    def judge_spec(self, warnings: list[str], context_is_new: bool = False) -> str:
        """The configured judge, unless asking it now would push the agent's conversation out of its server."""
        if context_is_new or not self.config.judge_is_shared:
            return self.config.judge
        warnings.append(
            "The judge's server is shared with the agent, so it is asked only at a first message or right after a "
            f"compaction. To ask it now all the same: --judge {self.config.judge}"
        )
        is_on_disk = any(cached_path(catalogue().judges[name]).exists() for name in catalogue().default_judges)
        return "default" if is_on_disk else "none"

    def hook_judge(self, warnings: list[str]) -> Seat | None:
        """The judge that a hook would wait for, as far as a batch run may use it."""
        spec = self.judge_spec(warnings)
        return self.judge(spec, self.config.strategy, NO_DEADLINE, [] if spec == "default" else warnings, True)

    def judge(
        self, spec: str, strategy: str, deadline: Deadline, warnings: list[str], only_if_it_pays: bool = False
    ) -> Seat | None:
        """A judge that has met the canaries, or None and a warning that says why not."""
        if spec == "none":
            return None
        try:
            if (spec, strategy) not in self._judges:
                is_stand_in = spec == "default" and (only_if_it_pays or self.config.judge_is_shared)
                downloads = "never" if is_stand_in else _downloads(deadline)
                if only_if_it_pays and spec == "default":
                    _require_gain(find_judge(spec, downloads, self.progress)[0])
                opened = open_judge(spec, strategy, self.config.device, downloads, deadline, self.progress)
                self._judges[spec, strategy] = opened
            judge, notices = self._judges[spec, strategy]
            warnings += notices
            report = canaries.check(judge, deadline.share(0.5))
            if report.fault:
                raise ModelError(f"{judge.name} is disabled, because {report.fault}. Its file may be badly converted.")
        except ModelError as error:
            warnings.append((str if spec == "default" else Shortfall)(f"No judge ran: {error}"))
            return None
        if not report.is_sound:
            warnings.append(f"The judge {judge.name} passed only {report.passed} of {len(report.scores)} canary pairs.")
        return Seat(judge, judge.profile.leads and report.is_sound, is_named=spec != "default")


def _require_gain(name: str) -> None:
    if not catalogue().profiles[name].leads:
        raise ModelError(
            f"the fallback {name} has no measured gain, so a hint does not wait for it. "
            f"To get the default judge: memhint models pull {catalogue().default_judges[0]}"
        )
