"""System calls that Python has no function for."""

import ctypes
import os
from typing import Union

_LIBC = ctypes.CDLL(None, use_errno=True)
O_PATH = 0o10000000  # conda-forge's Python 3.7 has no os.O_PATH
_SET_PDEATHSIG, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 36, 38
_KEPT = 0b1011  # CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER: root still opens any user's file
_CAPABILITY_VERSION_3 = 0x20080522


def call(function: str, *arguments: Union[int, str, bytes, None]) -> int:
    """Call the C library, and raise OSError where that fails."""
    encoded = [os.fsencode(a) if isinstance(a, str) else a for a in arguments]
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in encoded]
    result = getattr(_LIBC, function)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return int(result)


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def signal_when_orphaned(number: int) -> None:
    prctl(_SET_PDEATHSIG, int(number))


def adopt_orphans() -> None:
    prctl(_SET_CHILD_SUBREAPER, 1)


def gain_no_privileges() -> None:
    """Without this, only root may install a filter."""
    prctl(_SET_NO_NEW_PRIVS, 1)


def drop_privileges() -> None:
    """Neither this process nor a program that it starts can mount, make a device or use sudo."""
    gain_no_privileges()
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable; low words, then high
    _LIBC.capget(header, sets)
    kept = sets[1] & _KEPT
    call("capset", bytes(header), bytes((ctypes.c_uint32 * 6)(kept, kept)))


def exit_code(status: int) -> int:
    """As a shell gives it."""
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
