"""Vectors: real ones against the reference implementation's, and how they are made, shared and dropped."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from helpers import EXAMPLES, ROOT, best, hinted_names, index, memhint, names, rank, write
from hub import encoder_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import StandInEmbedder, report_on, workspace_with

from memory_index import vectors
from memory_index.base import Code, Deadline, Run
from memory_index.base.arrays import unit
from memory_index.sources import Sources
from ranker.encoder import LocalEmbedder, graph_of
from ranker.encoder.word_pieces import WordPieces
from ranker.errors import OutOfTimeError
from ranker.hub.fetch import fetch
from ranker.hub.spec import Keyword, ModelSource
from ranker.indexing import build_index
from ranker.llama.context import BatchToken, Context
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readouts import Likelihood
from ranker.llama.runtime import library
from ranker.settings.edit import set_value

# Written by benchmarks/check_conversion.py from sentence-transformers and Transformers.
REFERENCE = json.loads((ROOT / "tests/data/reference.json").read_text(encoding="utf-8"))


@pytest.fixture
def embedder(real_models):
    with closing(LocalEmbedder(Keyword.DEFAULT, "never", Run())) as opened:
        yield opened


def by_llama_cpp(path, tokens):
    """Its vector of each token."""
    with Model(path) as model, Context(model, 512, 1, embeddings=True) as context:
        context.decode([BatchToken(token, at, 0, True) for at, token in enumerate(tokens)])
        rows = context._view(library().llama_get_embeddings(context._handle), len(tokens) * model.width)
        return rows.reshape(len(tokens), -1).copy()


def test_real_vectors_match_the_reference(embedder):
    ours = unit(embedder.embed(REFERENCE["texts"], "passage"))[:, :8]
    assert ours == pytest.approx(np.array(REFERENCE["minilm-l6"]), abs=0.015)  # which is 8 bits' rounding


def test_each_text_gets_the_vector_that_llama_cpp_gives_it_whatever_is_embedded_with_it(embedder, real_models):
    texts = ["", "🐘", "word " * 900, *(path.read_text()[:300] for path in sorted(EXAMPLES.rglob("*.md"))[:15])]
    together = embedder.embed(texts, "passage")
    assert (together == np.concatenate([embedder.embed([text], "passage") for text in texts])).all()
    theirs = [by_llama_cpp(real_models["minilm-l6"], embedder.tokens(text, "passage")).mean(axis=0) for text in texts]
    assert np.vecdot(unit(np.array(theirs)), unit(together)).min() > 0.98


def test_the_tokens_are_those_of_llama_cpp(embedder, real_models):
    odd = ["Café ÜBER naïve", "数据库迁移 done", "a\tb\u00a0c\u200bd", "[CLS] [SEP]", "x→y “so”—🐘", "snake_case.py:12"]
    lines = [line for path in sorted(EXAMPLES.rglob("*.md")) for line in path.read_text().split("\n")]
    with Model(real_models["minilm-l6"]) as model:
        assert [embedder.tokens(text, "state")[1:-1] for text in odd + lines] == list(map(model.tokenise, odd + lines))


@given(st.text())
def test_any_text_is_split_into_pieces_of_the_vocabulary(text):
    pieces = WordPieces(["[UNK]", "▁a", "a", "▁,", "▁ab"], unknown=0)
    assert set(pieces.tokenise(text)) <= {0, 1, 2, 3, 4}
    assert pieces.tokenise(f"{text} ÁBa,a abc")[-5:] == [4, 2, 3, 1, 0]


def test_a_real_converted_judge_matches_the_reference(real_models):
    with Model(real_models["smollm2-135m"]) as model, closing(Forker(model)) as forker:
        texts = map(model.tokenise, REFERENCE["texts"])
        found = [forker.run(tokens[:1], [tokens[1:]], Likelihood())[0] for tokens in texts]
    assert found == pytest.approx(REFERENCE["smollm2-135m"], abs=0.1)


@pytest.mark.parametrize("width", [384, 100])
def test_stored_vectors_keep_their_direction(width):
    vector = np.random.default_rng(0).normal(size=width)
    assert vectors.Vectors([vectors.pack(vector)] * 600, width).dot(unit(vector)) == pytest.approx([1] * 600, abs=0.001)


def test_real_search_finds_a_note_that_shares_no_word(real_models, notes):
    assert best(notes, "what time can I get food in the cafeteria") == "lunch.md"


def test_real_embedding_redoes_only_what_changed(real_models, notes):
    write(notes, {"air.md": "# A\nOne.\n# B\nTwo.\n# C\nThree.\n"})
    assert [index(notes)["embedded"] for _ in range(2)] == [10, 0]
    write(notes, {"air.md": "# A\nOne.\n\n\n# B\nChanged.\n# C\nThree.\n"})
    assert index(notes)["embedded"] == 1
    (notes / "air.md").rename(notes / "sea.md")
    assert index(notes)["embedded"] == 1  # the card, which holds the name


def test_embedding_cut_short_starts_with_the_best_matches_and_is_kept(notes):
    write(notes, {f"n{at}.md": f"Remark number {at}.\n" for at in range(60)})
    embedder = StandInEmbedder("canteen", "remark")
    five_passages = Run(Deadline(10, lambda: 2 * len(embedder.passages)))
    ranking = report_on(notes, "when does the canteen close on holidays", embedder=embedder, run=five_passages).ranking
    assert "canteen" in embedder.passages[0]
    assert hinted_names(ranking) == ["lunch.md"]
    assert "5 of 126 passages" in ranking.warnings[0]
    report_on(notes, "canteen", embedder=embedder)
    assert len(embedder.passages) == 126


def embedded(*folders, embedder=None):
    with workspace_with(embedder=embedder or StandInEmbedder("canteen")) as workspace:
        return build_index(workspace, Sources(folders), Run()).embedded


def test_another_order_a_further_folder_or_a_copy_embeds_only_what_is_new(notes, tmp_path, home):
    more = write(tmp_path / "more", {"air.md": "Zeppelins.\n"})
    assert [embedded(notes), embedded(notes, more), embedded(more, notes)] == [6, 2, 0]
    assert len(list(home.glob("cache/indexes/notes-*.sqlite"))) == 2
    assert embedded(shutil.copytree(notes, tmp_path / "copy")) == 0


def test_indexes_and_vectors_that_nobody_uses_are_deleted(notes, tmp_path, home):
    former = StandInEmbedder("canteen")
    former.identity = "a former embedder"
    embedded(gone := write(tmp_path / "gone", {"old.md": "The door is behind the begonia.\n"}), embedder=former)
    embedded(gone)
    embedded(notes)
    for path in home.glob("cache/indexes/*.sqlite"):
        with closing(sqlite3.connect(path)) as db, db, suppress(sqlite3.OperationalError):
            db.execute("UPDATE vectors SET used_at = 0")
        os.utime(path, (0, 0))
    assert embedded(write(notes, {"air.md": "Zeppelins.\n"})) == 2
    kept = list(home.glob("cache/indexes/*.sqlite"))
    assert sorted(path.name.partition("-")[0] for path in kept) == ["notes", "vectors"]
    assert not any(b"begonia" in path.read_bytes() for path in kept)
    assert embedded(gone) == 2


def test_past_their_limit_the_longest_unused_vectors_go_and_never_those_in_use(tmp_path, home, monkeypatch):
    first, second, third = (write(tmp_path / name, {f"{name}.md": f"About {name}.\n"}) for name in "abc")
    monkeypatch.setattr(vectors, "_MOST_VECTORS", 4)
    assert embedded(first) == 2
    with closing(sqlite3.connect(next(home.glob("cache/indexes/vectors-*.sqlite")))) as db, db:
        db.execute("UPDATE vectors SET used_at = used_at - 60")
    assert [embedded(folder) for folder in (second, third, second, third, first)] == [2, 2, 0, 0, 2]
    monkeypatch.setattr(vectors, "_MOST_VECTORS", 1)
    assert embedded(first, second, third) == 2
    assert embedded(first, second, third) == 0


def test_cards_are_embedded_first_and_repeated_text_once(tmp_path):
    folder = write(tmp_path / "same", dict.fromkeys(["a.md", "b.md"], "# Title\nThe same words.\n"))
    embedded(folder, embedder=(embedder := StandInEmbedder("words")))
    assert embedder.passages == ["a\nTitle", "b\nTitle", "Title\nThe same words."]


def test_damaged_vectors_are_made_again(notes, home):
    embedded(notes)
    next(home.glob("cache/indexes/vectors-*.sqlite")).write_bytes(b"not a database" * 500)
    assert [embedded(notes), embedded(notes)] == [6, 0]


@pytest.mark.parametrize("text", ["?!", "\u200b", "🐘", "x" * 100_000])
def test_real_search_survives_states_without_words(real_models, notes, text):
    assert rank(notes, text).hint is None


def test_a_judge_named_as_embedder_gives_a_stated_fallback(notes, tiny):
    set_value("embedder", [str(tiny())])
    ranking = rank(notes, "canteen")
    assert names(ranking)[0] == "lunch.md"
    assert "not a BERT-style embedding model" in ranking.warnings[0]


@pytest.mark.parametrize(
    ("pooling", "rows"),
    [
        (None, slice(None)),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, slice(None)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, slice(1)),
        ({"pooling_mode": "cls"}, slice(1)),
        ({"pooling_mode_lasttoken": True}, slice(-1, None)),
    ],
)
def test_an_embedder_is_pooled_as_it_was_trained(hub, pooling, rows):
    declared = {"1_Pooling/config.json": json.dumps(pooling).encode()} if pooling else {}
    hub.repositories["lab/bert"] = encoder_checkpoint() | declared
    source = ModelSource("bert", "lab/bert", quantisation="F32")
    with closing(LocalEmbedder(source, "always", Run())) as embedder:
        expected = by_llama_cpp(fetch(source, "never"), embedder.tokens("a b c", "passage"))[rows].mean(axis=0)
        assert unit(embedder.embed(["a b c"], "passage")[0]) @ unit(expected) > 0.999


@pytest.fixture
def bert(tmp_path):
    """A quantised GGUF, which is the user's embedder."""
    path = fetch(write(tmp_path / "bert", encoder_checkpoint()), "always")
    set_value("embedder", [str(path)])
    return path


