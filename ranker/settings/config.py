"""Settings: the defaults, under the user's file, under a project's own file, under the user's table for it."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from memory_index.base import MemhintError, Split, UsageError, first_fault
from memory_index.base.text import WRONG_ENCODING, decode
from memory_index.sources import compile_globs
from ranker import storage
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, parse_spec, redacted, require_model
from ranker.settings.project import PROJECT_FILE, Checkout, find_checkout
from ranker.state import Kind

VERSION = 1
MAX_POINTERS = 5
MODEL_KEYS = ("judge", "embedder", "describer")
FOLDER_KEYS = ("memory", "add_memory", "skip_memory")
_ADDING_UP = ("add_memory", "skip_memory")  # over the layers, where any other setting is replaced


def _valid_globs(globs: list[str]) -> list[str]:
    if globs:
        compile_globs(tuple(globs))
    return globs


def _valid_paths(paths: list[str]) -> list[str]:
    if any("\0" in path for path in paths):
        raise ValueError("a path cannot hold a NUL character")
    return paths


_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[list[_Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_Paths = Annotated[_Names, AfterValidator(_valid_paths)]
_Globs = Annotated[_Names, AfterValidator(_valid_globs)]
_Seconds = Annotated[float, Field(gt=0, le=3600)]


class Strategy(StrEnum):
    CASCADE = "cascade"
    DESCRIPTIONS = "descriptions"


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    memory: _Paths = []
    add_memory: _Paths = []
    skip_memory: _Paths = []
    include: _Globs = []
    exclude: _Globs = []
    follow_links: bool = False
    judge: _Name = "default"
    judge_shared: bool = False
    strategy: Strategy = Strategy.CASCADE
    split: Split = Split.SECTIONS
    embedder: _Name = "default"
    describer: _Name = "none"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    hint_size: int = Field(default=MAX_POINTERS, ge=1, le=MAX_POINTERS)
    min_score: float = Field(default=0.5, ge=0, le=1)
    context: bool = True
    history: bool = True
    shadow: bool = False
    evidence: bool = False
    evidence_budget: int = Field(default=8000, ge=0, le=10_000_000)
    deadline_cold: _Seconds = 5
    deadline_compaction: _Seconds = 15
    deadline_named_judge: _Seconds = 30

    def shareable(self, only_set: bool = False) -> dict[str, Any]:
        """Dump the settings without the login that a server's URL may hold."""
        values = self.model_dump(mode="json", exclude_unset=only_set)
        return {key: redacted(value) if key in MODEL_KEYS else value for key, value in values.items()}

    @property
    def judge_spec(self) -> ModelSpec:
        return parse_spec(self.judge)

    @property
    def judge_is_named(self) -> bool:
        return self.judge not in tuple(Keyword)

    @property
    def judge_is_shared(self) -> bool:
        return self.judge_shared and isinstance(self.judge_spec, Server | Agent)

    @property
    def uses_context(self) -> bool:
        return self.context and self.history

    @property
    def longest_deadline(self) -> float:
        return max(self.deadline_cold, self.deadline_compaction, self.deadline_named_judge)


@dataclass(frozen=True)
class Settings:
    config: Config
    checkout: Checkout
    origins: dict[str, str]  # for each key that is not at its default

    @property
    def project(self) -> Path:
        return self.checkout.root

    def overridden(self, **given: object) -> "Settings":
        """Apply the values that a flag or an argument gives; None stands for not given."""
        given = {key: value for key, value in given.items() if value is not None}
        # Whoever names a judge for one run means it to run, even on the agent's own server.
        forced = {"judge_shared": False} if "judge" in given else {}
        values = self.config.model_dump(exclude_unset=True) | forced | given
        try:
            return replace(self, config=validate(values, "Wrong argument"))
        except MemhintError as error:
            raise UsageError(str(error)) from None

    def default_deadline(self, kind: Kind) -> float:
        """Give the seconds that a run may take while an agent waits for it."""
        if self.config.judge_is_named:
            return self.config.deadline_named_judge
        return self.config.deadline_cold if kind is Kind.COLD else self.config.deadline_compaction


