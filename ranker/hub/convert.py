"""A Hugging Face checkpoint to a quantised GGUF, without PyTorch."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from gguf import GGMLQuantizationType as Quantisation
from safetensors import SafetensorError, safe_open

from memory_index.base import Progress, no_progress
from memory_index.base.arrays import Floats
from ranker.errors import ModelError

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3, "bert": gguf.MODEL_ARCH.BERT}
_FLOATS = (np.float32, np.float16, ml_dtypes.bfloat16)


def read_config(folder: Path) -> dict[str, Any]:
    """Read the checkpoint's config, if it is of a kind that can be converted."""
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
        _write_shape(writer, config, folder)
        write_vocabulary(writer, folder, config["vocab_size"])
        _write_tensors(writer, folder, config, Quantisation[quantisation], name, progress)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
        raise ModelError(f"Cannot convert {name}: {error}. A ready GGUF of the model needs no conversion.") from error
    finally:
        writer.close()


def _pooling(folder: Path) -> gguf.PoolingType:
    """Read what sentence-transformers does with the token vectors. Its config has had two forms."""
    file = folder / "1_Pooling/config.json"
    config = dict(json.loads(file.read_bytes())) if file.exists() else {}
    modes = {config.get("pooling_mode"), *(key.removeprefix("pooling_mode_") for key, on in config.items() if on)}
    if modes & {"cls", "cls_token"}:
        return gguf.PoolingType.CLS
    return gguf.PoolingType.LAST if "lasttoken" in modes else gguf.PoolingType.MEAN


def _write_shape(writer: gguf.GGUFWriter, config: dict[str, Any], folder: Path) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if config["model_type"] == "bert":
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(_pooling(folder))
        writer.add_token_type_count(config["type_vocab_size"])
        return
    head_size = _head_size(config)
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
            values = _interleave(values, _head_size(config))
        stored = _storage_type(name, values, wanted)
        writer.add_tensor(name, gguf.quants.quantize(values, stored), raw_dtype=stored)
        if name.startswith("blk."):
            seen_layers.add(name.split(".")[1])
            progress(f"Converting {label}", len(seen_layers), layers)
    if len(seen_layers) != layers:
        raise ValueError(f"its safetensors files hold {len(seen_layers)} of {layers} layers")


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _interleave(values: Floats, head_size: int) -> Floats:
    """Reorder the rows: Transformers rotates the halves of a head against each other, and llama.cpp neighbours."""
    rows = np.arange(len(values)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()
    return values[rows]


def _storage_type(name: str, values: Floats, wanted: Quantisation) -> Quantisation:
    if values.ndim == 1 or values.shape[-1] % 32 or name in ("position_embd.weight", "token_types.weight"):
        return Quantisation.F32
    return wanted


def read_tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118 - it is no dict
                values = tensors.get_tensor(name)
                if values.dtype in _FLOATS:
                    yield name, values.astype(np.float32)
                elif not name.endswith("position_ids"):
                    raise ValueError(f"{name} is stored as {values.dtype}")


def write_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    kind, listed = tokenizer["model"]["type"], tokenizer["model"]["vocab"]
    ids = {piece: at for at, (piece, _) in enumerate(listed)} if kind == "Unigram" else listed
    pieces = [f"[PAD{at}]" for at in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for piece, at in ids.items():
        if kind == "WordPiece":  # llama.cpp marks the start of a word where BERT marks a continuation
            piece = piece[2:] if piece.startswith("##") else f"\u2581{piece}"
        pieces[at], types[at] = piece, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        is_control = added["special"] or added["content"].startswith("<|")
        pieces[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED

    if kind == "BPE":
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
        gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)
    elif kind == "WordPiece" and tokenizer["normalizer"].get("lowercase"):
        writer.add_tokenizer_model("bert")
        _write_frame(writer, ids["[CLS]"], ids["[SEP]"], ids["[UNK]"], ids["[PAD]"])
    elif kind == "Unigram":
        types[ids["<unk>"]] = gguf.TokenType.UNKNOWN
        writer.add_tokenizer_model("t5")
        writer.add_token_scores([score for _, score in listed] + [-1e4] * (size - len(listed)))
        writer.add_add_space_prefix(True)
        writer.add_remove_extra_whitespaces(True)
        normalizer = tokenizer["normalizer"].get("normalizers", [tokenizer["normalizer"]])[0]
        writer.add_precompiled_charsmap(base64.b64decode(normalizer["precompiled_charsmap"]))
        _write_frame(writer, ids["<s>"], ids["</s>"], ids["<unk>"], ids["<pad>"])
    else:
        raise ValueError(f"its {kind} tokeniser is not supported")
    writer.add_token_list(pieces)
    writer.add_token_types(types)


def _write_frame(writer: gguf.GGUFWriter, opening: int, closing: int, unknown: int, padding: int) -> None:
    writer.add_bos_token_id(opening)
    writer.add_eos_token_id(closing)
    writer.add_sep_token_id(closing)
    writer.add_unk_token_id(unknown)
    writer.add_pad_token_id(padding)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """Find llama.cpp's name for the splitting rule. A wrong one would tokenise wrongly in silence, so never guess."""
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] == ["Digits", "ByteLevel"]:
        return "smollm"
    if steps and r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+" in steps[0].get("pattern", {}).get("Regex", ""):
        return "qwen2"
    raise ValueError("its way of splitting words is not supported")
