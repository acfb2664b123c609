"""Vectors: real ones against the reference implementation's, and how they are made, shared and dropped."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from helpers import EXAMPLES, ROOT, best, hinted_names, index, names, rank, write
from hub import encoder_checkpoint
from ranker.llama.bert import Bert
from ranker.llama.tensors import float_tensors
from stand_ins import StandInEmbedder, report_on, workspace_with
from tiny_models import make_tensors

from memory_index import vectors
from memory_index.base import Deadline, Run
from memory_index.base.arrays import unit
from memory_index.sources import Sources
from ranker.encoder import LocalEmbedder
from ranker.hub.spec import Keyword, ModelSource
from ranker.indexing import build_index
from ranker.llama.context import BatchToken, Context
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readouts import Likelihood
from ranker.settings.edit import set_value

# Written by benchmarks/check_conversion.py from sentence-transformers and Transformers.
REFERENCE = json.loads((ROOT / "tests/data/reference.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("copies", [1, 16])
def test_real_vectors_match_the_reference_alone_and_in_bulk(real_models, copies):
    with closing(LocalEmbedder(Keyword.DEFAULT, "cpu", "never", Run())) as embedder:
        ours = unit(embedder.embed(REFERENCE["texts"] * copies, "passage"))[:, :8]
    assert ours == pytest.approx(np.array(REFERENCE["minilm-l6"] * copies), abs=0.002)


def test_in_bulk_each_text_gets_the_vector_that_llama_cpp_gives_it_alone(real_models, monkeypatch):
    texts = ["", "🐘", "word " * 900, *(path.read_text()[:300] for path in sorted(EXAMPLES.rglob("*.md"))[:15])]
    with closing(LocalEmbedder(Keyword.DEFAULT, "cpu", "never", Run())) as embedder:
        alone = np.concatenate([embedder.embed([text], "passage") for text in texts])
        monkeypatch.setattr(Context, "decode", None)
        together = embedder.embed(texts, "passage")
    assert np.vecdot(unit(alone), unit(together)).min() > 0.9999


def test_a_quantised_file_or_another_architecture_is_left_to_llama_cpp(real_models, tiny):
    assert float_tensors(real_models["smollm2-135m"]) is None
    assert float_tensors(tiny())["output_norm.weight"] == pytest.approx(make_tensors("llama")["output_norm.weight"])
    with Model(tiny()) as model:
        assert Bert.of(model) is None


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
def test_an_embedder_is_pooled_as_it_was_trained_alone_and_in_bulk(hub, pooling, rows):
    declared = {"1_Pooling/config.json": json.dumps(pooling).encode()} if pooling else {}
    hub.repositories["lab/bert"] = encoder_checkpoint() | declared
    source = ModelSource("bert", "lab/bert", quantisation="F32")
    with closing(LocalEmbedder(source, "cpu", "always", Run())) as embedder:
        tokens = embedder.tokens("a b c", "passage")
        with Context(embedder.model, 64, 1, embeddings=True) as context:
            context.decode([BatchToken(token, at, 0, True) for at, token in enumerate(tokens)])
            expected = context.token_vectors(len(tokens))[rows].mean(axis=0)
        for others in ([], ["d e"] * 20):
            assert embedder.embed([*others, "a b c"], "passage")[-1] == pytest.approx(expected, abs=0.01)
        # Under the bare name, an earlier release stored means.
        assert (embedder.identity == embedder.model.path.stem) is (rows == slice(None))
