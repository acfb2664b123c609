"""The notes that give way to another: copies, retired notes with a successor, and blank forms."""

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.terms import word_stem
from ranker.scoring.context import MIXED
from ranker.scoring.pool import Pool
from ranker.state.intent import ROUTINE

_SUCCESSOR_WORDS, _FEWEST_WORDS = 0.4, 2  # what it needs of the state's words that the retired note holds


def set_aside(pool: Pool, totals: Floats) -> tuple[Floats, Floats]:
    """Mark them, and give each successor what it lacks of the retired note's total. Both are (pool,).

    A note that the context votes for may share its best block with others, and still be no copy.
    """
    marks, inherited = np.zeros(len(totals)), np.zeros(len(totals))
    order, seen = np.argsort(-totals, kind="stable").tolist(), set()
    rows = {int(number): row for row, number in enumerate(pool.numbers)}
    wants_a_form = word_stem("template") in pool.search.query.term_weights
    for row in order:
        note, number = pool.notes[row], int(pool.numbers[row])
        if note.retired:
            # A stated successor has no row if the agent can see it already.
            stated = pool.successors.get(number)
            successor = _likely_successor(pool, row, order) if stated is None else rows.get(stated)
            marks[row] = stated is not None or successor is not None
            if successor is not None:
                inherited[successor] = max(inherited[successor], totals[row] - totals[successor])
        elif note.is_blank:
            marks[row] = not (wants_a_form or number in pool.votes["cited"] or _is_the_only_match(pool, row))
        else:
            marks[row] = pool.copy_keys[row] in seen and not any(number in pool.votes[name] for name in MIXED)
            seen.add(pool.copy_keys[row])
    return marks, inherited


def _is_the_only_match(pool: Pool, row: int) -> bool:
    """Tell whether it holds every word of the state, and no other note holds any."""
    keywords = pool.search.keywords
    return keywords.known == 1 and np.flatnonzero(keywords.notes).tolist() == [pool.numbers[row]]


def _likely_successor(pool: Pool, retired: int, order: list[int]) -> int | None:
    """Find the best current note that is on a retired one's topic, or is the one note that it links to."""
    held = pool.search.terms_held(pool.best_passages)
    words = held[retired] - ROUTINE
    links = pool.search.mentions.linked_from(int(pool.numbers[retired]))
    enough = max(_FEWEST_WORDS, _SUCCESSOR_WORDS * len(words))
    current = (row for row in order if not pool.notes[row].retired and not pool.notes[row].is_blank)
    return next((row for row in current if len(words & held[row]) >= enough or links == [pool.numbers[row]]), None)
