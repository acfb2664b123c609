"""The llama.cpp library itself: importing it, its log, and its parameter structs."""

import ctypes
import importlib.util
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from memory_index.base import Deadline
from ranker.errors import RuntimeSetupError, SlowStartError

_REINSTALL = "pip install --force-reinstall --no-cache-dir --no-deps llama-cpp-python==0.3.38"
_METAL_DEVICES = "GGML_METAL_DEVICES"
_ERROR_LEVEL = 4  # as in the C header; the binding's own table is out of date
_errors: deque[str] = deque(maxlen=4)
_callbacks: list[object] = []  # C keeps only a pointer


def start(device: str, deadline: Deadline) -> None:
    """On a Mac, load the library in time. Metal compiles its shaders then, for seconds unless they are cached."""
    if sys.platform == "darwin" and not library.cache_info().currsize:
        starting = threading.Thread(target=_start_on_a_mac, args=(device,), daemon=True)
        starting.start()
        starting.join(deadline.remaining if deadline.is_set else None)
        if starting.is_alive():
            raise SlowStartError("the start of llama.cpp did not fit the deadline")


def _start_on_a_mac(device: str) -> None:
    if hides_metal := device == "cpu" and _METAL_DEVICES not in os.environ:
        os.environ[_METAL_DEVICES] = "0"
    with suppress(RuntimeSetupError):  # the next use raises it again
        library()
    if hides_metal:
        del os.environ[_METAL_DEVICES]  # or every child would inherit it


def reinstall_advice() -> str:
    spec = importlib.util.find_spec("llama_cpp")
    if spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*ggml-cuda*")):
        return (
            "This build needs cudart and cuBLAS of its CUDA version, which a driver lacks. With the CUDA toolkit, you "
            f"can also rebuild it here: set CMAKE_ARGS=-DGGML_CUDA=on, and run: {_REINSTALL}"
        )
    return f"docs/install.md names prebuilt wheels and GPU builds. To rebuild it with a C++ compiler: {_REINSTALL}"


@cache
def library() -> Any:
    """Load the binding's low-level module. Its ctypes signatures say too little to be worth type checking."""
    os.environ.setdefault("GGML_NO_BACKTRACE", "1")
    # By default an OpenMP thread spins for milliseconds after each step. On a busy machine that takes the core from
    # the very thread that it waits for, and from the user's compiler.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update({"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "300")})
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise RuntimeSetupError(f"llama.cpp did not load ({error}). {reinstall_advice()}") from error

    def keep_errors(level: int, text: bytes, _: object) -> None:
        if level == _ERROR_LEVEL:
            _errors.append(text.decode(errors="replace").strip())

    binding: Any = llama_cpp
    _callbacks.append(binding.llama_log_callback(keep_errors))
    binding.llama_log_set(_callbacks[-1], ctypes.c_void_p(0))
    binding.llama_backend_init()
    return binding


@cache
def ggml_library(name: str) -> Any:
    """Load one of the libraries under llama.cpp, of which the binding has no functions."""
    return library()._ctypes_extensions.load_shared_library(name, Path(library().llama_cpp._lib._name).parent)


def take_errors() -> str:
    """Collect what llama.cpp has logged as errors since the last call."""
    text = "; ".join(_errors)
    _errors.clear()
    return text or "llama.cpp gave no reason"


def configure(struct: Any, **values: object) -> Any:
    """Set fields by name. ctypes would silently accept a name that the struct no longer has."""
    if unknown := values.keys() - {field[0] for field in struct._fields_}:
        raise RuntimeSetupError(f"This llama-cpp-python has no {', '.join(sorted(unknown))}. {reinstall_advice()}")
    for name, value in values.items():
        setattr(struct, name, value)
    return struct
