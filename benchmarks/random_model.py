"""Write a GGUF with random weights in the shape of a real judge, to time it without a download.

    python benchmarks/random_model.py reranker|0.6b|27b FILE [--layers N] [--kind Q4_0]
    python benchmarks/judge_speed.py --judge FILE

`reranker` is the default judge: Qwen3-0.6B with a ranking head. The matrices are Q8_0, or Q4_K for the hybrid 27B.
The tokeniser is SmolLM2's, padded to the real vocabulary's size.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from ranker.hub.fetch import fetch
from ranker.hub.spec import local_model, parse_spec
from ranker.judges import NOTES
from ranker.llama.model import SLOT

STATE, KEY_HEADS, VALUE_HEADS, CONV = 128, 16, 48, 4
SCALES = {Kind.Q8_0: [2e-4], Kind.Q4_0: [3e-3], Kind.Q4_K: [6e-5, 4.5e-4]}


@dataclass(frozen=True)
class Shape:
    family: str
    kind: Kind
    layers: int
    width: int
    feed: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    ranks: bool = False


SHAPES = {
    "reranker": Shape("qwen3", Kind.Q8_0, 28, 1024, 3072, 16, 8, 128, 151_669, ranks=True),
    "0.6b": Shape("qwen3", Kind.Q8_0, 28, 1024, 3072, 16, 8, 128, 151_936),
    "27b": Shape("qwen35", Kind.Q4_K, 64, 5120, 17408, 24, 4, 256, 248_320),
}


def tensor_shapes(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, is_hybrid = shape.width, shape.family == "qwen35"
    yield from (("token_embd.weight", (shape.vocabulary, width)), ("output_norm.weight", (width,)))
    if is_hybrid:
        yield "output.weight", (shape.vocabulary, width)
    if shape.ranks:
        yield "cls.output.weight", (2, width)
    for layer in range(shape.layers):
        own: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_down": (width, shape.feed)}
        own |= dict.fromkeys(("ffn_gate", "ffn_up"), (shape.feed, width))
        own["post_attention_norm" if is_hybrid else "ffn_norm"] = (width,)
        if is_hybrid and layer % 4 != 3:
            mixed, inner = (2 * KEY_HEADS + VALUE_HEADS) * STATE, VALUE_HEADS * STATE
            own |= {"attn_qkv": (mixed, width), "attn_gate": (inner, width), "ssm_out": (width, inner)}
            own |= {"ssm_conv1d": (mixed, CONV), "ssm_norm": (STATE,)}
            own |= dict.fromkeys(("ssm_alpha", "ssm_beta"), (VALUE_HEADS, width))
            yield from ((f"blk.{layer}.{name}", (VALUE_HEADS,)) for name in ("ssm_dt.bias", "ssm_a"))
        else:
            own |= {"attn_q": (shape.heads * shape.head * (1 + is_hybrid), width)}
            own |= dict.fromkeys(("attn_k", "attn_v"), (shape.kv_heads * shape.head, width))
            own |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (shape.head,))
            own["attn_output"] = (width, shape.heads * shape.head)
        yield from ((f"blk.{layer}.{name}.weight", size) for name, size in own.items())


def quantised_blocks(size: tuple[int, ...], kind: Kind, chance: np.random.Generator) -> NDArray[np.uint8]:
    """Random bytes are valid blocks, once each block's leading scales are set to small numbers."""
    values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = chance.integers(0, 256, (size[0] * size[1] // values, block_bytes), np.uint8)
    scales = np.array(SCALES[kind], np.float16).view(np.uint8)
    blocks[:, : len(scales)] = scales
    return blocks.reshape(size[0], -1)


def write_header(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head)
    writer.add_value_length(shape.head)
    writer.add_layer_norm_rms_eps(1e-6)
    if shape.ranks:
        writer.add_pooling_type(gguf.PoolingType.RANK)
        writer.add_classifier_output_labels(["yes", "no"])
        template = NOTES.reranker.replace(SLOT, " {query}", 1).replace(SLOT, " {document}")
        writer.add_string("tokenizer.chat_template.rerank", template)  # for llama-server
    if shape.family == "qwen35":
        writer.add_rope_dimension_count(64)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(CONV)
        writer.add_ssm_inner_size(VALUE_HEADS * STATE)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(VALUE_HEADS)
        writer.add_ssm_group_count(KEY_HEADS)
    markers = ["<think>", "</think>"]  # which Qwen has as one token each
    for name, field in gguf.GGUFReader(fetch(local_model(parse_spec("smollm2-135m")), "always")).fields.items():
        if name.startswith("tokenizer."):
            value = field.contents()
            if name.endswith((".tokens", ".token_type")):
                value += markers if name.endswith(".tokens") else [int(gguf.TokenType.USER_DEFINED)] * len(markers)
                spare = range(len(value), shape.vocabulary)
                value += [f"[PAD{at}]" if name.endswith(".tokens") else int(gguf.TokenType.UNUSED) for at in spare]
            writer.add_key_value(name, value, field.types[0], field.types[-1] if len(field.types) > 1 else None)


def write(path: Path, shape: Shape) -> None:
    writer = gguf.GGUFWriter(path, shape.family, use_temp_file=True)
    write_header(writer, shape)
    chance = np.random.default_rng(0)
    for name, size in tensor_shapes(shape):
        if len(size) == 2 and size[1] > CONV:
            writer.add_tensor(name, quantised_blocks(size, shape.kind, chance), raw_dtype=shape.kind)
        else:
            mean = -0.01 if name.endswith("ssm_a") else 1 if "norm" in name else 0
            writer.add_tensor(name, chance.normal(mean, 0.3 if len(size) == 2 else 0.002, size).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layers", type=int, help="fewer, to try the script on a small machine")
    parser.add_argument("--kind", choices=[kind.name for kind in SCALES], help="another quantisation")
    options = parser.parse_args()
    shape = SHAPES[options.shape]
    kind = Kind[options.kind] if options.kind else shape.kind
    write(options.file, replace(shape, layers=options.layers or shape.layers, kind=kind))


if __name__ == "__main__":
    main()
