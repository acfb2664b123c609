"""A suite: folders that each hold `memory/` and a `cases.jsonl` of labelled states."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from memory_index.base.errors import MemhintError, first_fault
from memory_index.base.paths import absolute, path_key
from memory_index.sources import NoteFile, Sources
from ranker.settings.config import read_text

FOREIGN = "foreign"
_CASES = "cases.jsonl"


def _or_none(value: object, check: Callable[[object], object]) -> object:
    """For fields that a suite may use in its own way."""
    try:
        return check(value)
    except ValidationError:
        return None


class Case(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str = ""
    kind: Literal["cold", "compaction"] = "cold"
    query: str = Field(min_length=1)
    relevant: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]  # a path inside memory/, and its grade
    labels: str = "own"
    form: str | None = None
    date: Annotated[datetime | None, WrapValidator(_or_none)] = None
    hinted: Annotated[list[str], WrapValidator(lambda value, check: _or_none(value, check) or [])] = []  # at the time

    @property
    def at(self) -> float:
        return self.date.timestamp() if self.date else math.inf

    @property
    def group(self) -> str:
        # Cases from real sessions are too few to split by kind.
        return self.labels if self.form else f"{self.labels} {self.kind}"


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
        """What the cases call this note."""
        return file.path if self.is_own else path_key(file.name)

    @property
    def project(self) -> str:
        """Banks in one top folder are snapshots of one project, so they are held out together."""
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
            case = Case.model_validate_json(line)
        except ValidationError as error:
            raise MemhintError(f"{path}, line {number}: {first_fault(error)}") from None
        relevant = {path_key(name.replace("\\", "/")): grade for name, grade in case.relevant.items() if grade}
        # A slash command with at most an id says nothing of its topic, so no ranker can be scored on it.
        if case.form != "command":
            cases.append(case.model_copy(update={"id": case.id or f"line-{number}", "relevant": relevant}))
    return cases


def with_foreign_states(banks: list[Collection], count: int, kind: str = "compaction") -> list[Collection]:
    """Each bank also gets states of other projects, on which it should be silent."""
    extended = []
    for bank in banks:
        chance = random.Random(bank.name)
        others = [other for other in banks if other.project != bank.project]
        piles = [[case for case in other.cases if case.kind == kind and case.labels != FOREIGN] for other in others]
        chance.shuffle(piles)
        for pile in piles:
            chance.shuffle(pile)
        # One from each project in turn, so that a large bank does not supply them all.
        drawn = [pile[turn] for turn in range(count) for pile in piles if turn < len(pile)][:count]
        foreign = [
            Case(id=f"{FOREIGN}-{case.id}", kind=case.kind, query=case.query, relevant={}, labels=FOREIGN)
            for case in drawn
        ]
        extended.append(replace(bank, cases=bank.cases + foreign))
    return extended
