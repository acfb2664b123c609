"""Random-weight F32 GGUFs of each model family, with a tokeniser of single bytes."""

import gguf
import numpy as np

WIDTH, HEADS, KV_HEADS, HEAD, FEED = 64, 2, 1, 32, 96
STATE, KEY_HEADS, VALUE_HEADS, CONV = 16, 2, 4, 4
LAYERS = {"llama": 2, "qwen3": 2, "qwen35": 4, "gemma3": 6}
CONTROL = ["<|im_start|>", "<|im_end|>"]
USER_DEFINED = ["<think>", "</think>"]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n{% if enable_thinking is false %}{{ '\n</think>\n\n' }}{% endif %}"
)
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
BYTES = [chr(byte) if byte in _VISIBLE else chr(256 + _HIDDEN.index(byte)) for byte in range(256)]
TOKENS = [*BYTES, "zq", *CONTROL, *USER_DEFINED]


def write_model(path, family="llama", *, context=4096, rank_head=False, name="tiny", edit=None, **options):
    """`edit` may change the tensors before they are written."""
    writer = gguf.GGUFWriter(path, options.get("architecture", family))
    writer.add_name(name)
    _write_shape(writer, family, context)
    if options.get("tokeniser", True):
        _write_tokeniser(writer, options.get("template", CHAT_TEMPLATE), options.get("merged", "zq"))
    else:
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(len(TOKENS))
    tensors = make_tensors(family)
    if rank_head:
        writer.add_pooling_type(gguf.PoolingType.RANK)
        writer.add_classifier_output_labels(["yes", "no"])
        tensors["cls.output.weight"] = tensors["output.weight"][[ord("y"), ord("n")]]
    if edit:
        edit(tensors)
    for key, values in tensors.items():
        writer.add_tensor(key, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def about_to_think(tensors):
    """Make one token, which is neither yes nor no, all but certain."""
    tensors["token_embd.weight"][:, 0] = 50
    tensors["output.weight"][ord("T"), 0] = 4


def _write_shape(writer, family, context):
    writer.add_block_count(LAYERS[family])
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_dimension_count(HEAD)
    writer.add_layer_norm_rms_eps(1e-6)
    if family == "gemma3":
        writer.add_sliding_window(48)
    if family == "qwen35":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        writer.add_ssm_conv_kernel(CONV)
        writer.add_ssm_inner_size(VALUE_HEADS * STATE)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(VALUE_HEADS)
        writer.add_ssm_group_count(KEY_HEADS)


def _write_tokeniser(writer, template, merged):
    """`merged` is the one token of two bytes."""
    pair = [BYTES[byte] for byte in merged.encode()]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(["".join(pair) if token == "zq" else token for token in TOKENS])
    kinds = dict.fromkeys(CONTROL, gguf.TokenType.CONTROL) | dict.fromkeys(USER_DEFINED, gguf.TokenType.USER_DEFINED)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in TOKENS])
    writer.add_token_merges([" ".join(pair)])
    writer.add_bos_token_id(TOKENS.index(CONTROL[0]))
    writer.add_eos_token_id(TOKENS.index(CONTROL[1]))
    writer.add_add_bos_token(False)
    if template:
        writer.add_chat_template(template)


def make_tensors(family):
    chance = np.random.default_rng(0)

    def matrix(rows, columns):
        return chance.normal(0, columns**-0.5, (rows, columns))

    def norm(size=WIDTH):
        return chance.normal(1, 0.05, size)

    tensors = {
        "token_embd.weight": chance.normal(0, 0.3, (len(TOKENS), WIDTH)),
        "output_norm.weight": norm(),
        "output.weight": matrix(len(TOKENS), WIDTH),
    }
    for layer in range(LAYERS[family]):
        own = {"attn_norm": norm(), "ffn_gate": matrix(FEED, WIDTH), "ffn_up": matrix(FEED, WIDTH)}
        own["ffn_down"] = matrix(WIDTH, FEED)
        own["post_attention_norm" if family == "qwen35" else "ffn_norm"] = norm()
        if family == "gemma3":
            own |= {"post_attention_norm": norm(), "post_ffw_norm": norm()}
        if family == "qwen35" and layer % 4 != 3:
            mixed, inner = (2 * KEY_HEADS + VALUE_HEADS) * STATE, VALUE_HEADS * STATE
            own |= {"attn_qkv": matrix(mixed, WIDTH), "attn_gate": matrix(inner, WIDTH), "ssm_norm": norm(STATE)}
            own |= {"ssm_conv1d": matrix(mixed, CONV), "ssm_out": matrix(WIDTH, inner)}
            own |= {"ssm_beta": matrix(VALUE_HEADS, WIDTH), "ssm_alpha": matrix(VALUE_HEADS, WIDTH)}
            tensors[f"blk.{layer}.ssm_dt.bias"] = np.zeros(VALUE_HEADS)
            # A slow decay, so that the prefix still matters at the end of a branch.
            tensors[f"blk.{layer}.ssm_a"] = -chance.uniform(0.001, 0.02, VALUE_HEADS)
        else:
            own["attn_q"] = matrix(HEADS * HEAD * (2 if family == "qwen35" else 1), WIDTH)
            own |= {"attn_k": matrix(KV_HEADS * HEAD, WIDTH), "attn_v": matrix(KV_HEADS * HEAD, WIDTH)}
            own["attn_output"] = matrix(WIDTH, HEADS * HEAD)
            if family != "llama":
                own |= {"attn_q_norm": norm(HEAD), "attn_k_norm": norm(HEAD)}
        tensors |= {f"blk.{layer}.{key}.weight": values for key, values in own.items()}
    return tensors
