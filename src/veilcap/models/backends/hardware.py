"""What this machine has. Torch takes seconds to import, so it is asked only when it must be."""

import ctypes
import logging
import os
import sys
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

log = logging.getLogger(__name__)


def best_device(*, apple_gpu: bool) -> str:
    if not (_has_gpu_driver() or (apple_gpu and sys.platform == "darwin")):
        return "cpu"
    import torch

    on_apple = apple_gpu and torch.backends.mps.is_available()
    device = "cuda" if torch.cuda.is_available() else "mps" if on_apple else "cpu"
    if device != "cpu" and (fault := fault_of(device)):
        log.warning(f"warning: using the CPU, since torch cannot compute on {device}: {fault}")
        return "cpu"
    return device


def fault_of(device: str) -> str | None:
    """By a real operation: torch calls a card available though it has no kernels for it."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 2, 2, device=device)
            torch.nn.functional.conv2d(ones, ones @ ones).relu().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def has_bf16(device: str) -> bool:
    """Emulated bf16 is slower than fp32, so only hardware support counts."""
    if device.startswith("cuda"):
        import torch

        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == "cpu" and bool(cpu_flags() & {"avx512_bf16", "amx_bf16"})


def int8_is_fast() -> bool:
    return bool(cpu_flags() & {"avx2", "asimddp"})


def int8_weight_limit() -> int:
    """Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights can overflow."""
    flags = cpu_flags()
    return 63 if "sse2" in flags and not flags & {"avx512_vnni", "avx512vnni", "avx_vnni"} else 127


@cache
def cpu_flags() -> frozenset[str]:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return frozenset(next(x for x in lines if x.startswith(("flags", "Features"))).split())
    except (OSError, StopIteration):  # NumPy knows fewer, but on every system
        known = import_module("numpy._core._multiarray_umath").__cpu_features__
        return frozenset(name.lower() for name, present in known.items() if present)


def cores() -> int:
    """The threads to compute with. `OMP_NUM_THREADS` sets them, as it does for torch."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    from loky import cpu_count  # within the process's affinity and its container's quota

    return min(32, int(cpu_count()))


def half_of_cores() -> int:
    """The threads of a large network that two batches run on at once.

    That is a fifth quicker than taking turns at all cores, where threads wait for each other after
    every operation, and for Python between a search's steps.
    """
    return max(cores() // 2, 1)


def _has_gpu_driver() -> bool:
    if Path("/dev/kfd").exists():  # AMD's, which torch also calls cuda
        return True
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)
