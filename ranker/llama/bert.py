"""A BERT encoder in numpy, for many texts at once on a CPU. There BLAS multiplies about twice as fast as ggml.

llama.cpp also makes each token of a pass attend to all the others, masked or not, so it gains nothing from packing.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from memory_index.base.arrays import Floats
from ranker.llama.devices import thread_count
from ranker.llama.model import Model
from ranker.llama.tensors import float_tensors

Tokens = list[int]

_PASS_TOKENS = 512
_CACHED_ROWS = 64  # of the widest activations, which then stay in a core's cache from one step to the next
_ONCE = ("token_embd.weight", "position_embd.weight", "token_types.weight")
_LAYER = ("attn_q", "attn_k", "attn_v", "attn_output", "attn_output_norm", "ffn_up", "ffn_down", "layer_output_norm")


class Bert:
    def __init__(self, model: Model, tensors: dict[str, Floats]) -> None:
        self._layers, self._heads = (int(model.setting(key)) for key in ("block_count", "attention.head_count"))
        self._epsilon = float(model.setting("attention.layer_norm_epsilon")) or 1e-12  # it is shown with six digits
        self._words, self._positions, types = (tensors[name].reshape(-1, model.width) for name in _ONCE)
        self._type, self._pooled = types[0], model.pooled
        self._weights = {name: values.astype(np.float32) for name, values in tensors.items() if name not in _ONCE}

    @classmethod
    def of(cls, model: Model) -> "Bert | None":
        """Return None for a model that only llama.cpp can run: a quantised one, or any variant of plain BERT."""
        if model.architecture != "bert" or model.on_gpu or not (tensors := float_tensors(model.path)):
            return None
        parts = [f"blk.{layer}.{part}" for layer in range(int(model.setting("block_count"))) for part in _LAYER]
        plain = {f"{part}.{kind}" for part in ("token_embd_norm", *parts) for kind in ("weight", "bias")}
        return cls(model, tensors) if tensors.keys() == {*plain, *_ONCE} else None

    def mean_vectors(self, texts: Sequence[Tokens]) -> Floats:
        """Give the mean of the token vectors that the model pools, for each text: (texts, width)."""
        passes = list(_packed(texts))
        # Each thread has whole passes to itself, so none waits for one that the system has put aside.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(thread_count()) as threads:
            means = np.concatenate(list(threads.map(self._encode, ([texts[at] for at in own] for own in passes))))
        return means[np.argsort(np.concatenate(passes))]

    def _encode(self, texts: list[Tokens]) -> Floats:
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, texts), initial=0))]
        positions = np.concatenate([np.arange(len(tokens)) for tokens in texts])
        rows: Floats = self._words[np.concatenate(texts)].astype(np.float32)  # (tokens, width)
        rows += self._positions[positions] + self._type
        self._normalise(rows, "token_embd_norm")
        for block in (f"blk.{layer}" for layer in range(self._layers)):
            rows += self._linear(self._attend(rows, spans, block), f"{block}.attn_output")
            self._normalise(rows, f"{block}.attn_output_norm")
            rows += self._linear(_gelu(self._linear(rows, f"{block}.ffn_up")), f"{block}.ffn_down")
            self._normalise(rows, f"{block}.layer_output_norm")
        return np.stack([rows[span][self._pooled].mean(axis=0) for span in spans])

    def _attend(self, rows: Floats, spans: list[slice], block: str) -> Floats:
        queries, keys, values = (
            self._linear(rows, f"{block}.attn_{part}").reshape(len(rows), self._heads, -1).swapaxes(0, 1)
            for part in "qkv"
        )  # each (heads, tokens, a head's width)
        queries /= math.sqrt(queries.shape[-1])
        mixed = np.empty_like(values)
        for span in spans:
            # Keys run down, since numpy reduces whole rows much faster than short ones: (heads, keys, queries)
            odds = keys[:, span] @ queries[:, span].swapaxes(1, 2)
            odds -= odds.max(axis=1, keepdims=True)
            np.exp(odds, out=odds)
            mixed[:, span] = odds.swapaxes(1, 2) @ values[:, span] / odds.sum(axis=1)[..., None]
        return mixed.swapaxes(0, 1).reshape(rows.shape)

    def _linear(self, rows: Floats, name: str) -> Floats:
        bias = self._weights[f"{name}.bias"]
        product: Floats = rows @ self._weights[f"{name}.weight"].reshape(len(bias), -1).T
        product += bias
        return product

    def _normalise(self, rows: Floats, name: str) -> None:
        rows -= rows.mean(axis=1, keepdims=True)
        rows *= 1 / np.sqrt(np.vecdot(rows, rows) / rows.shape[1] + self._epsilon)[:, None]
        rows *= self._weights[f"{name}.weight"]
        rows += self._weights[f"{name}.bias"]


def _gelu(rows: Floats) -> Floats:
    """Apply it in place, by the same approximation as ggml."""
    for start in range(0, len(rows), _CACHED_ROWS):
        some = rows[start : start + _CACHED_ROWS]
        gate = some * some
        gate *= 0.044715 * math.sqrt(2 / math.pi)
        gate += math.sqrt(2 / math.pi)
        gate *= some
        np.tanh(gate, out=gate)
        gate += 1
        some *= gate
        some *= 0.5
    return rows


def _packed(texts: Sequence[Tokens]) -> Iterator[list[int]]:
    """Fill passes with the texts' numbers, longest first, so that the threads end together."""
    filled, own = 0, list[int]()
    for at in sorted(range(len(texts)), key=lambda at: -len(texts[at])):
        if own and filled + len(texts[at]) > _PASS_TOKENS:
            yield own
            filled, own = 0, []
        filled, own = filled + len(texts[at]), [*own, at]
    yield own
