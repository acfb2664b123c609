"""A running Ranker keeps the snapshot of a large memory, and still sees every change."""

import threading
import time

import pytest
from helpers import eventually, names, write

from memory_index import index, watch
from ranker import Ranker, resident

ZEPPELIN = "moor the zeppelin"


@pytest.fixture
def scans(monkeypatch):
    """The comparisons of the folders with the index, so far."""
    done, scan = [], index.scan
    monkeypatch.setattr(index, "scan", lambda *arguments: (done.append(1), scan(*arguments))[1])
    return done


@pytest.fixture
def warm(notes, scans, monkeypatch):
    """Opens a Ranker that has come to keep its snapshot."""
    monkeypatch.setattr(resident, "FEWEST_WATCHED", 3)
    write(notes, {"deep/air.md": "Moor the zeppelin.\n"})

    def keeps(ranker):
        before = len(scans)
        ranker.rank(ZEPPELIN)
        return len(scans) == before

    with Ranker(notes, "none") as ranker:
        yield lambda: eventually(lambda: keeps(ranker)) and ranker


def test_queries_compare_nothing_and_repeat_the_warnings(warm, notes, scans):
    write(notes, {"binary.md": b"\0" * 99 + b"x"})
    ranker, before = warm(), len(scans)
    rankings = [ranker.rank(text) for text in (ZEPPELIN, "when does the canteen close")]
    assert [names(ranking)[0] for ranking in rankings] == ["air.md", "lunch.md"]
    assert all(len(ranking.warnings) == 1 and "binary.md" in ranking.warnings[0] for ranking in rankings)
    assert len(scans) == before


@pytest.mark.parametrize("name", ["new.md", "lunch.md", "deep/air.md", "a/new/folder/new.md"])
def test_a_note_that_is_written_is_found(warm, notes, name):
    ranker = warm()
    write(notes, {name: "Feed the quokka.\n"})
    eventually(lambda: ranker.rank("feed the quokka").hint, seconds=watch.CHECK_SECONDS / 2)


def test_no_pointer_is_stale_even_before_its_event_arrives(warm, notes, monkeypatch):
    monkeypatch.setattr(watch.Watcher, "on_any_event", lambda *_: None)
    ranker = warm()
    write(notes, {"deep/air.md": "# One\nSomething else.\n# Two\nMoor the zeppelin.\n"})
    assert ranker.rank(ZEPPELIN).results[0].start_line == 3


def test_a_full_check_finds_what_no_event_told_of(warm, notes, monkeypatch):
    monkeypatch.setattr(watch.Watcher, "on_any_event", lambda *_: None)
    monkeypatch.setattr(watch, "CHECK_SECONDS", 0.2)
    ranker = warm()
    write(notes, {"new.md": "Feed the quokka.\n"})
    eventually(lambda: ranker.rank("feed the quokka").hint)


def test_an_edited_description_counts_at_once(warm, home):
    ranker = warm()
    write(home, {"descriptions.json": '[{"path": "deep/air.md", "description": "Airships"}]'})
    assert ranker.rank(ZEPPELIN).results[0].description == "Airships"


@pytest.mark.parametrize("cause", ["few notes", "no watch"])
def test_otherwise_each_query_compares(notes, scans, monkeypatch, cause):
    if cause == "no watch":
        monkeypatch.setattr(resident, "FEWEST_WATCHED", 3)
        monkeypatch.setattr(watch, "_MOST_WATCHED", 0)
    time.sleep(0.1)  # a note that is only just written is never kept
    with Ranker(notes, "none") as ranker:
        for _ in range(4):
            ranker.rank(ZEPPELIN)
    assert len(scans) == 4


def test_closing_ends_the_watchers_threads(warm):
    before = set(threading.enumerate())
    ranker = warm()
    assert len(set(threading.enumerate()) - before) > 2
    ranker.close()
    eventually(lambda: set(threading.enumerate()) <= before)
