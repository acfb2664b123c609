"""What this machine offers: its cores, and the memory that is free on its GPUs."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from ranker.errors import RuntimeSetupError
from ranker.llama.runtime import ggml_library, library

_DEDICATED, _INTEGRATED = 1, 2  # ggml_backend_dev_type
# Beside the weights: the cache of a long state and a wave, the compute buffer, and the driver's own context.
_ROOM_FACTOR = 1.15
_ROOM_BYTES = 1792 * 2**20
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def thread_count() -> int:
    """Take OMP_NUM_THREADS, else the cores that this process may use. Surplus threads spin and slow it down."""
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # On larger machines half of the logical cores are usually hyperthreads or efficiency cores.
    return min(16, max(min(logical, 4), logical // 2), *_cpu_limits())


def _cpu_limits() -> list[int]:
    """Count whole cores, by each control group that holds this process: a container's, or a service's."""
    groups = [_CGROUPS]
    with suppress(OSError):
        own = Path(_OWN_CGROUP.read_text().rpartition("::/")[2].strip())
        groups += [_CGROUPS / group for group in (own, *own.parents)]
    files = [[group / "cpu.max"] for group in groups]
    files.append([_CGROUPS / "cpu" / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")])
    limits = []
    for parts in files:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(part.read_text() for part in parts).split())
            limits += [max(1, math.floor(quota / period))] if quota > 0 else []
    return limits


def takes_gpu(model: Path, device: str) -> bool:
    if device == "cpu":
        return False
    if device == "gpu" and free_gpu_bytes() is None:
        raise RuntimeSetupError("the setting `device` is gpu, but llama.cpp sees none. docs/install.md has GPU builds.")
    needed = model.stat().st_size * _ROOM_FACTOR + _ROOM_BYTES
    return device == "gpu" or (_free_by_the_driver() >= needed and (free_gpu_bytes() or 0) >= needed)


def has_room_to_repack(model: Path) -> bool:
    """Tell whether the CPU may have its own, faster copy of the weights. A mapped file is shared, and never swapped."""
    return 2 * model.stat().st_size <= _free_on_a_mac()


def free_gpu_bytes() -> int | None:
    """Sum what is free on the dedicated GPUs, or else on an integrated one, as llama.cpp would use them."""
    if not library().llama_supports_gpu_offload():
        return None
    free = free_bytes_by_kind()
    reported = free.get(_DEDICATED, free.get(_INTEGRATED))
    return reported and int(min(reported, _free_on_a_mac()))


def _free_on_a_mac() -> float:
    """Ask the system, since Metal counts only what this process holds, and so never sees the agent's model."""
    if sys.platform == "darwin":
        import psutil

        return float(psutil.virtual_memory().available)
    return math.inf


def _free_by_the_driver() -> float:
    """Bound what CUDA would report. Asking that makes a context on every card, even one that the agent fills."""
    if not _has_backend("CUDA"):
        return math.inf
    import pynvml  # type: ignore[import-untyped]

    with suppress(pynvml.NVMLError):  # a card that shares the system's memory does not tell
        pynvml.nvmlInit()
        cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return float(sum(pynvml.nvmlDeviceGetMemoryInfo(card).free for card in cards))
    return math.inf


def _has_backend(name: str) -> bool:
    find = ggml_library("ggml").ggml_backend_reg_by_name
    find.restype = ctypes.c_void_p
    return bool(find(name.encode()))


def free_bytes_by_kind() -> dict[int, int]:
    ggml, base = ggml_library("ggml"), ggml_library("ggml-base")
    ggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    found: dict[int, int] = {}
    for number in range(ggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(ggml.ggml_backend_dev_get(ctypes.c_size_t(number)))
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        base.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
        kind = base.ggml_backend_dev_type(device)
        found[kind] = found.get(kind, 0) + free.value
    return found
