"""Which of a branch's tokens are read, and how. A branch's number is the mean of its readings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memory_index.base.arrays import Floats
from ranker.llama.context import Context

# Under this, the model was about to say something else, and the odds of yes against no are noise.
LEAST_LABEL_PROBABILITY = 1e-4
UNDECIDED = -math.inf


class Readout(ABC):
    needs_embeddings = False  # in place of logits

    def offsets(self, branch: Sequence[int]) -> range:
        return range(len(branch) - 1, len(branch))

    @abstractmethod
    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        """Read the token at place `at` in the last batch. `following` is the rest of its branch."""


def _log_sum(logits: Floats) -> float:
    peak = float(logits.max())
    return peak + math.log(float(np.exp(logits - peak).sum())) if math.isfinite(peak) else math.nan


@dataclass(frozen=True)
class LabelOdds(Readout):
    """The log-odds that the next token is a `yes` token rather than a `no` token."""

    yes: list[int]
    no: list[int]

    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        logits = context.logits(at)
        if _log_sum(logits[self.yes + self.no]) - _log_sum(logits) < math.log(LEAST_LABEL_PROBABILITY):
            return UNDECIDED
        return _log_sum(logits[self.yes]) - _log_sum(logits[self.no])


class RankHead(Readout):
    """The log-odds of a reranker's own two-way head, which skips the vocabulary-wide output layer."""

    needs_embeddings = True

    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        yes, no = np.log(np.maximum(context.head_output(sequence), 1e-38))
        return float(yes - no)


class Likelihood(Readout):
    """The mean log-probability of every token but the branch's first, which only leads in."""

    def offsets(self, branch: Sequence[int]) -> range:
        return range(len(branch) - 1)

    def read(self, context: Context, at: int, sequence: int, following: Sequence[int]) -> float:
        logits = context.logits(at)
        return float(logits[following[0]]) - _log_sum(logits)
