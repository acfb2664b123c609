"""Where agents turn next, whatever the state's topic. Each signal is one function here, and one weight.

A signal has one vote, which it spreads over the notes that it favours. So naming ten notes says less of each than
naming one, and a signal with little to go on casts only a part of its vote.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product
from pathlib import PurePath

import numpy as np

from memory_index.base.text import path_key, real_path
from memory_index.terms import terms
from ranker.scoring.retrieve import POOL_NOTES, Search
from ranker.state import Kind, State
from ranker.state.past import Past

_DAY = 24 * 3600
_LATELY_HALF_LIFE, _OFTEN_HALF_LIFE, _CHANGED_HALF_LIFE = _DAY, 14 * _DAY, 2 * _DAY
_FAINT_READS = 0.1  # once all reads have decayed to this much, they cast half of their vote
_LINKING_NOTES = 10
_UNTITLED = ("skill", "readme", "index")  # files that go by their folder's name


@dataclass(frozen=True)
class Vote:
    share: float
    reason: str  # a few words for the hint


Votes = dict[int, Vote]  # by the note's number


@dataclass(frozen=True)
class Situation:
    """All that a context signal may look at."""

    search: Search
    past: Past  # only what was known at `asked_at`
    asked_at: float

    @property
    def state(self) -> State:
        return self.search.query.state

    @cached_property
    def cited(self) -> dict[int, str]:
        return self.search.mentions.cited(self.search.query.asked, self.asked_at)

    @cached_property
    def requested(self) -> dict[int, str]:
        """Find the notes that the latest message itself refers to."""
        return dict.fromkeys(self.search.mentions.named(self.search.query.asked), "named in the request") | self.cited

    @cached_property
    def leaders(self) -> list[int]:
        return list(np.argsort(-self.search.note_scores, kind="stable")[:POOL_NOTES].tolist())

    @cached_property
    def sessions(self) -> dict[str, dict[int, tuple[float, bool]]]:
        """Give each past session's notes, with the time of the last read and whether every read followed a hint."""
        sessions: dict[str, dict[int, tuple[float, bool]]] = defaultdict(dict)
        for read in self.past.reads:
            for note in self.numbers_of([read.note]):
                at, was_hinted = sessions[read.session].get(note, (read.at, True))
                sessions[read.session][note] = max(at, read.at), was_hinted and read.was_hinted
        return sessions

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {_key(file.real): at for at, file in enumerate(self.search.corpus.files)}

    def numbers_of(self, real_paths: Iterable[str]) -> list[int]:
        """Number those of the files that are notes now."""
        return [self._numbers[key] for path in real_paths if (key := _key(path)) in self._numbers]

    def decay(self, at: float, half_life: float) -> float:
        return math.exp2((at - self.asked_at) / half_life)


class Basis(Enum):
    SESSION = auto()  # what the agent has done in this one
    HABIT = auto()  # what it did in past ones
    NOTES = auto()  # these know nothing of the agent, so they reorder notes but cannot earn a hint


@dataclass(frozen=True)
class ContextSignal:
    votes: Callable[[Situation], Votes]
    basis: Basis


def named(situation: Situation) -> Votes:
    """Favour the notes that the state names. After a compaction the agent has lost them, and often wants them back."""
    read = read_earlier(situation)
    reasons = {
        note: read[note].reason if note in read else "named in the conversation"
        for note in situation.search.mentions.named(situation.state.text)
    }
    reasons |= situation.requested
    return _spread(dict.fromkeys(reasons, 1), reasons)


def read_earlier(situation: Situation) -> Votes:
    reason = "read before the compaction" if situation.state.kind is Kind.COMPACTION else "read earlier"
    notes = situation.numbers_of(map(real_path, situation.state.notes_read))
    return _spread(dict.fromkeys(notes, 1), dict.fromkeys(notes, reason))


def read_lately(situation: Situation) -> Votes:
    return _habit(situation, _LATELY_HALF_LIFE)


def read_often(situation: Situation) -> Votes:
    return _habit(situation, _OFTEN_HALF_LIFE)


