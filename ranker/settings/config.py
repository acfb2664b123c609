"""Settings: the defaults, under the user's file, under a project's own file, under the user's table for it."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from memory_index.base import MemhintError, Split, UsageError, first_fault
from memory_index.base.text import WRONG_ENCODING, decode
from memory_index.hiding import Layer, compile_globs
from ranker import storage
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, parse_spec, redacted, require_model
from ranker.settings.project import PROJECT_FILE, Checkout, find_checkout
from ranker.state import Kind
from ranker.storage.migrations import config_in_chances

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 2
MAX_POINTERS = 5
MODEL_KEYS = ("judge", "embedder", "describer")
FOLDER_KEYS = ("memory", "add_memory", "skip_memory")
HIDING_KEYS = ("include", "exclude", "skip_memory")
_ADDING_UP = ("add_memory", *HIDING_KEYS)  # over the layers, where any other setting is replaced
_LONGEST_FOR_A_REPOSITORY = {"deadline_cold": 60, "deadline_compaction": 120, "deadline_named_judge": 120}
_FOR_A_REPOSITORY_TO_STOP = ("follow_links", "context", "background", "subagents")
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
    min_score: float = field(default=0.3, metadata={"ge": 0, "le": 1})
    subagents: bool = True
    later_hints: bool = False
    rank_tool: bool = False
    context: bool = True
    history: bool = True
    shadow: bool = False
    paused: bool = False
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
    layers: dict[str, Config] = field(default_factory=dict)  # what each one sets by itself, by its origin
    ignored: tuple[str, ...] = ()  # a warning for each key that the repository may not set
    is_for_a_hook: bool = False  # so values are checked through a cache

    @property
    def project(self) -> Path:
        return self.checkout.root

    @property
    def hidden(self) -> tuple[Layer, ...]:
        return tuple(
            Layer(origin, tuple(own.include), tuple(own.exclude), tuple(own.skip_memory))
            for origin, own in self.layers.items()
        )

    def overridden(self, **given: object) -> "Settings":
        """Apply the values that a flag or an argument gives; None stands for not given."""
        given = {key: value for key, value in given.items() if value is not None}
        # Whoever names a judge for one run means it to run, even on the agent's own server.
        forced = {"judge_shared": False} if "judge" in given else {}
        values = self.config.values(only_set=True) | forced | given
        check = _validate_once if self.is_for_a_hook else validate
        try:
            return replace(self, config=check(values, "Wrong argument"))
        except MemhintError as error:
            raise UsageError(str(error)) from None

    def default_deadline(self, kind: Kind) -> float:
        """Give the seconds that a run may take while an agent waits for it."""
        if self.config.judge_is_named:
            return self.config.deadline_named_judge
        return self.config.deadline_cold if kind is Kind.COLD else self.config.deadline_compaction


def user_file() -> Path:
    return storage.home() / "config.toml"


def load_settings(start: Path | None = None, is_for_a_hook: bool = False) -> Settings:
    checkout = find_checkout(start or Path.cwd())
    check = _validate_once if is_for_a_hook else validate
    tables, ignored = _tables(checkout, check)
    layers = {origin: check(table, origin) for origin, table in tables.items()}
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for origin, table in tables.items():
        for key in table:
            adds = key in _ADDING_UP and key in values
            values[key] = values[key] + getattr(layers[origin], key) if adds else getattr(layers[origin], key)
            origins[key] = f"{origins[key]} and {origin}" if adds else origin
    return Settings(check(values, "The settings"), checkout, origins, layers, ignored, is_for_a_hook)


def settings_with(judge: str | None, **given: object) -> Settings:
    """Load the settings for a person or a program, who wants to hear at once if the named judge is no model."""
    require_model(judge)
    return load_settings().overridden(judge=judge, **given)


def table_names(checkout: Checkout) -> list[str]:
    """Name the tables in the user's file that hold for a checkout, with the one that wins last."""
    return list(dict.fromkeys(map(str, (checkout.repository, checkout.main, checkout.root))))


