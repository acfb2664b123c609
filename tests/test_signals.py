"""Each signal, in a memory where it alone decides: with its weight the note wins, and without it it does not."""

import copy
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import names, write
from stand_ins import StandInEmbedder, report_on

from ranker.hub.spec import catalogue, read_data
from ranker.scoring.context import CONTEXT_SIGNALS
from ranker.scoring.prior import Tuning
from ranker.scoring.retrieve import POOL_NOTES
from ranker.scoring.signals import SIGNALS, Signal
from ranker.state import Kind, State
from ranker.state.past import NO_PAST, Change, Past, PastRead

SHIPPED = read_data("fusion.toml")
# The query, the notes, and what the stand-in embedder takes to mean the same.
DECIDED_BY = {
    "meaning": ("airship", {"rival.md": "Tea.\n", "winner.md": "Zeppelin.\n"}, ["airship zeppelin"]),
    "note_keywords": (
        "moor zeppelin",
        {
            "rival.md": "# A\nMoor.\n# B\nTea.\n",
            "third.md": "# A\nZeppelin.\n# B\nTea.\n",
            "winner.md": "# A\nMoor.\n# B\nZeppelin.\n",
        },
        [],
    ),
    "passage_keywords": (
        "moor zeppelin",
        {
            "rival.md": "# One\nMoor tea.\n# Two\nZeppelin cake.\n",
            "winner.md": "# One\nMoor zeppelin.\n# Two\nTea cake.\n",
        },
        [],
    ),
    "card_keywords": (
        "zeppelin",
        {
            "rival.md": "---\ntags: tea\n---\n# Memo\nZeppelin cake.\n",
            "winner.md": "---\ntags: zeppelin\n---\n# Memo\nTea cake.\n",
        },
        [],
    ),
    "neighbours": (
        "mast",
        {"rival.md": "Tea.\n", "leader.md": "Mast zeppelin.\n", "winner.md": "Airship.\n"},
        ["airship zeppelin", "tea"],
    ),
}


def wins(folder, text, topics=(), without=None, **request):
    """Whether winner.md is ahead of every note but leader.md, with the shipped weights or with all but one."""
    weights = copy.deepcopy(SHIPPED)
    for name in ("keywords", catalogue().default_embedder) if without else ():
        weights[name]["signals"][without] = 0
    embedder = StandInEmbedder(*topics) if topics else None
    results = report_on(folder, text, embedder=embedder, weights=weights, **request).ranking.results
    scores = {Path(result.path).name: result.score for result in reversed(results)}
    scores.pop("leader.md", None)
    return scores.pop("winner.md", 0) > 1.001 * max(scores.values())


@pytest.mark.parametrize("signal", DECIDED_BY)
def test_a_signal_alone_decides(tmp_path, signal):
    text, notes, topics = DECIDED_BY[signal]
    folder = write(tmp_path / "notes", notes)
    assert wins(folder, text, topics)
    assert not wins(folder, text, topics, without=signal)


@pytest.fixture
def crowd(tmp_path):
    """Notes that search cannot tell apart, with winner.md far outside the pool."""
    return write(tmp_path / "notes", {f"{name}.md": "Tea.\n" for name in (*range(2 * POOL_NOTES), "winner")})


def test_the_prior_alone_decides_and_nominates_a_note_that_search_left_out(crowd):
    assert wins(crowd, "tea", tuning=Tuning(often=1, reads={str(crowd / "winner.md"): [time.time() - 9]}))
    assert not wins(crowd, "tea")


NOW = 1e9
# What makes winner.md the one: the state's text and fields, its past, and any other note.
CONTEXTS = {
    "named": lambda path: {
        "text": "tea in winner.md",
        "others": {f"{at}.md": f"# Tea winner\nTea winner {at}.\n" for at in range(6)},
    },
    "read_earlier": lambda path: {"notes_read": (path,)},
    "read_lately": lambda path: {"past": Past(reads_by(path, 1) + reads_by(path.replace("winner", "1"), 6, 7, 8))},
    "read_often": lambda path: {"past": Past(reads_by(path, 20, 21, 22) + reads_by(path.replace("winner", "1"), 9))},
    "changes_with_files": lambda path: {"files": ("/a.py",), "past": Past(changes=(Change(0, (path,), ("/a.py",)),))},
    "just_changed": lambda path: {"past": Past(changes=(Change(NOW - 9, (path,)),))},
    "linked": lambda path: {"text": "tea cake", "others": {"leader.md": "Tea cake. See [[winner]].\n"}},
    "name_words": lambda path: {
        "text": "tea winner",
        "others": {"rival.md": "---\ntags: winner tea\n---\nWinner tea.\n"},
    },
}


def reads_by(path, *days_ago):
    return tuple(PastRead(NOW - days * 24 * 3600, str(days), path) for days in days_ago)


@pytest.mark.parametrize("signal", CONTEXTS)
def test_a_context_signal_alone_decides_and_nominates(crowd, signal):
    given = CONTEXTS[signal](str(crowd / "winner.md"))
    write(crowd, given.pop("others", {}))
    request = {"past": given.pop("past", NO_PAST), "asked_at": NOW}
    state = replace(State.from_text(given.pop("text", "tea"), Kind.COMPACTION), **given)
    weights = copy.deepcopy(SHIPPED)
    weights["context"]["signals"] |= dict.fromkeys({"name_words"} - {signal}, 0)

    def is_ahead():
        ranking = names(report_on(crowd, state, weights=weights, **request).ranking)
        return next(name for name in ranking if name != "leader.md") == "winner.md"

    assert is_ahead()
    weights["context"]["signals"][signal] = 0
    assert not is_ahead()


def test_every_signal_has_a_test_and_a_weight_and_every_weight_a_signal():
    weighted = {name for name, signal in SIGNALS.items() if not signal.is_prior}
    assert DECIDED_BY.keys() == weighted
    assert CONTEXTS.keys() == CONTEXT_SIGNALS.keys() == SHIPPED["context"]["signals"].keys()
    assert {
        name for embedder in ("keywords", *catalogue().embedders) for name in SHIPPED[embedder]["signals"]
    } == weighted


def test_a_new_signal_is_one_function_and_one_weight(crowd, monkeypatch):
    def named_in_files(pool):
        touched = {Path(path).stem for path in pool.search.query.state.files}
        return np.array([float(Path(pool.search.corpus.files[note].name).stem in touched) for note in pool.notes])

    monkeypatch.setitem(SIGNALS, "touched", Signal(named_in_files, nominates=True))
    monkeypatch.setitem(SHIPPED["keywords"]["signals"], "touched", 1)
    report = report_on(crowd, replace(State.from_text("tea", Kind.COLD), files=("src/winner.py",)))
    assert names(report.ranking)[0] == "winner.md"
    assert report.reasons()[0].shares["touched"] > 0.9
