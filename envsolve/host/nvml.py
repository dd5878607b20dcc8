"""The GPUs that a CUDA program started here would see, through NVIDIA's management library."""

import contextlib
import ctypes
import os
from pathlib import Path

from envsolve.errors import InputError
from envsolve.plan import Gpu

_NAME_IT = 'Name the GPU that the code will run on, such as --gpu "RTX 3090" or --gpu sm_86.'
# WSL mounts the Windows driver's library here, which a container's loader may not search.
WSL_LIBRARY = Path("/usr/lib/wsl/lib/libnvidia-ml.so.1")


def visible_gpus() -> tuple[list[Gpu], str]:
    """The GPUs, and the driver's version."""
    import pynvml

    if WSL_LIBRARY.exists():
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(WSL_LIBRARY))
    try:
        pynvml.nvmlInit()
        try:
            driver: str = pynvml.nvmlSystemGetDriverVersion()
            cards = {}
            for index in range(pynvml.nvmlDeviceGetCount()):
                # A scheduler may count a card that it does not let this job open.
                with contextlib.suppress(pynvml.NVMLError):
                    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                    gpu = Gpu(pynvml.nvmlDeviceGetName(handle), major * 10 + minor)
                    cards[pynvml.nvmlDeviceGetUUID(handle)] = gpu
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise InputError(f"--gpu auto found no NVIDIA GPU (NVML: {error})", _NAME_IT) from error
    if not cards:
        raise InputError("--gpu auto found an NVIDIA driver, but no GPU", _NAME_IT)
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = list(cards.values()) if setting is None else _selected(cards, setting)
    if not gpus:
        raise InputError(
            f"--gpu auto found no GPU: CUDA_VISIBLE_DEVICES={setting!r} hides them all",
            f"Unset that variable. Or: {_NAME_IT}",
        )
    return gpus, driver


def _selected(cards: dict[str, Gpu], setting: str) -> list[Gpu]:
    """Read the variable as CUDA does: indexes or UUID prefixes, up to the first invalid one."""
    listed = list(cards.values())
    chosen: list[Gpu] = []
    for word in (part.strip() for part in setting.split(",")):
        matches = [gpu for uuid, gpu in cards.items() if uuid.startswith(word.split("/")[0])]
        if word.isdecimal() and int(word) < len(listed):
            chosen.append(listed[int(word)])
        elif word.startswith("GPU-") and len(matches) == 1:
            chosen += matches
        elif word.startswith("MIG-"):  # a slice, whose own UUID does not name its card
            chosen += listed
        else:
            break
    return chosen
