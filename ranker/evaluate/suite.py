"""A suite: folders that each hold `memory/` and labelled states, as cases or as moments, and a project's logs."""

import math
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from memory_index.base import MemhintError, first_fault
from memory_index.base.text import absolute, path_key
from memory_index.sources import NoteFile, Sources
from ranker.occasions import TRIES, HintBudget, Occasion
from ranker.settings.config import Config, read_text
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Change, Past, PastRead
from ranker.transcripts.events import Subagent

FOREIGN = "foreign"
CASES = "cases.jsonl"
READS = "reads.jsonl"
CHANGES = "changes.jsonl"
VERDICTS = "verdicts.jsonl"
MOMENTS, HELPS = "moments.jsonl", "helps.jsonl"
DELEGATION = "delegation"
STARTS = ("first", DELEGATION)  # the moments at which a context begins


def _or_none(value: object, check: Callable[[object], object]) -> object:
    """Pass over a field that a suite uses in its own way."""
    try:
        return check(value)
    except ValidationError:
        return None


_Paths = Annotated[list[str] | None, WrapValidator(_or_none)]
_Grades = dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _StateLine(_Line):
    id: str = ""
    kind: Kind = Kind.COLD
    query: str = Field(min_length=1)
    date: Annotated[datetime | None, WrapValidator(_or_none)] = None
    session: Annotated[str | None, WrapValidator(_or_none)] = None
    read_before: _Paths = None
    files: _Paths = None
    named: _Paths = None


class _CaseLine(_StateLine):
    relevant: _Grades
    labels: str = "own"
    form: str | None = None
    hinted: _Paths = None
    popular: _Paths = None
    edited: _Paths = None
    delegated: bool = False


class _MomentLine(_StateLine):
    moment: str
    opened: _Paths = None


class _HelpsLine(_Line):
    id: str
    helps: _Grades


class _UnscoredLine(_CaseLine):
    relevant: Annotated[dict[str, float], WrapValidator(lambda _, __: {})] = Field(default={})


class _ReadLine(_Line):
    time: datetime
    session: str
    note: str
    hinted: bool = False


class _ChangeLine(_Line):
    time: datetime
    notes: list[str]
    files: list[str] = []


class _VerdictLine(_Line):
    id: str
    scores: dict[str, Annotated[float, Field(allow_inf_nan=False)]]


L = TypeVar("L", bound=_Line)


@dataclass(frozen=True)
class Case:
    id: str
    state: State
    relevant: dict[str, float]  # each note's grade
    labels: str  # where those come from
    form: str | None = None  # only of a case from a real session
    date: datetime | None = None
    hinted: list[str] = field(default_factory=list)  # at the time
    session: str | None = None
    moment: str | None = None  # its kind, if it is a moment: then `relevant` is what would have helped
    # For scoring only:
    opened: frozenset[str] = frozenset()  # after a moment
    known: frozenset[str] = frozenset()  # notes that the agent needed no hint to think of
    edited: frozenset[str] = frozenset()  # those that it opened and then changed
    verdicts: dict[str, float] = field(default_factory=dict)  # of a strong judge, from 0 to 9

    @property
    def at(self) -> float:
        return self.date.timestamp() if self.date else math.inf

    @property
    def occasion(self) -> Occasion:
        """Give what a hook would make of it, with every kind of hint turned on."""
        subagent = Subagent(self.id, self.session or "") if self.state.is_delegated else None
        budget = HintBudget(TRIES if self.moment in (None, *STARTS) else 0, subagent=subagent)
        occasion, _ = budget.on_event(self.state.kind, Config(later_hints=True))
        assert occasion
        return occasion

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
    past: Past = NO_PAST  # the whole of it, and so also each case's future
    logged_in: str = ""  # the name of the folder that holds its logs

    @property
    def memory(self) -> Path:
        return self.sources.folders[0]

    def key(self, file: NoteFile) -> str:
        """Name a note as the cases do."""
        return file.path if self.is_own else path_key(file.name)

    def past_of(self, case: Case) -> Past:
        return self.past.before(case.at, case.session) if case.date else NO_PAST

    @property
    def project(self) -> str:
        """Name the project. Its collections are versions of the same notes, so they are held out together."""
        return self.logged_in or self.name.partition("/")[0]


