"""A BERT in a GGUF to the graph that onnxruntime runs: python -m ranker.encoder.export GGUF GRAPH [--again]"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from memory_index.base.arrays import Floats
from ranker import storage
from ranker.errors import ModelError

_MOST_TOKENS = 512
_LARGEST_WEIGHT = 63  # with one more bit, sums of two products would overflow on an x86 CPU without VNNI
_KEPT_FILES = 24  # three for each model
_FUSED = "com.microsoft"
_Input = str | NDArray[Any]


class _Graph:
    def __init__(self, reader: gguf.GGUFReader) -> None:
        self._tensors = {tensor.name: tensor for tensor in reader.tensors}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def tensor(self, name: str) -> Floats:
        tensor = self._tensors[name]
        return gguf.quants.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)

    def add(self, operator: str, *inputs: _Input, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its output."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"n{len(self.nodes)}"], domain=domain, **attributes))
        return str(self.nodes[-1].output[0])

    def linear(self, rows: str, name: str) -> str:
        return self._product(rows, name, self.tensor(f"{name}.bias"))

    def linear_by_token(self, rows: str, name: str) -> str:
        """Round each token on its own scale. Here a few have values so large that they would flatten the others."""
        largest = self.add("ReduceMax", self.add("Abs", rows), axes=[2])
        product = self._product(self.add("Div", rows, largest), name)
        return self.add("Add", self.add("Mul", product, largest), self.tensor(f"{name}.bias"))

    def normalised_sum(self, rows: str, others: str, name: str, epsilon: float) -> str:
        gain, bias = self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")
        return self.add("SkipLayerNormalization", rows, others, gain, bias, domain=_FUSED, epsilon=epsilon)

    def _product(self, rows: str, name: str, bias: _Input = "") -> str:
        weights = self.tensor(f"{name}.weight").T  # (inputs, outputs)
        scales = np.maximum(np.abs(weights).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        rounded = np.round(weights / scales).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", rows, rounded, scales, "", bias, domain=_FUSED)

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name


def _bert(reader: gguf.GGUFReader, fields: dict[str, Any]) -> onnx.ModelProto:
    """Build the graph from a text's tokens and their places, (1, tokens), to its vector."""
    graph, epsilon = _Graph(reader), fields["bert.attention.layer_norm_epsilon"]
    words = graph.add("Gather", graph.tensor("token_embd.weight").astype(np.float16), "tokens")
    first_type = graph.tensor("token_types.weight").reshape(-1, fields["bert.embedding_length"])[0]
    places = graph.add("Gather", graph.tensor("position_embd.weight") + first_type, "places")
    rows = graph.normalised_sum(graph.add("Cast", words, to=TensorProto.FLOAT), places, "token_embd_norm", epsilon)
    for block in (f"blk.{layer}" for layer in range(fields["bert.block_count"])):
        parts = (graph.linear(rows, f"{block}.attn_{part}") for part in "qkv")
        mixed = graph.add("MultiHeadAttention", *parts, domain=_FUSED, num_heads=fields["bert.attention.head_count"])
        mixed = graph.linear(mixed, f"{block}.attn_output")
        rows = graph.normalised_sum(rows, mixed, f"{block}.attn_output_norm", epsilon)
        wide = graph.add("FastGelu", graph.linear_by_token(rows, f"{block}.ffn_up"), domain=_FUSED)
        narrow = graph.linear_by_token(wide, f"{block}.ffn_down")
        rows = graph.normalised_sum(rows, narrow, f"{block}.layer_output_norm", epsilon)
    one_token = {gguf.PoolingType.CLS: 0, gguf.PoolingType.LAST: -1}.get(fields.get("bert.pooling_type", 0))
    if one_token is None:
        vector = graph.add("ReduceMean", rows, axes=[1], keepdims=0)
    else:
        vector = graph.add("Gather", rows, np.array(one_token, np.int64), axis=1)
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "length"]) for name in ("tokens", "places")]
    output = helper.make_tensor_value_info(vector, TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, "bert", inputs, [output], graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8, doc_string=json.dumps(_about(fields)))


def _about(fields: dict[str, Any]) -> dict[str, Any]:
    def token(*names: str, otherwise: int) -> int:
        keys = (f"tokenizer.ggml.{name}_token_id" for name in names)
        return int(next((fields[key] for key in keys if key in fields), otherwise))

    is_word_piece = fields["tokenizer.ggml.model"] == "bert" and fields.get("tokenizer.ggml.normalizer.lowercase", True)
    return {
        "width": fields["bert.embedding_length"],
        "most_tokens": min(_MOST_TOKENS, fields["bert.context_length"]),
        # Where the file is silent, these are the ids in the first BERT's vocabulary, as llama.cpp takes them.
        "frame": [token("bos", "cls", otherwise=101), token("seperator", "eos", otherwise=102)],
        "unknown": token("unknown", otherwise=100),
        "pieces": "\n".join(fields["tokenizer.ggml.tokens"]) if is_word_piece else "",
    }


def _read(model: Path) -> onnx.ModelProto:
    try:
        reader = gguf.GGUFReader(model)
        fields = {name: field.contents() for name, field in reader.fields.items()}
        is_reranker = fields.get("bert.pooling_type") == gguf.PoolingType.RANK
        if (architecture := fields["general.architecture"]) != "bert" or is_reranker:
            kind = "a reranker" if is_reranker else f"of the architecture '{architecture}'"
            raise ModelError(f"{model} is not a BERT-style embedding model that memhint runs: it is {kind}.")
        return _bert(reader, fields)
    except (ValueError, LookupError, TypeError, NotImplementedError) as error:
        raise ModelError(f"Cannot load {model}: {error!r}.") from error


def export(model: Path, graph: Path, again: bool) -> None:
    weights = graph.with_suffix(".weights")  # apart, since onnxruntime then maps them and reads only what it needs
    with storage.locked(graph):
        if graph.exists() and not again:  # by the process that this one waited for
            return
        made, work = _read(model), graph.with_suffix(".work")
        for file in (graph, weights):
            file.unlink(missing_ok=True)
        onnx.save_model(made, work, "protobuf", save_as_external_data=True, location=weights.name)
        work.replace(graph)
        storage.keep_newest(graph.parent, _KEPT_FILES)


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), Path(sys.argv[2]), "--again" in sys.argv)
    except ModelError as refusal:
        sys.exit(str(refusal))
    except OSError as error:
        sys.exit(f"Cannot save the embedder in {Path(sys.argv[2]).parent}: {error.strerror or error}.")
