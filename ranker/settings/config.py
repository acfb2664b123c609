"""Settings: the defaults, under the user's file, under a project's own file, under the user's table for it."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from memory_index.base import MemhintError, Split, UsageError, first_fault
from memory_index.base.text import WRONG_ENCODING, decode
from memory_index.sources import compile_globs
from ranker import storage
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, parse_spec, redacted, require_model
from ranker.settings.project import PROJECT_FILE, Checkout, find_checkout
from ranker.state import Kind

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 1
MAX_POINTERS = 5
MODEL_KEYS = ("judge", "embedder", "describer")
FOLDER_KEYS = ("memory", "add_memory", "skip_memory")
_ADDING_UP = ("add_memory", "skip_memory")  # over the layers, where any other setting is replaced
_LONGEST_FOR_A_REPOSITORY = {"deadline_cold": 60, "deadline_compaction": 120, "deadline_named_judge": 120}
_GLOB_KEYS = ("include", "exclude")
_LONGEST_NAME = 255
_NAME, _SECONDS = {"min_length": 1}, {"gt": 0, "le": 3600}


class Strategy(StrEnum):
    CASCADE = "cascade"
    DESCRIPTIONS = "descriptions"


@dataclass(frozen=True)
class Config:
    """A field's metadata holds its limits for pydantic, which a process that is handed its settings never imports."""

    memory: list[str] = field(default_factory=list)
    add_memory: list[str] = field(default_factory=list)
    skip_memory: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    follow_links: bool = False
    judge: str = field(default="default", metadata=_NAME)
    judge_shared: bool = False
    strategy: Strategy = Strategy.CASCADE
    split: Split = Split.SECTIONS
    embedder: str = field(default="default", metadata=_NAME)
    describer: str = field(default="none", metadata=_NAME)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    background: bool = True
    hint_size: int = field(default=MAX_POINTERS, metadata={"ge": 1, "le": MAX_POINTERS})
    min_score: float = field(default=0.5, metadata={"ge": 0, "le": 1})
    later_hints: bool = False
    rank_tool: bool = False
    context: bool = True
    history: bool = True
    shadow: bool = False
    evidence: bool = False
    evidence_budget: int = field(default=8000, metadata={"ge": 0, "le": 10_000_000})
    deadline_cold: float = field(default=5, metadata=_SECONDS)
    deadline_compaction: float = field(default=15, metadata=_SECONDS)
    deadline_named_judge: float = field(default=30, metadata=_SECONDS)
    given: frozenset[str] = frozenset()  # no setting, but those that somebody has set

    def values(self, only_set: bool = False) -> dict[str, Any]:
        """Give the settings as JSON has them."""
        chosen = {key: getattr(self, key) for key in KEYS if key in self.given or not only_set}
        return dict(json.loads(json.dumps(chosen)))

    def shareable(self, only_set: bool = False) -> dict[str, Any]:
        """Give them without the login that a server's URL may hold."""
        return {key: redacted(value) if key in MODEL_KEYS else value for key, value in self.values(only_set).items()}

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


KEYS = [one.name for one in fields(Config) if one.name != "given"]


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
        values = self.config.values(only_set=True) | forced | given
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
    return Settings(validate(values, "The settings"), checkout, origins)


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
        yield str(project / PROJECT_FILE), _harmless(shared, project / PROJECT_FILE, checkout)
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
    except (ValueError, RecursionError) as error:
        raise MemhintError(f"{path} is not valid TOML: {error}.") from error
    if (version := table.pop("version", VERSION)) not in (VERSION, str(VERSION)):
        raise MemhintError(f"{path} has format version {version!r}, and this memhint reads {VERSION}. Upgrade memhint.")
    return table


def require_key(key: str) -> None:
    if key not in KEYS:
        import difflib

        close = difflib.get_close_matches(key, KEYS, 1)
        advice = f"Did you mean '{close[0]}'?" if close else f"The settings are: {', '.join(KEYS)}."
        raise MemhintError(f"There is no setting '{key}'. {advice}")


def validate(values: dict[str, Any], origin: str) -> Config:
    from pydantic import ValidationError

    lists = values.keys() & {*FOLDER_KEYS, *_GLOB_KEYS}
    values = values | {key: [values[key]] for key in lists if isinstance(values[key], str)}
    try:
        for key in values:
            require_key(key)
        config = _validator().validate_python(values | {"given": frozenset(values)})
        for key in lists:
            _require_names(key, getattr(config, key))
    except MemhintError as error:
        raise MemhintError(f"{origin}: {error}") from None
    except ValidationError as error:
        raise MemhintError(f"{origin}: {first_fault(error)}, not {error.errors()[0]['input']!r}.") from None
    return config


@cache
def _validator() -> "TypeAdapter[Config]":
    from pydantic import TypeAdapter

    return TypeAdapter(Config)


def _require_names(key: str, names: list[str]) -> None:
    if any(not name or "\0" in name for name in names):
        raise MemhintError(f"{key}: a path cannot be empty, or hold a NUL character.")
    if key in FOLDER_KEYS and any(len(part) > _LONGEST_NAME for name in names for part in Path(name).parts):
        raise MemhintError(f"{key}: no folder has a name of over {_LONGEST_NAME} characters.")
    if key in _GLOB_KEYS and names:
        try:
            compile_globs(tuple(names))
        except (ValueError, re.error) as error:
            raise MemhintError(f"{key}: {error}, in {names!r}.") from None


def _harmless(table: dict[str, Any], file: Path, checkout: Checkout) -> dict[str, Any]:
    """Take a repository's settings. It may set only the keys listed here, and only to such values."""
    config, known = validate(table, str(file)), {*Keyword, *catalogue().judges, *catalogue().embedders}
    allowed = {
        **dict.fromkeys((*_GLOB_KEYS, "strategy", "split", "hint_size", "min_score", "background"), True),
        **{key: all(checkout.contains(checkout.locate(name)) for name in getattr(config, key)) for key in FOLDER_KEYS},
        **{key: getattr(config, key) in known for key in MODEL_KEYS},
        **{key: not getattr(config, key) for key in ("follow_links", "context", "shadow")},
        **{key: 1 <= getattr(config, key) <= most for key, most in _LONGEST_FOR_A_REPOSITORY.items()},
        "device": config.device != "gpu",
    }
    if key := next((key for key in table if not allowed.get(key)), None):
        raise MemhintError(
            f"{file}: this value of '{key}' is one that only you can allow, and no repository. "
            f"Remove it there, and if you want it, run: memhint config set --project {key} VALUE"
        )
    # These say no more than the defaults, and must not start what the user has stopped.
    idle = {"shadow", *["background"] * config.background}
    return {key: value for key, value in table.items() if key not in idle}
