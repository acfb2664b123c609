"""The columns of the model's table. Each has one weight in `models/fusion.toml`."""

import math
from collections import Counter
from itertools import chain
from pathlib import PurePath

import numpy as np

from memory_index.base.arrays import Floats
from memory_index.note import Note
from memory_index.terms import terms
from ranker.scoring.context import HABITS, MIXED
from ranker.scoring.pool import Pool
from ranker.search.retrieve import POOL_NOTES
from ranker.state import Kind

# Below these spreads, the pool's differences are noise, which standardising must not blow up.
_KEYWORD_SPREAD, _COSINE_SPREAD = 0.1, 0.025
_LARGE_MEMORY = 200  # notes; beyond this, more of them make a chance match in the pool no likelier
_UNTITLED = ("skill", "readme", "index")  # files that go by their folder's name

Columns = dict[str, Floats]


def columns_of(pool: Pool) -> Columns:
    """Compute each column that has something to say: (pool + 1,). The last row is that of "no note"."""
    search, query = pool.search, pool.search.query
    coverage, dense = pool.best(search.keywords.coverage), search.dense
    text = _by_keywords(pool) | {"coverage": coverage}
    if dense:  # which makes the card's words redundant
        del text["card_keywords"]
        text["meaning"] = pool.standardised(pool.best(dense.closeness), _COSINE_SPREAD)
    # "go on" matches no note by its words. Nor does "on Sunday", once that has found the day's own note.
    has_subject = query.has_subject and not (pool.votes["cited"] and query.is_only_about_days)
    share = has_subject * _own_share(pool)
    notes: Columns = {name: values * share for name, values in text.items()}
    notes |= _by_context(pool, notes)
    # A message that says what it is about should be decided by its text. So should a summary that one passage covers.
    plainness = query.is_plain if query.state.kind is Kind.COLD else query.has_topic * coverage.max(initial=0)
    plain = {"keywords": notes["note_keywords"], "context": sum(notes[name] for name in MIXED)}
    plain |= {"meaning": notes["meaning"]} if dense else {}
    notes |= {f"plain_{name}": np.asarray(values * plainness) for name, values in plain.items()}
    votes = sum(float(pool.shares(name).sum()) for name in MIXED)
    none = {
        "no_note": 1,
        "memory_size": math.log1p(min(pool.memory_size, _LARGE_MEMORY)),
        "state_size": math.log1p(sum(query.term_weights.values())),
        "unknown_words": 1 - search.keywords.known,
        "has_habits": sum(vote.share for name in HABITS for vote in pool.votes[name].values()),
        # A message without a topic counts as small talk too, unless the signals cast half a vote.
        "small_talk": query.is_small_talk or (not query.has_topic and votes < 1 / 2),
    }
    if query.state.is_delegated:  # many such tasks need no note, and few need the one that the project always reads
        none["delegated"] = 1
        notes["delegated_habits"] = np.sum([notes[name] for name in HABITS], axis=0)
    if pool.situation.is_later:  # a short message goes on with the work, and a long one may begin another
        none |= {"later": 1, "later_size": none["state_size"]}
    if dense and dense.calibrated is not None:
        cosines = np.nan_to_num(pool.best(dense.calibrated))
        # A request that says what it is about needs a note which is close to it in absolute terms.
        none |= {"plain_request": plainness, "plain_cosine": plainness * cosines.max(initial=0)}
        if dense.is_translated:
            none["translated"], notes["translated_meaning"] = 1, cosines
    zeros = np.zeros(len(pool.numbers))
    return {name: np.append(values, 0) for name, values in notes.items()} | {
        name: np.append(zeros, value) for name, value in none.items()
    }


def _by_keywords(pool: Pool) -> Columns:
    corpus, keywords = pool.search.corpus, pool.search.keywords
    passages = len(keywords.passages) * pool.memory_size / max(len(corpus.files), 1)  # without the copies'

    def strength(bm25: Floats) -> Floats:
        """Measure a match in absolute terms. BM25 grows with the logarithm of the number of passages."""
        return bm25 / math.log(2 + passages)

    names = [PurePath(corpus.files[number].name) for number in pool.numbers]
    paths = [terms(_words(name.parent / name.name.partition(".")[0])) for name in names]
    return {
        "passage_keywords": np.log1p(strength(pool.best(keywords.passages))),
        # BM25 has a long tail. The root keeps one strong match from flattening all the others.
        "note_keywords": pool.standardised(np.sqrt(keywords.notes[pool.numbers]), _KEYWORD_SPREAD),
        "path_keywords": strength(keywords.of_fields(paths)),
        "card_keywords": np.log1p(strength(keywords.passages[corpus.starts[pool.numbers]])),
        "name_words": _name_words(pool, names),
    }


def _own_share(pool: Pool) -> Floats:
    """Divide the text features of notes that match only by their folder's name by the number of notes there."""
    names = [PurePath(pool.search.corpus.files[number].name) for number in pool.numbers]
    siblings = Counter(name.parent for name in names)
    wanted = pool.search.query.term_weights.keys()
    shares = np.ones(len(names))
    for row, (name, held) in enumerate(zip(names, pool.search.terms_held(pool.best_passages), strict=True)):
        if siblings[name.parent] > 1 and held and held <= set(terms(_words(name.parent))):
            note = pool.notes[row]
            own = chain([_words(name.stem), note.about], *((block.heading, block.text) for block in note.blocks))
            if all(wanted.isdisjoint(terms(text)) for text in own):
                shares[row] = 1 / siblings[name.parent]
    return shares


def _by_context(pool: Pool, text: Columns) -> Columns:
    """Put the votes together on a logarithmic scale, and give each signal its part of the result.

    An agent comes to a note by its text or by the context, so a vote adds less to a note that matches already.
    """
    shares = {name: pool.shares(name) for name in pool.votes}
    match = text["passage_keywords"]
    total = sum((shares[name] for name in MIXED), np.zeros(len(match)))
    lead = (text["note_keywords"] + text.get("meaning", 0)) / 3
    mixed = np.log1p(POOL_NOTES * total * np.exp(-match - lead))
    parts = {name: mixed * shares[name] / np.maximum(total, 1e-9) for name in MIXED}
    return shares | parts


def _name_words(pool: Pool, names: list[PurePath]) -> Floats:
    """Measure how much of each note's name and title the state holds, counting rare words most."""
    stems = (name.parent.name if (stem := name.name.partition(".")[0]).lower() in _UNTITLED else stem for name in names)
    own = [sorted(set(terms(f"{_words(stem)} {_title(note)}"))) for stem, note in zip(stems, pool.notes, strict=True)]
    frequency = Counter(term for name in own for term in name)
    rarity = {term: math.log1p(len(own) / count) for term, count in frequency.items()}
    weights = pool.search.query.term_weights
    held = [sum(rarity[term] * weights.get(term, 0) for term in name) for name in own]
    return np.asarray((np.array(held) / [sum(map(rarity.__getitem__, name)) or 1 for name in own]) ** 2)


def _title(note: Note) -> str:
    return note.whole.heading.partition(" > ")[0] if note.whole else ""


def _words(name: PurePath | str) -> str:
    return str(name).translate(str.maketrans("-_/\\", "    "))
