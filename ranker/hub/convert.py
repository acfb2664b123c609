"""A Hugging Face checkpoint to a quantised GGUF, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quantisation

from memory_index.base.arrays import Floats
from memory_index.base.run import Progress, no_progress
from ranker.errors import ModelError
from ranker.hub.checkpoint import read_tensors
from ranker.hub.vocabulary import write_vocabulary

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3, "bert": gguf.MODEL_ARCH.BERT}


def read_config(folder: Path) -> dict[str, Any]:
    """The checkpoint's config, if it is of a kind that can be converted."""
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{folder} holds neither one GGUF file nor a readable config.json.") from error
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if (
        config.get("model_type") not in _ARCHITECTURES
        or rope.get("rope_type", rope.get("type", "default")) != "default"
    ):
        raise ModelError(
            f"memhint converts {', '.join(_ARCHITECTURES)} checkpoints without rope scaling, and this "
            f"{config.get('model_type')} checkpoint is none of them. Use a GGUF of the model instead."
        )
    return config


def convert(folder: Path, target: Path, name: str, quantisation: str, progress: Progress = no_progress) -> None:
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        writer.add_name(name)
        _write_shape(writer, config)
        write_vocabulary(writer, folder, config["vocab_size"])
        _write_tensors(writer, folder, config, Quantisation[quantisation], name, progress)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"Cannot convert {name}: {error}. A ready GGUF of the model needs no conversion.") from error
    finally:
        writer.close()


def _write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if config["model_type"] == "bert":
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(gguf.PoolingType.MEAN)
        writer.add_token_type_count(config["type_vocab_size"])
        return
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _write_tensors(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], wanted: Quantisation, label: str, progress: Progress
) -> None:
    layers = config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config["model_type"]], layers)
    seen_layers: set[str] = set()
    for source, values in read_tensors(folder):
        if "pooler." in source or source.endswith("inv_freq"):
            continue
        name = names.get_name(source.removeprefix("bert."), try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"the tensor {source} is unknown")
        if config["model_type"] == "llama" and (".attn_q." in name or ".attn_k." in name):
            values = _interleave(
                values, config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
            )
        stored = _storage_type(name, values, wanted)
        writer.add_tensor(name, gguf.quants.quantize(values, stored), raw_dtype=stored)
        if name.startswith("blk."):
            seen_layers.add(name.split(".")[1])
            progress(f"Converting {label}", len(seen_layers), layers)
    if len(seen_layers) != layers:
        raise ValueError(f"its safetensors files hold {len(seen_layers)} of {layers} layers")


def _interleave(values: Floats, head_size: int) -> Floats:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbouring rows."""
    rows = np.arange(len(values)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()
    return values[rows]


def _storage_type(name: str, values: Floats, wanted: Quantisation) -> Quantisation:
    if values.ndim == 1 or values.shape[-1] % 32 or name in ("position_embd.weight", "token_types.weight"):
        return Quantisation.F32
    return wanted
