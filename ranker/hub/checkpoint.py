"""Safetensors files as numpy arrays. The safetensors package cannot give BF16 without PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from memory_index.base.arrays import Floats

_STORAGE = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    """Every floating-point tensor of a checkpoint as F32, one at a time."""
    for path in sorted(folder.glob("model*.safetensors")):
        data = np.memmap(path, np.uint8, "r")
        body = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, layout in json.loads(data[8:body].tobytes()).items():
            if name == "__metadata__" or name.endswith("position_ids"):
                continue
            if layout["dtype"] not in _STORAGE:
                raise ValueError(f"{name} is stored as {layout['dtype']}")
            start, end = layout["data_offsets"]
            values = np.frombuffer(data[body + start : body + end], _STORAGE[layout["dtype"]])
            if layout["dtype"] == "BF16":  # the upper half of an F32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, values.astype(np.float32).reshape(layout["shape"])