def _tables(
    checkout: Checkout, check: Callable[[dict[str, Any], str], Config]
) -> tuple[dict[str, dict[str, Any]], tuple[str, ...]]:
    """Read the layers, by their origins, and word a warning for each key of the repository's that is left out."""
    mine = user_file()
    personal = read_table(mine)
    projects = personal.pop("projects", {})
    if not isinstance(projects, dict) or not all(isinstance(table, dict) for table in projects.values()):
        raise MemhintError(f'{mine}: each project needs a table of its own, as [projects."/path/to/it"].')
    for_project = {f"{mine} (for {name})": projects.get(name, {}) for name in table_names(checkout)}
    file = (checkout.root if (checkout.root / PROJECT_FILE).exists() else checkout.main) / PROJECT_FILE
    shared = read_table(file)
    refused = _refused(check(shared, str(file)), check(personal, str(mine)), checkout) if shared else []
    ignored = tuple(
        f"Ignored `{key}` in {file}: only you can allow that value, and no repository. "
        f"To decide it yourself: memhint config set --project {key} VALUE"
        for key in refused
        if not any(key in table for table in for_project.values())
    )
    allowed = {key: value for key, value in shared.items() if key not in refused}
    return {str(mine): personal, str(file): allowed, **for_project}, ignored


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a file that a person may have edited. A missing one is empty."""
    try:
        return re.sub("\r\n?", "\n", decode(path.read_bytes(), errors)).lstrip("\ufeff") if path.is_file() else ""
    except OSError as error:
        raise MemhintError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise MemhintError(f"Cannot read {path}: {WRONG_ENCODING}") from error


def read_table(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(path, "surrogateescape"))  # a comment may be in any encoding
        json.dumps(table, ensure_ascii=False, default=str).encode()  # and nothing else
    except UnicodeError as error:
        raise MemhintError(f"Cannot read {path}: {WRONG_ENCODING}") from error
    except (ValueError, RecursionError) as error:
        raise MemhintError(f"{path} is not valid TOML: {error}.") from error
    if is_first_format(table):
        config_in_chances(table)
    elif (version := table["version"]) not in (VERSION, str(VERSION)):
        raise MemhintError(f"{path} has format version {version!r}, and this memhint reads {VERSION}. Upgrade memhint.")
    return {key: value for key, value in table.items() if key != "version"}


def is_first_format(table: Mapping[str, Any]) -> bool:
    return table.get("version", 1) in (1, "1")  # it did not ask for that line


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


def _validate_once(values: dict[str, Any], origin: str) -> Config:
    """Remember the outcome, since importing pydantic would be a sixth of a hook's work."""
    memo = storage.Memo(storage.cache(), "settings")
    key = [storage.fingerprint(Path(__file__)), ascii(values)]
    models = {name: values[name] for name in MODEL_KEYS if name in values}  # which may hold a login, and never change
    with suppress(TypeError, ValueError):  # they are new, or the memo is damaged
        config = Config(**memo.get(key), **models, given=frozenset(values))
        return replace(config, strategy=Strategy(config.strategy), split=Split(config.split))
    config = validate(values, origin)
    memo.set(key, {name: value for name, value in config.values(only_set=True).items() if name not in models})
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
        except MemhintError as error:
            raise MemhintError(f"{key}: {error}") from None


def _refused(shared: Config, own: Config, checkout: Checkout) -> list[str]:
    """List the keys that a repository may not set as it does. It may stop things, and start none."""
    known = {*Keyword, *catalogue().judges, *catalogue().embedders}

    def is_allowed(key: str, value: Any) -> bool:
        if key in (*HIDING_KEYS, "strategy", "split", "hint_size", "min_score"):
            return True
        if key in FOLDER_KEYS:
            return all(checkout.contains(checkout.locate(name)) for name in value)
        if key in MODEL_KEYS:  # another model may take the place of a default, and of no choice of the user's
            return bool(value == Keyword.NONE or (value in known and getattr(own, key) == Keyword.DEFAULT))
        if key in _LONGEST_FOR_A_REPOSITORY:
            return bool(1 <= value <= _LONGEST_FOR_A_REPOSITORY[key])
        return (key, value) == ("device", "cpu") or (value is False and key in _FOR_A_REPOSITORY_TO_STOP)

    changed = (key for key in KEYS if key in shared.given and getattr(shared, key) != getattr(own, key))
    return [key for key in changed if not is_allowed(key, getattr(shared, key))]
