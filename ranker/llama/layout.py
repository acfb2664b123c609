"""How the work is cut up for a model's family and device. benchmarks/tune_layout.py compares the choices."""

from dataclasses import dataclass

from ranker.llama import devices
from ranker.llama.model import Model

_WIDEST_WAVE = 25
_RECURRENT_WAVE = 8
_RECURRENT_STATE_BYTES = 1536 * 2**20
_WIDE_PASS_TOKENS = 2048
_WIDE_PASS_BYTES = 3 * 2**30  # the compute buffer of such a pass on a 27B, and its attention cells


@dataclass(frozen=True)
class Layout:
    wave: int = _WIDEST_WAVE  # branches that are decoded together
    pass_tokens: int = 512  # in one pass over the weights
    flash_attention: bool = True  # where the device has it


def choose_layout(model: Model) -> Layout:
    if not model.is_recurrent:
        return Layout()
    # Every sequence of a hybrid reserves a whole recurrent state, 150 MB on a 27B, so its waves are narrow.
    each = _recurrent_state_bytes(model)
    free = devices.free_gpu_bytes() if model.on_gpu else None
    # A wider wave pays only in a wider pass. It may take half of what is free; the rest stays the agent's.
    if free and (_WIDEST_WAVE + 1) * each + _WIDE_PASS_BYTES <= free // 2:
        return Layout(pass_tokens=_WIDE_PASS_TOKENS)
    budget = min(_RECURRENT_STATE_BYTES, free // 2) if free else _RECURRENT_STATE_BYTES
    return Layout(wave=max(1, min(_RECURRENT_WAVE, budget // each - 1)))


def _recurrent_state_bytes(model: Model) -> int:
    conv, inner, state, groups = (
        int(model.setting(f"ssm.{key}") or 0) for key in ("conv_kernel", "inner_size", "state_size", "group_count")
    )
    floats = (conv - 1) * (inner + 2 * groups * state) + state * inner
    return max(1, 3 * floats * int(model.setting("block_count")))  # 4 bytes, in 3 of 4 layers
