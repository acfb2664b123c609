"""A Hugging Face tokenizer.json as GGUF vocabulary keys."""

import base64
import json
from pathlib import Path
from typing import Any

import gguf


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
    """llama.cpp knows splitting rules by name. A wrong name loads cleanly and tokenises wrongly, so never guess."""
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] == ["Digits", "ByteLevel"]:
        return "smollm"
    if steps and r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+" in steps[0].get("pattern", {}).get("Regex", ""):
        return "qwen2"
    raise ValueError("its way of splitting words is not supported")
