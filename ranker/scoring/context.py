"""Where agents turn next, whatever the state's topic. Each signal is one function here, and one column.

A signal has one vote, which it spreads over the notes that it favours. So naming ten notes says less of each than
naming one, and a signal with little to go on casts only a part of its vote.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import PurePath

import numpy as np

from memory_index.base.text import path_key, real_path
from memory_index.terms import terms
from ranker.search.retrieve import Search
from ranker.search.scopes import governing
from ranker.state import Kind, State
from ranker.state.past import Past
from ranker.tuning import UNTUNED, Tuning

_DAY = 24 * 3600
_LATELY_HALF_LIFE, _OFTEN_HALF_LIFE = _DAY, 14 * _DAY
_FAINT_READS = 0.1  # once all reads have decayed to this much, they cast half of their vote
_LINKING_NOTES = 10
_SURE_FEEDBACK = 0.9999  # the chance that what the user said of a state holds for the very same one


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
    tuning: Tuning = UNTUNED
    is_later: bool = False  # the state is a message in mid-task

    @property
    def state(self) -> State:
        return self.search.query.state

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


def cited(situation: Situation) -> Votes:
    """Favour the notes that the latest message itself refers to: by a name, a day, a number or a file of theirs."""
    mentions, asked = situation.search.mentions, situation.search.query.asked
    reasons = {note: f"applies to {file}" for note, file in governing(situation.search.corpus, asked).items()}
    reasons |= dict.fromkeys(mentions.named(asked), "named in the request") | mentions.cited(asked, situation.asked_at)
    return _spread(dict.fromkeys(reasons, 1), reasons)


def named(situation: Situation) -> Votes:
    """Favour the notes that the state names. After a compaction the agent has lost them, and often wants them back."""
    read, search = read_earlier(situation), situation.search
    notes, weights = search.mentions.named(situation.state.text), search.query.term_weights
    reasons = {note: read[note].reason if note in read else "named in the conversation" for note in notes}
    # A name counts as any word of the state does: less, the older the work that it belongs to.
    names = {note: terms(PurePath(search.corpus.files[note].name).name) for note in notes}
    strengths = {
        note: min((weights[term] for term in own if term in weights), default=1) ** 2 for note, own in names.items()
    }
    return _spread(strengths, reasons)


def read_earlier(situation: Situation) -> Votes:
    reason = "read before the compaction" if situation.state.kind is Kind.COMPACTION else "read earlier"
    reason = "read by the parent agent" if situation.state.is_delegated else reason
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
            # Each read counts less in a session that read many notes.
            (hinted if was_hinted else own)[note] += math.exp2((at - situation.asked_at) / half_life) / math.sqrt(
                len(reads)
            )
    total = sum(own.values()) + sum(hinted.values()) + _FAINT_READS
    counts = Counter(note for reads in sessions.values() for note in reads)
    # A read that followed a hint counts half, and only while unaided reads back it. So no hint can feed on itself.
    return {
        note: Vote(
            (own[note] + min(hinted[note] / 2, 2 * own[note])) / total,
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


def linked(situation: Situation) -> Votes:
    """Favour the notes that the best matches link to."""
    scores = situation.search.note_scores
    files = situation.search.corpus.files
    mentions = situation.search.mentions
    strengths: dict[int, float] = defaultdict(float)
    reasons: dict[int, str] = {}
    for source in np.argsort(-scores, kind="stable")[:_LINKING_NOTES].tolist():
        targets = sorted(set(mentions.linked_from(source)) - {source})
        for note in targets:
            strengths[note] += math.exp((scores[source] - scores.max()) / 3) / len(targets)
            reasons.setdefault(note, f"linked from {PurePath(files[source].name).name}")
    return _spread(strengths, reasons)


def feedback(situation: Situation) -> Votes:
    """Favour the notes that the user wanted for a like state, and disfavour those that they called wrong."""
    own, votes = set(situation.search.query.term_ids), dict[int, Vote]()
    for remark in situation.past.remarks:  # oldest first, so that the later word on the same state wins
        likeness = len(own.intersection(remark.terms)) ** 2 / (len(own) * len(remark.terms) or 1)
        strength = -math.log1p(-_SURE_FEEDBACK * likeness)
        said = dict.fromkeys(situation.numbers_of(remark.wanted), Vote(strength, "wanted for a like request"))
        said |= dict.fromkeys(situation.numbers_of(remark.wrong), Vote(-strength, ""))
        votes |= {note: vote for note, vote in said.items() if strength >= abs(votes.get(note, vote).share)}
    return {note: vote for note, vote in votes.items() if vote.share}


def prior(situation: Situation) -> Votes:
    """Favour the notes that the agent has read often and lately, as far as `memhint tune` found that to help."""
    tuning, files = situation.tuning, situation.search.corpus.files
    scores = {
        at: tuning.prior(file.path, situation.asked_at) for at, file in enumerate(files) if file.path in tuning.reads
    }
    return {note: Vote(score, "often read") for note, score in scores.items() if score}


def _spread(strengths: Mapping[int, float], reasons: Mapping[int, str]) -> Votes:
    total = max(1, sum(strengths.values()))
    return {note: Vote(strength / total, reasons[note]) for note, strength in strengths.items() if strength}


def _key(path: str) -> str:
    return path if path.isascii() else path_key(path)


SIGNALS: dict[str, Callable[[Situation], Votes]] = {
    signal.__name__: signal
    for signal in (cited, named, read_earlier, read_lately, read_often, changes_with_files, linked, feedback, prior)
}
HABITS = ("read_lately", "read_often")
MIXED = ("cited", "named", "read_earlier", *HABITS, "changes_with_files")  # whose votes add up before they are weighed
CONTEXT = {*MIXED, "plain_context", "delegated_habits", "has_habits"}  # the columns that `tune` scales together
