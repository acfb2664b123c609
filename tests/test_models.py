"""Downloading and converting, against a hub on loopback."""

import hashlib
import json
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import tiny_models as tiny_shape
from helpers import COMMAND, loopback_server, memhint, memhint_json, rank, write

from ranker import storage
from ranker.catalogue import catalogue
from ranker.llama import ModelError
from ranker.llama.convert import convert
from ranker.llama.fetch import fetch, locate
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readings import Likelihood

COMMIT = "c" * 40


@pytest.fixture
def hub(monkeypatch):
    state = SimpleNamespace(repositories={}, requests=[], cut_at=None, corrupt=False)

    def handle(request):
        state.requests.append((request.path, request.headers.get("Range")))
        parts = request.path.removeprefix("/api/models").split("/")
        if (files := state.repositories.get("/".join(parts[1:3]))) is None:
            return request.reply(b"", 403)
        if parts[3] == "revision":
            return request.reply({"sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})
        data = files[parts[5]]
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        body = (data[::-1] if state.corrupt else data)[start : state.cut_at]
        return request.reply(body, 206 if start else 200, headers, length=len(data) - start)

    with loopback_server(handle) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield state


def checkpoint(family):
    """The tiny model's weights as Transformers stores them."""
    parts = {
        "attn_norm": "input_layernorm",
        "ffn_norm": "post_attention_layernorm",
        "attn_output": "self_attn.o_proj",
        **{f"attn_{key}": f"self_attn.{key}_proj" for key in "qkv"},
        **{f"attn_{key}_norm": f"self_attn.{key}_norm" for key in "qk"},
        **{f"ffn_{key}": f"mlp.{key}_proj" for key in ("gate", "up", "down")},
    }
    outer = {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
    header, body = {}, b""
    for name, values in tiny_shape.make_tensors(family).items():
        *layer, part, _ = name.split(".")
        if family == "llama" and part in ("attn_q", "attn_k"):
            heads = np.split(values, len(values) // tiny_shape.HEAD)
            values = np.concatenate([rows for head in heads for rows in (head[0::2], head[1::2])])
        data = values.astype("<f4").tobytes()
        key = f"model.layers.{layer[1]}.{parts[part]}" if layer else outer[part]
        header[f"{key}.weight"] = {"dtype": "F32", "shape": values.shape, "data_offsets": [len(body), len(body + data)]}
        body += data
    config = {
        "model_type": family,
        "vocab_size": len(tiny_shape.TOKENS),
        "num_hidden_layers": 2,
        "max_position_embeddings": 4096,
        "hidden_size": tiny_shape.WIDTH,
        "intermediate_size": tiny_shape.FEED,
        "num_attention_heads": tiny_shape.HEADS,
        "num_key_value_heads": tiny_shape.KV_HEADS,
        "rms_norm_eps": 1e-6,
    }
    tokenizer = {
        "model": {"type": "BPE", "vocab": {token: at for at, token in enumerate(tiny_shape.TOKENS)}, "merges": ["z q"]},
        "added_tokens": [{"id": tiny_shape.TOKENS.index(t), "content": t, "special": True} for t in tiny_shape.CONTROL],
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    }
    listing = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(listing).to_bytes(8, "little") + listing + body,
    }


def likelihoods(path):
    with Model(path) as model, closing(Forker(model)) as forker:
        return forker.run(
            model.tokenise("some state " * 9), [model.tokenise(t) for t in ("a note", "another")], Likelihood()
        )


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_converted_checkpoint_scores_as_the_gguf_of_the_same_weights(tiny, tmp_path, family):
    folder = write(tmp_path / "checkpoint", checkpoint(family))
    convert(folder, tmp_path / "exact.gguf", "tiny", "F32")
    assert likelihoods(tmp_path / "exact.gguf") == pytest.approx(likelihoods(tiny(family)), abs=1e-4)
    quantised = fetch(locate(str(folder)), "always")
    assert gguf.GGMLQuantizationType.Q8_0 in {tensor.tensor_type for tensor in gguf.GGUFReader(quantised).tensors}
    assert likelihoods(quantised) == pytest.approx(likelihoods(tiny(family)), abs=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config.json": b'{"model_type": "mamba"}'}, "mamba"),
        ({"config.json": b"{"}, "config.json"),
        ({"model.safetensors": checkpoint("llama")["model.safetensors"][:9000]}, "Cannot convert"),
        ({"tokenizer.json": b"{}"}, "Cannot convert"),
    ],
)
def test_a_checkpoint_that_cannot_be_converted_leaves_no_model(tmp_path, change, cause):
    with pytest.raises(ModelError, match=cause):
        fetch(write(tmp_path / "checkpoint", checkpoint("llama") | change), "always")
    assert not list(storage.models().glob("*.gguf"))


def test_an_interrupted_download_resumes_and_appears_only_when_whole(hub, tiny):
    hub.repositories["lab/tiny"] = {"tiny-Q8_0.gguf": tiny().read_bytes(), "tiny-F16.gguf": b"not this one"}
    hub.cut_at = 100_000
    assert "Cannot download lab/tiny" in memhint("models", "pull", "lab/tiny", status=1).stderr
    assert not list(storage.models().glob("*.gguf"))
    hub.cut_at = None
    memhint("models", "pull", "lab/tiny")
    assert hub.requests[-1] == (f"/lab/tiny/resolve/{COMMIT}/tiny-Q8_0.gguf", "bytes=100000-")
    assert [path.read_bytes() for path in storage.models().glob("*.gguf")] == [tiny().read_bytes()]


def test_a_corrupt_download_is_refused(hub, tiny):
    hub.repositories["lab/tiny"], hub.corrupt = {"tiny.gguf": tiny().read_bytes()}, True
    with pytest.raises(ModelError, match="checksum"):
        fetch(locate("lab/tiny"), "always")
    assert not [path for path in storage.models().rglob("*") if path.suffix in (".gguf", ".part")]


def test_two_pulls_at_once_download_once(hub):
    hub.repositories["lab/tiny"] = checkpoint("llama")
    pulls = [subprocess.Popen([*COMMAND, "models", "pull", "lab/tiny"], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [pull.wait(300) for pull in pulls] == [0, 0]
    assert sum(path.endswith("model.safetensors") for path, _ in hub.requests) == 1


def test_the_fallback_stands_in_and_the_failure_is_remembered_for_a_day(hub, notes, monkeypatch):
    default, fallback = (catalogue().judges[name] for name in catalogue().default_judges)
    hub.repositories[fallback.repository] = checkpoint("llama")

    def tries():
        return sum(f"{default.repository}/revision/{default.revision}" in path for path, _ in hub.requests)

    for _ in range(2):
        ranking = rank(notes, "canteen", judge=None, strategy="descriptions")  # the tiny stand-in has no fitted head
        assert (ranking.judge.name, tries()) == (fallback.name, 1)
        assert "403" in ranking.warnings[0]
        assert "better judge" in ranking.warnings[0]
    status = {model["name"]: model["status"] for model in memhint_json("models", "list")["models"]}
    assert (status[default.name], status[fallback.name], status["minilm-l6"]) == ("failed", "ready", "absent")
    memhint("models", "pull")
    assert tries() == 2
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    rank(notes, "canteen", judge=None)
    assert tries() == 3


def test_a_hint_neither_downloads_nor_waits_for_the_fallback(hub, notes, home):
    fallback = catalogue().judges[catalogue().default_judges[1]]
    hub.repositories[fallback.repository] = checkpoint("llama")
    (home / "config.toml").unlink()
    flags = ["canteen", "--memory", notes, "--deadline", "300", "--strategy", "descriptions"]
    assert "memhint models pull" in memhint("hint", *flags).stderr
    assert hub.requests == []
    memhint("models", "pull", fallback.name)
    assert memhint_json("hint", *flags)["judge"] is None
    assert memhint_json("hint", *flags, "--judge", fallback.name)["judge"]["name"] == fallback.name


def test_every_catalogue_model_is_pinned():
    sources = [*catalogue().judges.values(), *catalogue().embedders.values()]
    assert all(len(source.revision) == 40 and source.licence for source in sources)
