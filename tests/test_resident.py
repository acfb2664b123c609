"""A running Ranker keeps the snapshot of a large memory, and still sees every change."""

import pytest
from helpers import eventually, names, write

from memory_index.store import Store
from ranker import Ranker, resident

ZEPPELIN = "moor the zeppelin"


@pytest.fixture
def loads(monkeypatch):
    """The times that the whole index was loaded, so far."""
    done, corpus = [], Store.corpus
    monkeypatch.setattr(Store, "corpus", lambda *arguments: (done.append(1), corpus(*arguments))[1])
    return done


@pytest.fixture
def warm(notes, loads, monkeypatch):
    """Opens a Ranker that has come to keep its snapshot."""
    monkeypatch.setattr(resident, "FEWEST_KEPT", 3)
    write(notes, {"deep/air.md": "Moor the zeppelin.\n"})

    def keeps(ranker):
        before = len(loads)
        ranker.rank(ZEPPELIN)
        return len(loads) == before

    with Ranker(notes, "none") as ranker:
        yield lambda: eventually(lambda: keeps(ranker)) and ranker


def test_queries_load_nothing_and_repeat_the_warnings(warm, notes, loads):
    write(notes, {"binary.md": b"\0" * 99 + b"x"})
    ranker, before = warm(), len(loads)
    rankings = [ranker.rank(text) for text in (ZEPPELIN, "when does the canteen close")]
    assert [names(ranking)[0] for ranking in rankings] == ["air.md", "lunch.md"]
    assert all(len(ranking.warnings) == 1 and "binary.md" in ranking.warnings[0] for ranking in rankings)
    assert len(loads) == before


@pytest.mark.parametrize("name", ["new.md", "lunch.md", "deep/air.md", "a/new/folder/new.md"])
def test_the_very_next_query_finds_a_note_that_is_written_and_not_one_that_is_deleted(warm, notes, name):
    ranker = warm()
    write(notes, {name: "Feed the quokka.\n"})
    assert name in ranker.rank("feed the quokka").hint
    warm()
    (notes / name).unlink()
    assert ranker.rank("feed the quokka").hint is None


def test_an_edited_description_counts_at_once(warm, home):
    ranker = warm()
    write(home, {"descriptions.json": '[{"path": "deep/air.md", "description": "Airships"}]'})
    assert ranker.rank(ZEPPELIN).results[0].description == "Airships"
