"""A llama.cpp context, with every limit checked that the library would enforce by killing the process."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from memory_index.base import Closing
from memory_index.base.arrays import Floats
from ranker.errors import ModelError
from ranker.llama import devices
from ranker.llama.devices import thread_count
from ranker.llama.model import Model
from ranker.llama.runtime import configure, library, take_errors

_WIDEST_WAVE = 25
_RECURRENT_WAVE = 8
_RECURRENT_STATE_BYTES = 1536 * 2**20
_WIDE_PASS_TOKENS = 2048
_WIDE_PASS_BYTES = 3 * 2**30  # the compute buffer of such a pass on a 27B, and its attention cells
# Each row of logits is as long as the vocabulary, up to 1 MB.
_LOGIT_ROWS = 128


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
    keys = ("conv_kernel", "inner_size", "state_size", "group_count")
    conv, inner, state, groups = (int(model.setting(f"ssm.{key}") or 0) for key in keys)
    floats = (conv - 1) * (inner + 2 * groups * state) + state * inner
    return max(1, 3 * floats * int(model.setting("block_count")))  # 4 bytes, in 3 of 4 layers


class BatchToken(NamedTuple):
    token: int
    position: int
    sequence: int
    is_read: bool


PLAIN = Layout()


class Context(Closing):
    def __init__(
        self, model: Model, cells: int, sequences: int, embeddings: bool = False, layout: Layout = PLAIN
    ) -> None:
        self.embeddings = embeddings  # in place of logits: a rank head's output if there is one, else token vectors
        self.layout = layout
        self.model = model
        self.sequences = sequences
        self.max_reads = layout.pass_tokens if embeddings else _LOGIT_ROWS
        if not 1 <= sequences <= _LOGIT_ROWS:
            raise ValueError(f"{sequences} sequences do not fit one context")
        self._llama = llama = library()
        params = configure(
            llama.llama_context_default_params(),
            n_ctx=max(cells, layout.pass_tokens),
            n_batch=layout.pass_tokens,
            n_ubatch=layout.pass_tokens,
            n_seq_max=sequences,
            n_outputs_max=self.max_reads,
            n_outputs_max_per_seq=self.max_reads,
            n_threads=thread_count(),
            n_threads_batch=thread_count(),
            flash_attn_type=(
                llama.LLAMA_FLASH_ATTN_TYPE_AUTO if layout.flash_attention else llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
            ),
            kv_unified=True,  # a fork then only tags the prefix's cells, and copies nothing
            swa_full=True,  # or a sliding window would recycle cells that the next branch needs
            offload_kqv=model.on_gpu,
            op_offload=model.on_gpu,
            embeddings=embeddings,
            pooling_type=(
                llama.LLAMA_POOLING_TYPE_RANK if embeddings and model.has_rank_head else llama.LLAMA_POOLING_TYPE_NONE
            ),
        )
        self._handle = llama.llama_init_from_model(model.handle, params)
        if not self._handle:
            raise ModelError(f"Cannot make room for {cells} tokens of {model.path.name}: {take_errors()}")
        self.cells: int = llama.llama_n_ctx(self._handle)
        self._memory = llama.llama_get_memory(self._handle)
        self._batch = llama.llama_batch_init(layout.pass_tokens, 0, 1)

    def close(self) -> None:
        if self._handle:
            self._llama.llama_batch_free(self._batch)
            self._llama.llama_free(self._handle)
            self._handle = None

    def decode(self, entries: Sequence[BatchToken]) -> None:
        if len(entries) > self.layout.pass_tokens or sum(entry.is_read for entry in entries) > self.max_reads:
            raise ValueError("too many tokens for one decode")
        if any(entry.position >= self.model.context_length for entry in entries):
            raise ModelError(f"The text is over the {self.model.context_length} tokens of {self.model.path.name}")
        batch = self._batch
        batch.n_tokens = len(entries)
        for at, entry in enumerate(entries):
            batch.token[at], batch.pos[at], batch.seq_id[at][0], batch.logits[at] = entry
            batch.n_seq_id[at] = 1
        status = self._llama.llama_decode(self._handle, batch)
        # A GPU works on after the call returns, which would defeat the callers' clocks.
        self._llama.llama_synchronize(self._handle)
        if status:
            raise ModelError(f"{self.model.path.name} failed to decode (status {status}): {take_errors()}")

    def logits(self, at: int) -> Floats:
        """View the row of the last batch's entry `at`, valid until the next decode."""
        return self._view(self._llama.llama_get_logits_ith(self._handle, at), self.model.vocabulary_size)

    def head_output(self, sequence: int) -> Floats:
        pointer = self._llama.llama_get_embeddings_seq(self._handle, sequence)
        return self._view(pointer, len(self.model.classifier_labels)).copy()

    def _view(self, pointer: Any, size: int) -> Floats:
        if not pointer:
            raise ModelError(f"{self.model.path.name} gave no output: {take_errors()}")
        return np.ctypeslib.as_array(pointer, (size,))

    def clear(self) -> None:
        if self._memory:
            self._llama.llama_memory_clear(self._memory, False)

    def remove(self, sequence: int, start: int = -1) -> None:
        """Drop a sequence, or on attention-only models its tail from `start`."""
        self._require(sequence)
        if not self._llama.llama_memory_seq_rm(self._memory, sequence, start, -1):
            raise ModelError(f"{self.model.path.name} could not drop cached tokens.")

    def fork(self, source: int, target: int, length: int) -> None:
        self._require(source)
        self.remove(target)
        self._llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        # An empty sequence may start anywhere, so a failed fork would only show as wrong scores.
        if self._llama.llama_memory_seq_pos_max(self._memory, target) != length - 1:
            raise ModelError(f"{self.model.path.name} did not share its cached prefix.")

    def state_size(self, sequence: int) -> int:
        self._require(sequence)
        return int(self._llama.llama_state_seq_get_size(self._handle, sequence))

    def state(self, sequence: int) -> bytes:
        buffer = (ctypes.c_uint8 * self.state_size(sequence))()
        size = self._llama.llama_state_seq_get_data(self._handle, buffer, len(buffer), sequence)
        return bytes(memoryview(buffer)[:size])

    def restore(self, sequence: int, state: bytes) -> bool:
        """Replace a sequence with a saved one. False, and an empty sequence, if llama.cpp refuses it."""
        self._require(sequence)
        source = ctypes.cast(ctypes.c_char_p(state), ctypes.POINTER(ctypes.c_uint8))
        if state and self._llama.llama_state_seq_set_data(self._handle, source, len(state), sequence):
            return True
        self.remove(sequence)
        return False

    def _require(self, sequence: int) -> None:
        if not 0 <= sequence < self.sequences:
            raise ValueError(f"no sequence {sequence}")
