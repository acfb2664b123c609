"""Loading a model, once it has passed a smoke test in a child process.

A build for another CPU or a damaged GGUF kills the process without a Python exception. So each pair of library and
model file proves itself once where a crash costs nothing.
"""

import importlib.util
import os
import platform
import signal
import sys
from pathlib import Path

from memory_index.base import NO_DEADLINE, Deadline
from ranker import storage
from ranker.errors import ModelError, OutOfTimeError, RuntimeSetupError
from ranker.hub.fetch import advised
from ranker.hub.spec import require_gguf
from ranker.isolation import run_on_model
from ranker.llama.context import BatchToken, Context
from ranker.llama.devices import takes_gpu
from ranker.llama.model import Model
from ranker.llama.runtime import reinstall_advice, start

_REFUSALS = {3: ModelError, 4: RuntimeSetupError}  # by the child's exit code
_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)


def open_model(path: Path, device: str = "auto", deadline: Deadline = NO_DEADLINE) -> Model:
    """Load a model that has passed its smoke test. With `auto`, it takes the GPU only if it fits and loads there."""
    try:
        require_gguf(path)
        _require_smoke_test(path, device, deadline)
        start(device, deadline)
        return Model(path, takes_gpu(path, device), deadline)
    except (OutOfTimeError, RuntimeSetupError):
        raise
    except ModelError as error:
        if device == "auto":
            return open_model(path, "cpu", deadline)
        raise ModelError(advised(str(error), path)) from None


def _require_smoke_test(path: Path, device: str, deadline: Deadline) -> None:
    """Raise ModelError unless this model runs on this machine."""
    passed = storage.about_models("smoke-tests")
    key, setting = f"{storage.fingerprint(path)} {device}", _library_identity()
    if passed.get(key) == setting:
        return
    code, message = run_on_model(__name__, path, device, deadline=deadline)
    if code in _REFUSALS:
        raise _REFUSALS[code](message)
    if code in _ILLEGAL_INSTRUCTION:
        raise RuntimeSetupError(
            f"llama.cpp was built for CPU instructions that this machine lacks. {reinstall_advice()}"
        )
    if code:
        raise ModelError(f"llama.cpp crashed on {path} (exit {code}): {message[-300:]}")
    passed.set(key, setting)


def _library_identity() -> str:
    spec = importlib.util.find_spec("llama_cpp")
    origin = Path(spec.origin) if spec and spec.origin else None
    return repr((platform.node(), origin and storage.fingerprint(origin), os.environ.get("LLAMA_CPP_LIB_PATH")))


def _run(path: Path, device: str) -> None:
    start(device, NO_DEADLINE)
    with Model(path, takes_gpu(path, device)) as model:
        tokens = (model.tokenise("A short run of 1 line.\nCafé 迁移 🐘") * 32)[: min(32, model.context_length)]
        with Context(model, cells=256, sequences=1, embeddings=model.is_encoder or model.has_rank_head) as context:
            context.decode([BatchToken(token, at, 0, at == len(tokens) - 1) for at, token in enumerate(tokens)])


if __name__ == "__main__":
    try:
        _run(Path(sys.argv[1]), sys.argv[2])
    except ModelError as refusal:
        print(refusal)
        sys.exit(4 if isinstance(refusal, RuntimeSetupError) else 3)
