"""The devices that confined code may open."""

import contextlib
import ctypes
import glob
import os
from typing import List

_GPUS = ("nvidia*", "dri", "dxg", "nvmap", "nvhost*")
_PATTERNS = ("null", "zero", "full", "random", "urandom", *_GPUS)


def allowed() -> List[str]:
    return [path for pattern in _PATTERNS for path in sorted(glob.glob("/dev/" + pattern))]


def wake_gpu() -> None:
    """CUDA's first use after a boot may make its devices, with a setuid program."""
    if os.path.exists("/proc/driver/nvidia") and not os.path.exists("/dev/nvidia-uvm"):
        child = os.fork()
        if not child:
            with contextlib.suppress(OSError):
                ctypes.CDLL("libcuda.so.1").cuInit(0)
            os._exit(0)
        os.waitpid(child, 0)
