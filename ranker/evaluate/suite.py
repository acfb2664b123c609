"""A suite: folders that each hold `memory/` and a `cases.jsonl` of labelled states."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from memory_index.base import MemhintError, first_fault
from memory_index.base.text import absolute, path_key
from memory_index.sources import NoteFile, Sources
from ranker.settings.config import read_text
from ranker.state import Kind, State

FOREIGN = "foreign"
_CASES = "cases.jsonl"


def _or_none(value: object, check: Callable[[object], object]) -> object:
    """Pass over a field that a suite uses in its own way."""
    try:
        return check(value)
    except ValidationError:
        return None


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    kind: Kind = Kind.COLD
    query: str = Field(min_length=1)
    relevant: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    labels: str = "own"
    form: str | None = None
    date: Annotated[datetime | None, WrapValidator(_or_none)] = None
    hinted: Annotated[list[str] | None, WrapValidator(_or_none)] = None


@dataclass(frozen=True)
class Case:
    id: str
    state: State
    relevant: dict[str, float]  # each note's grade
    labels: str  # where those come from
    form: str | None = None  # only of a case from a real session
    date: datetime | None = None
    hinted: list[str] = field(default_factory=list)  # at the time

    @property
    def at(self) -> float:
        return self.date.timestamp() if self.date else math.inf

    @property
    def group(self) -> str:
        # Cases from real sessions are too few to split by kind.
        return self.labels if self.form else f"{self.labels} {self.state.kind}"


@dataclass(frozen=True)
class Collection:
    name: str
    sources: Sources
    cases: list[Case]
    is_own: bool = False  # the user's own memory, whose cases name notes by their full paths

    @property
    def memory(self) -> Path:
        return self.sources.folders[0]

    def key(self, file: NoteFile) -> str:
        """Name a note as the cases do."""
        return file.path if self.is_own else path_key(file.name)

    @property
    def project(self) -> str:
        """Name the top folder. The collections in it are versions of one project, so they are held out together."""
        return self.name.partition("/")[0]


def load_suite(folder: Path) -> list[Collection]:
    folder = absolute(folder.parent if folder.name == _CASES else folder)
    files = [path for path in sorted(folder.rglob(_CASES)) if (path.parent / "memory").is_dir()]
    if not files:
        raise MemhintError(f"{folder} is no suite: no folder in it holds both {_CASES} and memory/.")
    names = [path.parent.relative_to(folder).as_posix() if path.parent != folder else folder.name for path in files]
    return [
        Collection(name, Sources((path.parent / "memory",)), _read_cases(path))
        for name, path in zip(names, files, strict=True)
    ]


def _read_cases(path: Path) -> list[Case]:
    cases = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            given = _Line.model_validate_json(line)
        except ValidationError as error:
            raise MemhintError(f"{path}, line {number}: {first_fault(error)}") from None
        relevant = {path_key(name.replace("\\", "/")): grade for name, grade in given.relevant.items() if grade}
        # A slash command with at most an id says nothing of its topic, so no ranker can be scored on it.
        if given.form != "command":
            name, state = given.id or f"line-{number}", State.from_text(given.query, given.kind)
            cases.append(Case(name, state, relevant, given.labels, given.form, given.date, given.hinted or []))
    return cases


def with_foreign_states(collections: list[Collection], count: int, kind: Kind = Kind.COMPACTION) -> list[Collection]:
    """Give each collection states of other projects, on which it should be silent."""
    extended = []
    for collection in collections:
        chance = random.Random(collection.name)
        others = [other.cases for other in collections if other.project != collection.project]
        piles = [[case for case in cases if case.state.kind is kind and case.labels != FOREIGN] for cases in others]
        chance.shuffle(piles)
        for pile in piles:
            chance.shuffle(pile)
        # One from each project in turn, so that a large collection does not supply them all.
        drawn = [pile[turn] for turn in range(count) for pile in piles if turn < len(pile)][:count]
        foreign = [Case(f"{FOREIGN}-{case.id}", case.state, {}, FOREIGN) for case in drawn]
        extended.append(replace(collection, cases=collection.cases + foreign))
    return extended
