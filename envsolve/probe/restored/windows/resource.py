"""The parts of Python's module resource that have a meaning on Windows."""

import ctypes
import mmap
import os
from typing import Any, NamedTuple, Tuple

RLIM_INFINITY = -1
RLIMIT_CPU, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_AS = 0, 2, 3, 4, 7, 9
RUSAGE_SELF = 0
error = OSError
_limits = {RLIMIT_NOFILE: (8192, 8192), RLIMIT_CORE: (0, 0)}  # the C runtime's; no dump is written


class struct_rusage(NamedTuple):
    ru_utime: float
    ru_stime: float
    ru_maxrss: int  # in kilobytes


def getrlimit(resource: int) -> Tuple[int, int]:
    return _limits.get(resource, (RLIM_INFINITY, RLIM_INFINITY))


def setrlimit(resource: int, limits: Tuple[int, int]) -> None:
    """Scripts raise the limit of open files for torch's workers, which need none on Windows."""
    if resource not in _limits and limits[0] != RLIM_INFINITY:
        raise ValueError("Windows cannot set this limit. Run the script under WSL 2.")


def getrusage(who: int) -> struct_rusage:
    if who != RUSAGE_SELF:
        raise ValueError("invalid who parameter")
    windows: Any = ctypes
    counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS; the second is the peak
    this_process = ctypes.c_void_p(-1)
    windows.WinDLL("psapi").GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
    times = os.times()
    return struct_rusage(times.user, times.system, counters[1] // 1024)


def getpagesize() -> int:
    return mmap.PAGESIZE
