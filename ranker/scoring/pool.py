"""The notes that get a row in the model's table, with all that a column may look at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memory_index.base.arrays import Floats, Ints, standardise
from memory_index.base.text import path_key, real_path
from memory_index.copies import SHORTEST_COPY, words_of
from memory_index.index import Snapshot
from memory_index.note import Note
from ranker.scoring.context import SIGNALS, Situation, Votes
from ranker.search.retrieve import POOL_NOTES, Search


@dataclass(frozen=True)
class Pool:
    situation: Situation
    votes: dict[str, Votes]  # by signal
    numbers: Ints  # (pool,): in the snapshot
    notes: list[Note]
    successors: dict[int, int]  # by number: the current note that takes a replaced one's place
    rest: list[int]  # the other notes that the agent cannot see, in the first pass's order

    @property
    def search(self) -> Search:
        return self.situation.search

    def best(self, passage_scores: Floats) -> Floats:
        """Give each note its best passage's score: (passages,) to (pool,)."""
        return self.search.corpus.best_per_note(passage_scores)[self.numbers]

    def shares(self, signal: str) -> Floats:
        cast = self.votes[signal]
        return np.array([cast[number].share if number in cast else 0.0 for number in self.numbers.tolist()])

    @cached_property
    def best_passages(self) -> Ints:
        """Find each note's best passage: (pool,), numbered in the corpus."""
        passages = map(self.search.corpus.passages_of, self.numbers)
        return np.array([own[self.search.passage_scores[own].argmax()] for own in passages], int)

    @cached_property
    def copy_keys(self) -> list[str | int]:
        """Give each note what only its copies share: the words of its best block, or its row if those are few."""
        places = self.best_passages - self.search.corpus.starts[self.numbers]
        blocks = (note.blocks[note.passages[at].block] for note, at in zip(self.notes, places, strict=True))
        texts = (" ".join(words_of(block.text)) for block in blocks)
        return [text if len(text.encode()) >= SHORTEST_COPY else row for row, text in enumerate(texts)]

    @cached_property
    def distinct_rows(self) -> list[int]:
        """Count copies once, or a crowd of them would make a match look ordinary."""
        return list({key: row for row, key in enumerate(self.copy_keys)}.values())

    @property
    def memory_size(self) -> int:
        return len(self.search.corpus.files) - len(self.numbers) + len(self.distinct_rows)

    def standardised(self, values: Floats, least_spread: float) -> Floats:
        return standardise(values, least_spread, among=values[self.distinct_rows])


def choose_pool(situation: Situation) -> Pool:
    """Take the first pass's leaders, and those of each signal. A note that the agent can still see is set aside."""
    search = situation.search
    order = np.argsort(-search.note_scores, kind="stable").tolist()
    if visible := {path_key(real_path(path)) for path in situation.state.visible}:
        order = [number for number in order if path_key(search.corpus.files[number].real) not in visible]
    votes = {name: signal(situation) for name, signal in SIGNALS.items()}
    chosen = set(order[:POOL_NOTES])
    for cast in votes.values():
        leaders = sorted(cast.items(), key=lambda entry: (-entry[1].share, entry[0]))
        chosen.update(number for number, _ in leaders[: POOL_NOTES // 3])
    successors = {
        number: successor for number in chosen if (successor := _successor(search.snapshot, number)) is not None
    }
    chosen.update(successors.values())
    notes = {number: note for number in order if number in chosen and (note := search.snapshot.note(number))}
    rest = [number for number in order if number not in chosen]
    return Pool(situation, votes, np.array(list(notes), int), list(notes.values()), successors, rest)


def _successor(snapshot: Snapshot, number: int) -> int | None:
    """Follow the notes that replace one another, to the one that still holds."""
    seen: list[int] = []
    while (note := snapshot.note(number)) and note.status.successor and number not in seen:
        seen.append(number)
        number = next(
            (at for at, file in enumerate(snapshot.corpus.files) if file.path == note.status.successor), number
        )
    return number if seen and note and not note.retired else None