def _habit(situation: Situation, half_life: float) -> Votes:
    sessions = situation.sessions
    own: dict[int, float] = defaultdict(float)
    hinted: dict[int, float] = defaultdict(float)
    for reads in sessions.values():
        for note, (at, was_hinted) in reads.items():
            # A session that read everything says little of any one note.
            (hinted if was_hinted else own)[note] += situation.decay(at, half_life) / math.sqrt(len(reads))
    total = sum(own.values()) + sum(hinted.values()) + _FAINT_READS
    counts = Counter(note for reads in sessions.values() for note in reads)
    # A read that followed a hint counts half, and only while unaided reads back it. So no hint can feed on itself.
    return {
        note: Vote(
            (own[note] + min(hinted[note] / 2, 2 * own[note] + _FAINT_READS)) / total,
            f"read in {count} past sessions" if count > 1 else "read in a past session",
        )
        for note, count in counts.items()
    }


def changes_with_files(situation: Situation) -> Votes:
    """Favour the notes that were committed together with files that this session has touched."""
    touched = set(map(real_path, situation.state.files))
    commits = [(change, files) for change in situation.past.changes if (files := touched.intersection(change.files))]
    busyness = Counter(file for _, files in commits for file in files)
    by_file: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for change, files in commits:
        for note, file in product(situation.numbers_of(change.notes), sorted(files)):
            by_file[note][file] += 1 / busyness[file] / math.sqrt(len(change.notes))
    likeliest = {note: PurePath(max(own, key=own.__getitem__)) for note, own in by_file.items()}
    reasons = {note: f"changes with {'/'.join(file.parts[-2:])}" for note, file in likeliest.items()}
    return _spread({note: sum(own.values()) for note, own in by_file.items()}, reasons)


def just_changed(situation: Situation) -> Votes:
    latest: dict[int, float] = {}
    for change in situation.past.changes:
        for note in situation.numbers_of(change.notes):
            latest[note] = max(latest.get(note, 0), situation.decay(change.at, _CHANGED_HALF_LIFE))
    return _spread(latest, dict.fromkeys(latest, "changed lately"))


def linked(situation: Situation) -> Votes:
    """Favour the notes that the best matches link to."""
    scores, files, mentions = situation.search.note_scores, situation.search.corpus.files, situation.search.mentions
    strengths: dict[int, float] = defaultdict(float)
    reasons: dict[int, str] = {}
    for source in situation.leaders[:_LINKING_NOTES]:
        targets = set(mentions.linked_from(source)) - {source}
        for note in targets:
            strengths[note] += math.exp((scores[source] - scores.max()) / 3) / len(targets)
            reasons.setdefault(note, f"linked from {PurePath(files[source].name).name}")
    return _spread(strengths, reasons)


def name_words(situation: Situation) -> Votes:
    """Favour a note whose name the state uses as plain words."""
    weights, files = situation.search.query.term_weights, situation.search.corpus.files
    names = {note: set(terms(_title(PurePath(files[note].name)))) for note in situation.leaders}
    frequency = Counter(term for name in names.values() for term in name)
    rarity = {term: math.log1p(len(names) / count) for term, count in frequency.items()}
    held = {
        note: (sum(rarity[term] * weights.get(term, 0) for term in name) / sum(rarity[term] for term in name)) ** 2
        for note, name in ((note, sorted(name)) for note, name in names.items() if name)
    }
    return _spread(held, dict.fromkeys(held, ""))


def _title(name: PurePath) -> str:
    stem = name.name.partition(".")[0]
    return (name.parent.name if stem.lower() in _UNTITLED else stem).replace("-", " ").replace("_", " ")


def _spread(strengths: Mapping[int, float], reasons: Mapping[int, str]) -> Votes:
    total = max(1, sum(strengths.values()))
    return {note: Vote(strength / total, reasons[note]) for note, strength in strengths.items() if strength}


def _key(path: str) -> str:
    return path if path.isascii() else path_key(path)


CONTEXT_SIGNALS = {
    "named": ContextSignal(named, Basis.SESSION),
    "read_earlier": ContextSignal(read_earlier, Basis.SESSION),
    "read_lately": ContextSignal(read_lately, Basis.HABIT),
    "read_often": ContextSignal(read_often, Basis.HABIT),
    "changes_with_files": ContextSignal(changes_with_files, Basis.SESSION),
    "just_changed": ContextSignal(just_changed, Basis.NOTES),
    "linked": ContextSignal(linked, Basis.NOTES),
    "name_words": ContextSignal(name_words, Basis.NOTES),
}
