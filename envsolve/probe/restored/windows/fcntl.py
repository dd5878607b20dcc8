"""The locks of Python's module fcntl."""

import ctypes
import errno
import importlib
import os
from typing import Any

LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
_ERROR_LOCK_VIOLATION = 33
# Windows keeps all others from reading a locked byte, so the one locked lies past any file's end.
_OFFSET_HIGH = 0x7FFFFFFF


def flock(fd: Any, operation: int) -> None:
    windows: Any = ctypes
    kernel = windows.WinDLL("kernel32", use_last_error=True)
    number = fd if isinstance(fd, int) else fd.fileno()
    handle = ctypes.c_void_p(importlib.import_module("msvcrt").get_osfhandle(number))
    overlapped = (ctypes.c_uint32 * 8)(0, 0, 0, 0, 0, _OFFSET_HIGH)
    kernel.UnlockFileEx(handle, 0, 1, 0, overlapped)  # a new lock takes the place of the old
    if operation & LOCK_UN:
        return
    flags = _EXCLUSIVE if operation & LOCK_EX else 0
    flags |= _FAIL_IMMEDIATELY if operation & LOCK_NB else 0
    if not kernel.LockFileEx(handle, flags, 0, 1, 0, overlapped):
        if windows.get_last_error() == _ERROR_LOCK_VIOLATION:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        raise windows.WinError(windows.get_last_error())


def lockf(fd: Any, cmd: int, len: int = 0, start: int = 0, whence: int = 0) -> None:
    if len or start or whence:
        raise OSError(errno.EINVAL, "on Windows, only a whole file can be locked")
    flock(fd, cmd)
