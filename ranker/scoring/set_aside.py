"""The notes that give way to another: copies, and retired notes with a successor."""

import numpy as np

from memory_index.base.arrays import Floats
from ranker.scoring.context import MIXED
from ranker.scoring.pool import SHORTEST_COPY, Pool
from ranker.state.intent import ROUTINE

_SUCCESSOR_WORDS = 0.4  # the share that it needs of the state's words that the retired note holds


def set_aside(pool: Pool, totals: Floats) -> tuple[Floats, Floats]:
    """Mark them, and give each successor what it lacks of the retired note's total. Both are (pool,).

    A note that the context votes for may share its best block with others, and still be no copy.
    """
    marks, inherited = np.zeros(len(totals)), np.zeros(len(totals))
    order, texts = np.argsort(-totals, kind="stable").tolist(), set()
    for row in order:
        note, number, text = pool.notes[row], int(pool.numbers[row]), pool.best_texts[row]
        if note.retired:
            if (heir := _successor(pool, row, order)) is not None:
                marks[row], inherited[heir] = 1, max(inherited[heir], totals[row] - totals[heir])
        elif text in texts and not any(number in pool.votes[name] for name in MIXED):
            marks[row] = 1
        elif len(text.encode()) >= SHORTEST_COPY:
            texts.add(text)
    return marks, inherited


def _successor(pool: Pool, retired: int, order: list[int]) -> int | None:
    """Find the best current note that is on a retired one's topic, or is the one note that it links to."""
    held = pool.search.terms_held(pool.best_passages)
    words, links = held[retired] - ROUTINE, pool.search.mentions.linked_from(int(pool.numbers[retired]))
    enough = max(min(len(words), 2), 1, _SUCCESSOR_WORDS * len(words))
    current = (row for row in order if not pool.notes[row].retired)
    return next((row for row in current if len(words & held[row]) >= enough or links == [pool.numbers[row]]), None)
