"""Real models: against the reference implementation's outputs, and in search."""

import json
from contextlib import closing

import numpy as np
import pytest
from helpers import ROOT, best, index, names, rank, write

from memory_index import vectors
from memory_index.base.arrays import unit
from memory_index.base.deadline import NO_DEADLINE
from memory_index.base.progress import no_progress
from memory_index.index import OpenIndex
from ranker.backends.embedder import LocalEmbedder
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readouts import Likelihood
from ranker.settings.edit import set_value

# Written by benchmarks/check_conversion.py from sentence-transformers and Transformers.
REFERENCE = json.loads((ROOT / "tests/data/reference.json").read_text(encoding="utf-8"))


def test_real_vectors_match_the_reference(real_models):
    with closing(LocalEmbedder("default", "cpu", "never", NO_DEADLINE, no_progress)) as embedder:
        ours = [unit(embedder.embed_passage(text))[:8] for text in REFERENCE["texts"]]
    assert np.array(ours) == pytest.approx(np.array(REFERENCE["minilm-l6"]), abs=0.002)


def test_a_real_converted_judge_matches_the_reference(real_models):
    with Model(real_models["smollm2-135m"]) as model, closing(Forker(model)) as forker:
        texts = map(model.tokenise, REFERENCE["texts"])
        found = [forker.run(tokens[:1], [tokens[1:]], Likelihood())[0] for tokens in texts]
    assert found == pytest.approx(REFERENCE["smollm2-135m"], abs=0.1)


@pytest.mark.parametrize("width", [384, 100])
def test_stored_vectors_keep_their_direction(width):
    tokens = np.random.default_rng(0).normal(size=(5, width))
    mean = vectors.pack(tokens[0])
    assert vectors.unpack_means([mean], width)[0] @ unit(tokens[0]) > 0.999


def test_real_search_finds_a_note_that_shares_no_word(real_models, notes):
    assert best(notes, "what time can I get food in the cafeteria") == "lunch.md"


def test_real_embedding_redoes_only_what_changed(real_models, notes):
    write(notes, {"air.md": "# A\nOne.\n# B\nTwo.\n# C\nThree.\n"})
    assert [index(notes)["embedded"] for _ in range(2)] == [10, 0]
    write(notes, {"air.md": "# A\nOne.\n\n\n# B\nChanged.\n# C\nThree.\n"})
    assert index(notes)["embedded"] == 1
    (notes / "air.md").rename(notes / "sea.md")
    assert index(notes)["embedded"] == 1  # the card, which holds the name


def test_real_embedding_cut_short_starts_with_the_best_matches_and_is_kept(real_models, notes, monkeypatch):
    write(notes, {f"n{at}.md": f"Remark number {at}.\n" for at in range(60)})
    embedded, embed_batch = [], OpenIndex._embed_batch

    def only_five(opened, embedder, pending, deadline):
        embedded.extend(opened.passage_text(at) for at in reversed(pending[-5:]))
        embed_batch(opened, embedder, pending[-5:], deadline)
        pending.clear()

    with monkeypatch.context() as patch:
        patch.setattr(OpenIndex, "_embed_batch", only_five)
        ranking = rank(notes, "when does the canteen close on holidays", deadline=600)
    assert "canteen" in embedded[0]
    assert names(ranking)[0] == "lunch.md"
    assert ranking.results[0].hinted
    assert "5 of 126 passages" in ranking.warnings[0]
    assert index(notes)["embedded"] == 121


@pytest.mark.parametrize("text", ["?!", "\u200b", "🐘", "x" * 100_000])
def test_real_search_survives_states_without_words(real_models, notes, text):
    assert rank(notes, text).hint is None


def test_a_judge_named_as_embedder_gives_a_stated_fallback(notes, tiny):
    set_value("embedder", [str(tiny())])
    ranking = rank(notes, "canteen")
    assert names(ranking)[0] == "lunch.md"
    assert "not a BERT-style embedding model" in ranking.warnings[0]