def user_file() -> Path:
    return storage.home() / "config.toml"


def load_settings(start: Path | None = None) -> Settings:
    checkout = find_checkout(start or Path.cwd())
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, layer in _layers(checkout):
        own = validate(layer, origin)
        values |= layer | {key: [*values.get(key, []), *getattr(own, key)] for key in _ADDING_UP if key in layer}
        origins |= dict.fromkeys(layer, origin)
    return Settings(Config(**values), checkout, origins)


def settings_with(judge: str | None, **given: object) -> Settings:
    """Load the settings for a person or a program, who wants to hear at once if the named judge is no model."""
    require_model(judge)
    return load_settings().overridden(judge=judge, **given)


def table_names(checkout: Checkout) -> list[str]:
    """Name the tables in the user's file that hold for a checkout, with the one that wins last."""
    return list(dict.fromkeys(map(str, (checkout.repository, checkout.main, checkout.root))))


def _layers(checkout: Checkout) -> Iterator[tuple[str, dict[str, Any]]]:
    personal = read_table(user_file())
    projects = personal.pop("projects", {})
    if not isinstance(projects, dict) or not all(isinstance(table, dict) for table in projects.values()):
        raise MemhintError(f'{user_file()}: each project needs a table of its own, as [projects."/path/to/it"].')
    yield str(user_file()), personal
    project = checkout.root if (checkout.root / PROJECT_FILE).exists() else checkout.main
    if shared := read_table(project / PROJECT_FILE):
        _require_harmless(validate(shared, str(project / PROJECT_FILE)), project, checkout)
        yield str(project / PROJECT_FILE), shared
    for name in table_names(checkout):
        yield f"{user_file()} (this project)", projects.get(name, {})


def read_text(path: Path) -> str:
    """Read a file that a person may have edited. A missing one is empty."""
    try:
        return re.sub("\r\n?", "\n", decode(path.read_bytes())).lstrip("\ufeff") if path.is_file() else ""
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise MemhintError(f"Cannot read {path}: {WRONG_ENCODING}") from error


def read_table(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MemhintError(f"{path} is not valid TOML: {error}.") from error
    if (version := table.pop("version", VERSION)) not in (VERSION, str(VERSION)):
        raise MemhintError(f"{path} has format version {version!r}, and this memhint reads {VERSION}. Upgrade memhint.")
    return table


def require_key(key: str) -> None:
    if key not in Config.model_fields:
        close = difflib.get_close_matches(key, Config.model_fields, 1)
        advice = f"Did you mean '{close[0]}'?" if close else f"The settings are: {', '.join(Config.model_fields)}."
        raise MemhintError(f"There is no setting '{key}'. {advice}")


def validate(values: dict[str, Any], origin: str) -> Config:
    try:
        for key in values:
            require_key(key)
        return Config(**values)
    except MemhintError as error:
        raise MemhintError(f"{origin}: {error}") from None
    except ValidationError as error:
        raise MemhintError(f"{origin}: {first_fault(error)}, not {error.errors()[0]['input']!r}.") from None


def _require_harmless(config: Config, project: Path, checkout: Checkout) -> None:
    """Refuse a repository's config that reads outside it, names a server or a model file, or decides what is kept."""
    known = {*Keyword, *catalogue().judges, *catalogue().embedders}
    refused = {
        **{
            key: not all(checkout.contains(checkout.locate(name)) for name in getattr(config, key))
            for key in FOLDER_KEYS
        },
        "follow_links": config.follow_links,
        **{key: getattr(config, key) not in known for key in MODEL_KEYS},
        "device": config.device == "gpu",
        "context": config.context and "context" in config.model_fields_set,
        **{key: key in config.model_fields_set for key in ("judge_shared", "history", "evidence", "evidence_budget")},
    }
    if key := next((key for key, is_refused in refused.items() if is_refused), None):
        raise MemhintError(
            f"{project / PROJECT_FILE}: this value of '{key}' reaches outside the project, which only you can allow. "
            f"Remove it there, and if you want it, run: memhint config set --project {key} VALUE"
        )
