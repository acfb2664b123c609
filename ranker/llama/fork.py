"""Many branches over one prefix that is decoded once. Token ids in, one number for each branch out."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from memory_index.base import NO_DEADLINE, Deadline
from ranker import storage
from ranker.errors import OutOfTimeError
from ranker.llama.context import BatchToken, Context, Layout, choose_layout
from ranker.llama.model import Model
from ranker.llama.readouts import Readout
from ranker.llama.runtime import library

_PREFIX = 0  # the sequence that holds it; branches take the ids above
_FIRST_STEP_TOKENS = 16
_STEP_SECONDS = 0.4
# A large hybrid's state takes longer to read than its instruction takes to decode.
_MAX_BYTES = 64 * 2**20
_KEPT_FILES = 8
_DIGEST_BYTES = 32


class Forker:
    def __init__(self, model: Model, layout: Layout | None = None) -> None:
        self.model = model
        self.decoded_tokens = 0
        self.tokens_per_second: float | None = None
        self.layout = layout or choose_layout(model)
        self._context: Context | None = None
        self._cached: list[int] = []

    def close(self) -> None:
        if self._context:
            self._context.close()
        self._context, self._cached = None, []

    def forget(self) -> None:
        """Drop the cached prefix, so that the next run decodes all of its own."""
        if self._context:
            self._context.clear()
        self._cached = []

    def run(
        self,
        prefix: list[int],
        branches: Sequence[list[int]],
        readout: Readout,
        deadline: Deadline = NO_DEADLINE,
        fixed: int = 0,
    ) -> list[float | None]:
        """Compute one number for each branch, or None for the last ones if the deadline comes first.

        The prefix's first `fixed` tokens are an instruction that never changes, and their state is kept on disk.
        """
        if not prefix or not all(readout.offsets(branch) and branch for branch in branches):
            raise ValueError("the prefix and every branch need tokens to read")
        if not branches:
            return []
        results: list[float | None] = [None] * len(branches)
        order = list(range(len(branches)))
        if self.model.is_recurrent and not deadline.is_set:
            order.sort(key=lambda number: len(branches[number]))  # less padding
        longest = max(map(len, branches))
        context = self._reserve(len(prefix) + min(self.layout.wave, len(branches)) * longest, readout.needs_embeddings)
        try:
            self._rewind(context, prefix)
            if len(self._cached) < fixed:
                self._start_with(context, prefix[:fixed], deadline)
            self._extend(context, prefix, deadline)
            for start in range(0, len(order), self.layout.wave):
                wave = order[start : start + self.layout.wave]
                for slot, value in self._wave(context, [branches[number] for number in wave], readout, deadline):
                    results[wave[slot]] = value
        except OutOfTimeError:
            pass
        except BaseException:
            self.forget()  # a failed decode leaves part of its batch behind
            raise
        return results

    def generate(self, prompt: list[int], limit: int) -> Iterator[int]:
        """Yield the greedy continuation of a prompt, up to `limit` tokens."""
        context = self._reserve(len(prompt) + limit, embeddings=False)
        self._rewind(context, prompt[:-1])
        self._extend(context, prompt[:-1], NO_DEADLINE)
        token = prompt[-1]
        for _ in range(limit):
            context.decode([BatchToken(token, len(self._cached), _PREFIX, True)])
            self._cached.append(token)
            self.decoded_tokens += 1
            token = int(context.logits(0).argmax())
            if self.model.ends_generation(token):
                return
            yield token

    def _reserve(self, cells: int, embeddings: bool) -> Context:
        if not self._context or self._context.cells < cells or self._context.embeddings != embeddings:
            self.close()
            self._context = Context(self.model, -(-cells // 1024) * 1024, self.layout.wave + 1, embeddings, self.layout)
        return self._context

    def _rewind(self, context: Context, prefix: list[int]) -> None:
        """Keep only what this prefix shares with the last one."""
        pairs = zip(self._cached, prefix, strict=False)
        shared = next((at for at, (old, new) in enumerate(pairs) if old != new), min(len(self._cached), len(prefix)))
        if shared < len(self._cached):
            if self.model.is_recurrent:  # its state cannot be wound back
                self.forget()
            else:
                context.remove(_PREFIX, shared)
                del self._cached[shared:]

    def _start_with(self, context: Context, instruction: list[int], deadline: Deadline) -> None:
        saved = SavedState(self.model, self.layout, instruction)
        self.forget()
        if saved.restore(context):
            self._cached = list(instruction)
        else:
            self._extend(context, instruction, deadline)
            saved.save(context)

    def _extend(self, context: Context, prefix: list[int], deadline: Deadline) -> None:
        pending = (BatchToken(prefix[at], at, _PREFIX, False) for at in range(len(self._cached), len(prefix)))
        for step in self._decode(context, pending, self.layout.pass_tokens, deadline):
            self._cached += [entry.token for entry in step]

    def _wave(
        self, context: Context, branches: list[list[int]], readout: Readout, deadline: Deadline
    ) -> Iterator[tuple[int, float]]:
        start = len(self._cached)
        offsets = [readout.offsets(branch) for branch in branches]
        readings: list[list[float]] = [[] for _ in branches]
        step_limit = context.max_reads if any(len(read) > 1 for read in offsets) else self.layout.pass_tokens
        try:
            for slot in range(len(branches)):
                context.fork(_PREFIX, slot + 1, start)
            # A pooled head reads a sequence's last token, so padding would move it.
            lockstep = self.model.is_recurrent and not readout.needs_embeddings
            for step in self._decode(context, _lay_out(branches, offsets, start, lockstep), step_limit, deadline):
                for at, entry in enumerate(step):
                    if entry.is_read:
                        slot = entry.sequence - 1
                        following = branches[slot][entry.position - start + 1 :]
                        readings[slot].append(readout.read(context, at, entry.sequence, following))
                        if len(readings[slot]) == len(offsets[slot]):
                            yield slot, float(np.mean(readings[slot]))
        finally:
            for slot in range(len(branches)):
                context.remove(slot + 1)

    def _decode(
        self, context: Context, entries: Iterator[BatchToken], limit: int, deadline: Deadline
    ) -> Iterator[list[BatchToken]]:
        """Decode in steps. A step cannot be interrupted, so under a deadline each is kept short."""
        while step := list(islice(entries, self._step_size(limit, deadline))):
            if deadline.remaining <= len(step) / (self.tokens_per_second or math.inf):
                raise OutOfTimeError
            began = deadline.clock()
            context.decode([entry._replace(is_read=True) for entry in step] if context.embeddings else step)
            self.decoded_tokens += len(step)
            if len(step) >= _FIRST_STEP_TOKENS:
                speed = len(step) / (deadline.clock() - began)
                self.tokens_per_second = (speed + (self.tokens_per_second or speed)) / 2
            yield step

    def _step_size(self, limit: int, deadline: Deadline) -> int:
        if not deadline.is_set:
            return limit
        affordable = (self.tokens_per_second or 0) * min(_STEP_SECONDS, deadline.remaining / 2)
        return min(limit, max(_FIRST_STEP_TOKENS, int(affordable)))


def _lay_out(branches: list[list[int]], offsets: list[range], start: int, lockstep: bool) -> Iterator[BatchToken]:
    """Yield a wave's tokens in decode order, up to each branch's last reading.

    A hybrid takes the same number of tokens from every sequence in one pass over its weights. So its branches advance
    in lockstep, padded after their last reading, where causality keeps the padding from mattering.
    """
    slots = range(len(branches))
    if lockstep:
        cells = [(slot, at) for at in range(max(read.stop for read in offsets)) for slot in slots]
    else:
        cells = [(slot, at) for slot in slots for at in range(offsets[slot].stop)]
    for slot, at in cells:
        yield BatchToken(branches[slot][min(at, len(branches[slot]) - 1)], start + at, slot + 1, at in offsets[slot])


class SavedState:
    """An instruction's KV state on disk. llama.cpp checks neither whose state it is given nor that it is whole."""

    def __init__(self, model: Model, layout: Layout, tokens: list[int]) -> None:
        key = (storage.fingerprint(model.path), library().__version__, model.on_gpu, layout.flash_attention, tokens)
        self._key = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self._path = storage.cache() / "instructions" / f"{self._key}.kv"

    def exists(self) -> bool:
        return os.access(self._path, os.R_OK)

    def restore(self, context: Context) -> bool:
        with suppress(OSError):
            stored = self._path.read_bytes()
            state = stored[_DIGEST_BYTES:]
            return stored[:_DIGEST_BYTES] == self._digest(state) and context.restore(_PREFIX, state)
        return False

    def save(self, context: Context) -> None:
        if context.state_size(_PREFIX) <= _MAX_BYTES:
            state = context.state(_PREFIX)
            with suppress(OSError):
                storage.write_atomically(self._path, self._digest(state) + state, durable=False)
                storage.keep_newest(self._path.parent, _KEPT_FILES)

    def _digest(self, state: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + state).digest()
