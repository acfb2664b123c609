"""A GGUF's tensors as numpy arrays. ggml finds them, since the `gguf` package takes seconds over a vocabulary."""

import os
from ctypes import Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from memory_index.base.arrays import Floats
from ranker.llama.runtime import ggml_library

_FLOAT_TYPES = {0: "<f4", 1: "<f2"}  # by ggml_type


class _InitParams(Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


def float_tensors(path: Path) -> dict[str, Floats] | None:
    """Map each tensor as a flat array. Return None if any is quantised."""
    if not (file := _call("init_from_file", c_void_p, os.fsencode(path), _InitParams(no_alloc=True))):
        return None
    handle, found = c_void_p(file), {}
    try:
        data = np.asarray(np.memmap(path, np.uint8, "r", _call("get_data_offset", c_size_t, handle)))
        for number in map(c_int64, range(_call("get_n_tensors", c_int64, handle))):
            if not (stored := _FLOAT_TYPES.get(_call("get_tensor_type", c_int, handle, number))):
                return None
            start, size = (_call(f"get_tensor_{what}", c_size_t, handle, number) for what in ("offset", "size"))
            found[_call("get_tensor_name", c_char_p, handle, number).decode()] = data[start : start + size].view(stored)
    finally:
        _call("free", None, handle)
    return found


def _call(name: str, result: Any, *arguments: object) -> Any:
    function = ggml_library("ggml-base")[f"gguf_{name}"]
    function.restype = result
    return function(*arguments)
