"""Array types, and the few operations that several modules need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1."""
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled


def sigmoid(log_odds: Floats | float) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -60, 60))))


def standardise(values: Floats, least_spread: float = 0, among: Floats | None = None) -> Floats:
    """Compute z-scores, with 0 for whatever is unknown (NaN) or the same everywhere."""
    among = values if among is None else among
    known = among[~np.isnan(among)]
    if not known.size or known.std() < 1e-9:
        return np.zeros(len(values))
    return np.asarray(np.nan_to_num((values - known.mean()) / np.hypot(known.std(), least_spread)))
