"""Having the kernel refuse what Landlock does not govern."""

import ctypes
import errno
import os
import socket
import struct
from typing import List, Tuple

from . import landlock
from .kernel import call

Instruction = Tuple[int, int, int, int]  # the operation, the jumps if so and if not, the value
LOAD, _AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_SET_SECCOMP, _MODE_FILTER = 22, 2
_SECCOMP, _SET_FILTER = (317, 277), 1  # the call that also takes flags
_MACHINES = ("x86_64", "aarch64")
# Each call's number on those machines. -1 where there is no such call.
_SOCKET, _CONNECT, _KILL, _TRUNCATE = (41, 198), (42, 203), (62, 129), (76, 45)
_IO_URING_SETUP, _PIDFD_SEND_SIGNAL, _SIGQUEUE = (425, 425), (424, 424), (129, 138)
_METADATA = (
    *((90, -1), (91, 52), (268, 53), (452, 452)),  # chmod
    *((92, -1), (93, 55), (94, -1), (260, 54)),  # chown
    *((132, -1), (235, -1), (261, -1), (280, 88)),  # utime
    *((188, 5), (189, 6), (190, 7), (463, 463)),  # setxattr
    *((197, 14), (198, 15), (199, 16), (466, 466)),  # removexattr
)


def restrict(have: int) -> None:
    """`have` is Landlock's version. Raises OSError on a machine whose numbers are not known."""
    if os.uname().machine not in _MACHINES:
        raise OSError(errno.ENOSYS, "seccomp: unknown processor")
    column = _MACHINES.index(os.uname().machine)
    refused = [_CONNECT, _IO_URING_SETUP]
    program = when(_SOCKET[column], _only_local_streams())
    if 0 < have < landlock.TRUNCATES_FROM:
        refused.append(_TRUNCATE)
    if have < landlock.SIGNALS_FROM:
        refused += [_PIDFD_SEND_SIGNAL, _SIGQUEUE]
        asks_only = [argument(1), (IF_EQUAL, 0, 1, 0), (RETURN, 0, 0, ALLOW)]
        program += when(_KILL[column], [*asks_only, _answer(errno.EPERM)])
    for numbers in refused:
        program += answering(numbers[column], errno.EPERM)
    # A filter sees no path. These seem to succeed, so that copying works in the scratch folder.
    for numbers in _METADATA:
        program += answering(numbers[column], 0)
    install(program)


def answering(number: int, error: int) -> List[Instruction]:
    """The call is not made, and gives that error."""
    return when(number, [_answer(error)]) if number >= 0 else []


def install(rules: List[Instruction], flags: int = 0) -> int:
    """The rules start with the call's number loaded. Returns the listener that `flags` ask for."""
    program = [(LOAD, 0, 0, 0), *rules, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    if not flags:
        return call("prctl", _SET_SECCOMP, _MODE_FILTER, header, 0, 0)
    number = _SECCOMP[_MACHINES.index(os.uname().machine)]
    return call("syscall", number, _SET_FILTER, flags, header)


def _only_local_streams() -> List[Instruction]:
    """CUDA listens on a local socket. A datagram would reach a server without `connect`."""
    return [
        argument(0),
        (IF_EQUAL, 4, 0, socket.AF_NETLINK),
        (IF_EQUAL, 0, 4, socket.AF_UNIX),
        argument(1),
        (_AND, 0, 0, 0xF),
        (IF_EQUAL, 1, 0, socket.SOCK_DGRAM),
        (RETURN, 0, 0, ALLOW),
        _answer(errno.EPERM),
    ]


def when(number: int, body: List[Instruction]) -> List[Instruction]:
    return [(IF_EQUAL, 0, len(body), number), *body]


def argument(index: int) -> Instruction:
    return (LOAD, 0, 0, 16 + 8 * index)


def _answer(error: int) -> Instruction:
    return (RETURN, 0, 0, _ERRNO | error)
