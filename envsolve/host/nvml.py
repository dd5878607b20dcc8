"""The GPUs that a CUDA program started here would see, through NVIDIA's management library."""

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

from envsolve.host.gpu_names import ONLY_NVIDIA
from envsolve.model.errors import InputError
from envsolve.model.plan import Gpu

_NAME_IT = 'Name the GPU that the code will run on, such as --gpu "RTX 3090" or --gpu sm_86.'
# WSL mounts the Windows driver's library here, which a container's loader may not search.
WSL_LIBRARY = Path("/usr/lib/wsl/lib/libnvidia-ml.so.1")
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute in cuda.h


def visible_gpus() -> tuple[list[Gpu], str]:
    """Return the GPUs, and the driver's version."""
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
                    sm = major * 10 + minor
                    try:
                        uuid = pynvml.nvmlDeviceGetUUID(handle)
                        cards[uuid] = Gpu(pynvml.nvmlDeviceGetName(handle), sm)
                    except UnicodeDecodeError:  # driver 555 garbles text under WSL
                        cards[str(index)] = Gpu(f"sm_{sm}", sm)
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        message = f"--gpu auto found no NVIDIA GPU (NVML: {error}), and {ONLY_NVIDIA}"
        raise InputError(message, _NAME_IT) from error
    if not cards:
        raise InputError("--gpu auto found an NVIDIA driver, but no GPU", _NAME_IT)
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = list(cards.values()) if setting is None else _selected(cards, setting)
    if not gpus:
        raise InputError(
            f"--gpu auto found no GPU: CUDA_VISIBLE_DEVICES={setting!r} hides them all",
            f"Unset that variable. Or: {_NAME_IT}",
        )
    # NVML numbers cards by their bus and CUDA, by default, fastest first; nor does a MIG slice name
    # its card. That matters only where the cards differ, so only then is CUDA started, to ask it.
    if setting is not None and len({gpu.sm for gpu in cards.values()}) > 1:
        by_sm = {gpu.sm: gpu for gpu in (*cards.values(), *gpus)}
        gpus = [by_sm[sm] for sm in _seen_by_cuda() if sm in by_sm] or gpus
    return gpus, driver


def _selected(cards: dict[str, Gpu], setting: str) -> list[Gpu]:
    """Read the variable as CUDA does: indexes or UUID prefixes, up to the first invalid one."""
    listed = list(cards.values())
    chosen: list[Gpu] = []
    for word in (part.strip() for part in setting.split(",")):
        index = re.match(r"\+?[0-9]{1,9}", word)  # what follows the digits is ignored
        prefix = word.removeprefix("MIG-").split("/")[0]
        matches = [gpu for uuid, gpu in cards.items() if uuid.startswith(prefix)]
        if index and int(index[0]) < len(listed):
            chosen.append(listed[int(index[0])])
        elif prefix.startswith("GPU-") and len(matches) == 1:
            chosen += matches
        elif word.startswith("MIG-"):
            chosen += listed
        else:
            break
    return chosen


def _seen_by_cuda() -> list[int]:
    """Return the compute capabilities of the driver's own devices; none where it does not start."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.pointer(count)):
        return []
    sms = []
    for ordinal in range(count.value):
        cuda.cuDeviceGet(ctypes.pointer(device), ordinal)
        cuda.cuDeviceGetAttribute(ctypes.pointer(major), _CAPABILITY_MAJOR, device)
        cuda.cuDeviceGetAttribute(ctypes.pointer(minor), _CAPABILITY_MINOR, device)
        sms.append(major.value * 10 + minor.value)
    return sms