def vector_by(path, run=None):
    with closing(LocalEmbedder(path, "never", run or Run())) as embedder:
        return embedder.embed(["a b c"], "state").tolist()


def test_the_graph_is_made_once_and_never_past_a_deadline(bert):
    with pytest.raises(OutOfTimeError):
        vector_by(bert, run := Run(Deadline(0.001, lambda: 0)))
    assert run.noticed(Code.VECTORS_PENDING)
    assert vector_by(bert) == vector_by(bert, Run(Deadline(0.001, lambda: 0)))


@pytest.mark.parametrize("suffix", [".onnx", ".weights"])
@pytest.mark.parametrize("kept", [None, 0, 500])
def test_a_graph_that_is_lost_or_cut_short_is_made_again(bert, suffix, kept):
    before, file = vector_by(bert), graph_of(bert).with_suffix(suffix)
    file.unlink() if kept is None else os.truncate(file, kept)
    assert vector_by(bert) == before


def test_pull_mends_a_graph_with_wrong_weights(bert):
    before, file = vector_by(bert), graph_of(bert).with_suffix(".weights")
    file.write_bytes(bytes(1000) + file.read_bytes()[1000:])
    assert vector_by(bert) != before
    memhint("models", "pull", bert)
    assert vector_by(bert) == before


def test_onnxruntime_keeps_no_telemetry_and_llama_cpp_is_not_needed(bert, notes, tmp_path):
    """With its telemetry on, it writes a device id and a queue of events to the user's cache folder."""
    broken = write(tmp_path / "broken", {"llama_cpp/__init__.py": "raise OSError"})
    (user := tmp_path / "user").mkdir(exist_ok=True)
    # It stays quiet by itself where it sees a CI.
    env = {"PYTHONPATH": str(broken), "ORT_DISABLE_TELEMETRY": "0", "CI": ""}
    assert json.loads(memhint("index", "--memory", notes, "--json", env=env).stdout)["embedded"] == 6
    assert not list(user.iterdir())
