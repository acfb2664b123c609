"""The indexes and models that one set of settings uses. Models load on first need, and stay until they are idle."""

from collections.abc import Callable, Container
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from memory_index.base import Closing, Code, MemhintError, Run
from memory_index.index import Index, Snapshot
from memory_index.model_descriptions import ModelDescriptions
from memory_index.sources import Sources
from memory_index.vectors import Embedder
from ranker import storage
from ranker.encoder import LocalEmbedder
from ranker.errors import ModelError
from ranker.hub.fetch import Downloads, judges_on_disk
from ranker.hub.spec import Agent, Keyword, ModelSource, ModelSpec, Server, local_model, parse_spec, redacted
from ranker.judges import Judge, checks, trial
from ranker.judges.checks import CheckedJudge
from ranker.judges.policy import PATIENT, Caller, Choice, choose_judge
from ranker.settings.config import Config

if TYPE_CHECKING:
    from ranker.backends.describer import LocalDescriber, ServerDescriber


def _open_judge(choice: Choice, device: str, run: Run) -> Judge:
    from ranker.judges.loading import open_judge  # with every kind of judge, which a hint without one can do without

    return open_judge(choice, device, run)


@dataclass
class Workspace(Closing):
    config: Config
    open_embedder: Callable[[ModelSpec, Downloads, Run], Embedder] = LocalEmbedder
    open_judge: Callable[[Choice, str, Run], Judge] = _open_judge

    def __post_init__(self) -> None:
        self._embedder: Embedder | None = None
        self._judges: dict[ModelSpec, Judge] = {}
        self._descriptions: ModelDescriptions | None = None
        self._describer: LocalDescriber | ServerDescriber | None = None

    def close(self) -> None:
        for held in (self._embedder, self._descriptions, self._describer, *self._judges.values()):
            if held:
                held.close()
        self.__post_init__()

    def snapshot(
        self, sources: Sources, run: Run, wanted: dict[str, float] | None = None, is_own: bool = True
    ) -> AbstractContextManager[Snapshot]:
        """Open the refreshed index. The user's edited descriptions apply only to their own notes, not to a suite's."""
        if (describer := self.config.describer) != Keyword.NONE and not self._descriptions:
            try:
                self._descriptions = ModelDescriptions(storage.home() / "written.sqlite", redacted(describer))
            except MemhintError as error:
                run.notify(str(error), Code.NOT_SAVED)
        overrides = storage.overrides_file() if is_own else None
        return Index(sources, storage.indexes(), overrides, self._descriptions).snapshot(run, wanted)

    def embedder(self, caller: Caller, run: Run) -> Embedder | None:
        """Load the embedder, or say why not."""
        if self._embedder is None and (spec := parse_spec(self.config.embedder)) is not Keyword.NONE:
            try:
                self._embedder = self.open_embedder(spec, caller.downloads, run)
            except ModelError as error:
                run.notify(f"No embedder, so search uses keywords alone: {error}", tell_user=True)
        return self._embedder

    def judge(self, caller: Caller, run: Run, off: Container[str] = ()) -> CheckedJudge | None:
        """Load the judge that the settings give this caller, or say why not. `off` names judges that must not run."""
        return self.load_judge(choose_judge(self.config, caller, judges_on_disk()), run, off)

    def load_judge(self, choice: Choice, run: Run, off: Container[str] = ()) -> CheckedJudge | None:
        run.notices.extend(choice.notices)
        if (spec := choice.spec) is Keyword.NONE:
            return None
        try:
            if isinstance(spec, ModelSource | Path):
                checks.require_on(spec.name, off)  # before the model is loaded
            default = spec if isinstance(spec, ModelSource) and not choice.is_named else None
            if spec not in self._judges:
                if default:
                    trial.require_time(default, self.config, run)
                self._judges[spec] = self.open_judge(choice, self.config.device, run)
            judge = self._judges[spec]
            checks.require_on(judge.name, off)
            if isinstance(spec, Agent):  # each canary would be one more request on the user's account
                return CheckedJudge(judge, judge.profile.is_capable, is_named=True)
            checked = checks.admit(judge, run, choice.is_named)
            if default and run.deadline.remaining > trial.UNHURRIED_SECONDS:
                trial.time_once(judge, self.config)
            return checked
        except ModelError as error:
            checks.report_failure(error, run, choice.is_named)
            return None

    def complete(self, snapshot: Snapshot, run: Run) -> None:
        """Do all the slow work that can be done ahead of a query."""
        embedder = self.embedder(PATIENT, run) if snapshot.corpus.files else None
        # Vectors come first as well as last, so that a slow or absent describer does not hold them up.
        if embedder:
            snapshot.embed(embedder, run)
        if snapshot.describe(lambda section: self.describe(section, run), self.config.split) and embedder:
            snapshot.embed(embedder, run)

    def describe(self, section: str, run: Run) -> str:
        from ranker.backends.describer import LocalDescriber, ServerDescriber, first_line

        spec = parse_spec(self.config.describer, may_hold_login=True)
        if self._describer is None and isinstance(spec, Server):
            self._describer = ServerDescriber(spec)
        self._describer = self._describer or LocalDescriber(local_model(spec), self.config.device, run.progress)
        return first_line(self._describer.answer(section))