def load_suite(
    folder: Path, is_scored: bool = True, needs_verdicts: bool = False, moments: bool = False
) -> list[Collection]:
    file = MOMENTS if moments else CASES
    folder = absolute(folder.parent if folder.name == file else folder)
    places = [path.parent for path in sorted(folder.rglob(file)) if (path.parent / "memory").is_dir()]
    if not places:
        raise MemhintError(f"{folder} is no suite: no folder in it holds both {file} and memory/.")
    names = [place.relative_to(folder).as_posix() if place != folder else folder.name for place in places]
    suite = [
        _collection(name, place / file, is_scored, is_scored or needs_verdicts)
        for name, place in zip(names, places, strict=True)
    ]
    if needs_verdicts and not any(case.verdicts for collection in suite for case in collection.cases):
        raise MemhintError(f"{folder} has no recorded verdicts: no {VERDICTS} in it names one of its cases.")
    return suite


def _collection(name: str, file: Path, is_scored: bool, with_verdicts: bool) -> Collection:
    place = file.parent
    logged = (one for log in (READS, CHANGES, VERDICTS, HELPS) for one in (place, place.parent) if (one / log).exists())
    logs = next(logged, place)
    root = os.path.realpath(place / "memory")
    past = Past(
        tuple(
            PastRead(line.time.timestamp(), line.session, _paths(root, [line.note])[0], line.hinted)
            for _, line in _lines(logs / READS, _ReadLine)
        ),
        tuple(
            Change(line.time.timestamp(), _paths(root, line.notes), _paths(root, line.files))
            for _, line in _lines(logs / CHANGES, _ChangeLine)
        ),
    )
    read = _cases(file, root, is_scored) if file.name == CASES else _moments(file, root, logs if is_scored else None)
    verdicts = {line.id: line.scores for _, line in _lines(logs / VERDICTS, _VerdictLine)} if with_verdicts else {}
    cases = [replace(case, verdicts=_keyed(verdicts.get(case.id, {}))) for case in read]
    return Collection(
        name, Sources((place / "memory",)), cases, past=past, logged_in=logs.name if logs != place else ""
    )


def _cases(file: Path, root: str, is_scored: bool) -> Iterator[Case]:
    for number, line in _lines(file, _CaseLine if is_scored else _UnscoredLine):
        # Without its session's context, a slash command with at most an id gives a ranker nothing to go on.
        if line.form != "command" or line.session or not is_scored:
            yield Case(
                line.id or f"line-{number}",
                _state(line, root, line.delegated),
                _keyed({name: grade for name, grade in line.relevant.items() if grade}),
                line.labels,
                line.form,
                line.date,
                line.hinted or [],
                line.session,
                known=_keys(line.named) | _keys(line.read_before) | _keys(line.popular),
                edited=_keys(line.edited),
            )


def _moments(file: Path, root: str, labels_in: Path | None) -> Iterator[Case]:
    helps = {line.id: line.helps for _, line in _lines(labels_in / HELPS, _HelpsLine)} if labels_in else {}
    for number, line in _lines(file, _MomentLine):
        if labels_in and line.id not in helps:
            raise MemhintError(f"{file}, line {number}: {labels_in / HELPS} has no line with this moment's id.")
        # A subagent cannot see what its parent has read.
        state = _state(line, root, line.moment == DELEGATION)
        seen = None if state.is_delegated else line.read_before
        yield Case(
            line.id or f"line-{number}",
            replace(state, visible=frozenset(_paths(root, seen))),
            _keyed({name: grade for name, grade in helps.get(line.id, {}).items() if grade}),
            line.moment,
            date=line.date,
            session=line.session,
            moment=line.moment,
            opened=_keys(line.opened),
            known=_keys(line.named) | _keys(seen),
        )


def _state(line: _StateLine, root: str, is_delegated: bool) -> State:
    state = replace(State.from_text(line.query, line.kind), is_delegated=is_delegated)
    return replace(state, files=_paths(root, line.files), notes_read=_paths(root, line.read_before))


def _paths(root: str, names: list[str] | None) -> tuple[str, ...]:
    return tuple(os.path.join(root, _key(name)) for name in names or [])  # noqa: PTH118 - a Path is slow


def _keys(names: list[str] | None) -> frozenset[str]:
    return frozenset(map(_key, names or []))


def _keyed(values: dict[str, float]) -> dict[str, float]:
    return {_key(name): value for name, value in values.items()}


def _key(name: str) -> str:
    return path_key(name.replace("\\", "/").replace("\0", ""))


def _lines(path: Path, kind: type[L]) -> Iterator[tuple[int, L]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                yield number, kind.model_validate_json(line)
            except ValidationError as error:
                raise MemhintError(f"{path}, line {number}: {first_fault(error)}") from None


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
