"""A model hub on loopback, and a tiny checkpoint for it."""

import hashlib
import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import tiny_models as tiny_shape
from helpers import loopback_server

COMMIT = "c" * 40


@contextmanager
def model_hub():
    state = SimpleNamespace(repositories={}, requests=[], cut_at=None, corrupt=False, faults=[], renamed={}, tokens=[])
    state.token = None  # the only Authorization header that it takes
    state.has_cdn = False

    def handle(request):
        state.requests.append((request.path, request.headers.get("Range")))
        state.tokens.append(token := request.headers.get("Authorization"))
        if state.faults:
            return request.reply(b"", *state.faults.pop(0))
        if token != state.token:
            return request.reply(b"", 401)
        parts = request.path.removeprefix("/api/models").split("/", 5)
        if (repository := "/".join(parts[1:3])) in state.renamed:
            return request.reply(b"", 307, {"Location": request.path.replace(repository, state.renamed[repository])})
        if (files := state.repositories.get(repository)) is None:
            return request.reply(b"", 403)
        if parts[3] == "revision":
            return request.reply({"sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})
        data = files[parts[5]]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if parts[3] == "resolve" and state.has_cdn:
            moved = {"X-Linked-Etag": headers["ETag"], "Location": request.path.replace("/resolve/", "/cdn/")}
            return request.reply(b"", 302, moved)
        if parts[3] == "cdn":
            headers = {"ETag": f'"{"0" * 64}"'}
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        body = (data[::-1] if state.corrupt else data)[start : state.cut_at]
        return request.reply(body, 206 if start else 200, headers, length=len(data) - start)

    with loopback_server(handle) as state.url:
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
    tensors = {}
    for name, values in tiny_shape.make_tensors(family).items():
        *layer, part, _ = name.split(".")
        if family == "llama" and part in ("attn_q", "attn_k"):
            heads = np.split(values, len(values) // tiny_shape.HEAD)
            values = np.concatenate([rows for head in heads for rows in (head[0::2], head[1::2])])
        key = f"model.layers.{layer[1]}.{parts[part]}" if layer else outer[part]
        tensors[f"{key}.weight"] = values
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
    return _files(config, tokenizer, tensors)


def encoder_checkpoint():
    """A BERT of one layer, whose words are single letters."""
    width, chance = tiny_shape.WIDTH, np.random.default_rng(0)
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    words = [*special, *"abcdefgh"]
    tables = {"word": len(words), "position": 64, "token_type": 2}
    tensors = {
        f"embeddings.{name}_embeddings.weight": chance.normal(size=(rows, width)) for name, rows in tables.items()
    }
    layer = "encoder.layer.0"
    dense = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in [*dense, "attention.output.dense", "intermediate.dense", "output.dense"]:
        tensors[f"{layer}.{name}.weight"] = chance.normal(0, width**-0.5, (width, width))
        tensors[f"{layer}.{name}.bias"] = np.zeros(width)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        tensors |= {f"{name}.LayerNorm.weight": np.ones(width), f"{name}.LayerNorm.bias": np.zeros(width)}
    config = {"model_type": "bert", "vocab_size": len(words), "num_hidden_layers": 1, "max_position_embeddings": 64}
    config |= {"hidden_size": width, "intermediate_size": width, "num_attention_heads": 2}
    config |= {"layer_norm_eps": 1e-6, "type_vocab_size": 2}
    tokenizer = {
        "model": {"type": "WordPiece", "vocab": {word: at for at, word in enumerate(words)}},
        "added_tokens": [{"id": at, "content": word, "special": True} for at, word in enumerate(special)],
        "normalizer": {"lowercase": True},
    }
    return _files(config, tokenizer, tensors)


def _files(config, tokenizer, tensors):
    header, body = {}, b""
    for name, values in tensors.items():
        data = values.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [len(body), len(body + data)]}
        body += data
    listing = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(listing).to_bytes(8, "little") + listing + body,
    }
