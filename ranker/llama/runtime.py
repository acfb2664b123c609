"""The llama.cpp library itself: importing it, its log, and its parameter structs."""

import ctypes
import os
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

from ranker.errors import RuntimeSetupError

REINSTALL_ADVICE = (
    "Rebuild it on this machine: pip install --force-reinstall --no-cache-dir --no-deps llama-cpp-python==0.3.38"
)
_ERROR_LEVEL = 4  # as in the C header; the binding's own table is out of date
_errors: deque[str] = deque(maxlen=4)
_callbacks: list[object] = []  # C keeps only a pointer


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
        raise RuntimeSetupError(f"llama.cpp did not load ({error}). {REINSTALL_ADVICE}") from error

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
        raise RuntimeSetupError(f"This llama-cpp-python has no {', '.join(sorted(unknown))}. {REINSTALL_ADVICE}")
    for name, value in values.items():
        setattr(struct, name, value)
    return struct
