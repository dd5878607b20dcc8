"""Holding a program at each system call that names a file, on Linux.

It uses seccomp's user notification (`man 2 seccomp_unotify`), which needs no root. The numbers are
those of the kernel's headers: linux/seccomp.h, linux/audit.h and asm/unistd.h.
"""

import array
import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from typing import Dict, List, NamedTuple, Optional, Tuple

from .confinement import kernel, seccomp
from .confinement.seccomp import ALLOW, IF_EQUAL, LOAD, RETURN

# For each call: its numbers on x86_64 and aarch64, and what it does to each path. A path is given
# by the places of two arguments: the folder that it starts from, if any, and its text.
_Use = Tuple[str, Optional[int], int]
_CALLS: Dict[str, Tuple[int, int, Tuple[_Use, ...]]] = {
    "openat": (257, 56, (("open", 0, 1),)),
    "newfstatat": (262, 79, (("ask", 0, 1),)),
    "statx": (332, 291, (("ask", 0, 1),)),
    "faccessat": (269, 48, (("ask", 0, 1),)),
    "faccessat2": (439, 439, (("ask", 0, 1),)),
    "openat2": (437, 437, (("open", 0, 1),)),
    "execve": (59, 221, (("read", None, 0),)),
    "truncate": (76, 45, (("write", None, 0),)),
    "utimensat": (280, 88, (("replace", 0, 1),)),
    "mkdirat": (258, 34, (("mkdir", 0, 1),)),
    "unlinkat": (263, 35, (("replace", 0, 1),)),
    "symlinkat": (266, 36, (("replace", 1, 2),)),
    "linkat": (265, 37, (("read", 0, 1), ("replace", 2, 3))),
    "renameat": (264, 38, (("move", 0, 1), ("replace", 2, 3))),
    "renameat2": (316, 276, (("move", 0, 1), ("replace", 2, 3))),
    "open": (2, 0, (("open", None, 0),)),
    "stat": (4, 0, (("ask", None, 0),)),
    "lstat": (6, 0, (("ask", None, 0),)),
    "access": (21, 0, (("ask", None, 0),)),
    "creat": (85, 0, (("write", None, 0),)),
    "utime": (132, 0, (("replace", None, 0),)),
    "utimes": (235, 0, (("replace", None, 0),)),
    "mkdir": (83, 0, (("mkdir", None, 0),)),
    "unlink": (87, 0, (("replace", None, 0),)),
    "symlink": (88, 0, (("replace", None, 1),)),
    "link": (86, 0, (("read", None, 0), ("replace", None, 1))),
    "rename": (82, 0, (("move", None, 0), ("replace", None, 1))),
}
_ARM = os.uname().machine == "aarch64"
_NAMES = {arm if _ARM else x86: name for name, (x86, arm, _) in _CALLS.items() if arm or not _ARM}
_ARCH, _ARCH_AT = 0xC00000B7 if _ARM else 0xC000003E, 4

_IF_SET, _NOTIFY = 0x45, 0x7FC00000
_SPEC_ALLOW, _NEW_LISTENER = 4, 8  # without the first, old kernels slow the program down
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SYNC_WAKE_UP = 1
_AT_FDCWD, _AT_EMPTY_PATH = -100, 0x1000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")


class Call(NamedTuple):
    id: int
    thread: int
    uses: List[Tuple[str, str]]  # what it is about to do, and to which whole path


def _install_filter(asks: bool) -> int:
    """glibc's fstat is a newfstatat that names no file."""
    allow, hold = (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, _NOTIFY)
    rules = [(LOAD, 0, 0, _ARCH_AT), (IF_EQUAL, 1, 0, _ARCH), allow, (LOAD, 0, 0, 0)]
    for number, name in _NAMES.items():
        unnamed = [seccomp.argument(3), (_IF_SET, 0, 1, _AT_EMPTY_PATH), allow]
        if asks or _CALLS[name][2][0][0] != "ask":
            rules += seccomp.when(number, [*unnamed, hold] if name == "newfstatat" else [hold])
    kernel.gain_no_privileges()
    return seccomp.install(rules, _SPEC_ALLOW | _NEW_LISTENER)


def start(command: List[str], *, asks: bool) -> Tuple[int, int]:
    """Returns the program's process, and the descriptor on which its calls arrive.

    Unless `asks`, calls that only ask about a file are not held. Python makes very many.
    """
    ours, theirs = socket.socketpair()
    child = os.fork()
    if not child:
        try:
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
                signal.signal(number, signal.SIG_DFL)
            handed = array.array("i", [_install_filter(asks)])
            theirs.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, handed)])
            os.execvp(command[0], command)
        except OSError as error:
            print(f"error: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)
    theirs.close()
    with ours:
        _, received, _, _ = ours.recvmsg(1, socket.CMSG_SPACE(4))
    if not received:
        sys.exit(127)
    listener = array.array("i", received[0][2])[0]
    with contextlib.suppress(OSError):  # from Linux 6.6; it only saves time
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    return child, listener


def receive(listener: int) -> Optional[Call]:
    """The next call, which waits for `answer`. None if its thread was interrupted meanwhile."""
    data = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, data)
    except (FileNotFoundError, InterruptedError):
        return None
    identity, thread, number, *arguments = _NOTIFICATION.unpack(data)
    try:
        return Call(identity, thread, _uses(thread, _NAMES[number], arguments))
    except (OSError, OverflowError):  # the kernel will refuse such an address too
        return Call(identity, thread, [])


def _uses(thread: int, name: str, arguments: List[int]) -> List[Tuple[str, str]]:
    found = []
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        for use, folder, text in _CALLS[name][2]:
            path = os.fsdecode(os.pread(memory, 4096, arguments[text]).partition(b"\0")[0])
            if not path:
                return []
            if not path.startswith("/"):
                number = _AT_FDCWD if folder is None else ctypes.c_int(arguments[folder]).value
                link = "cwd" if number == _AT_FDCWD else f"fd/{number}"
                path = os.readlink(f"/proc/{thread}/{link}") + "/" + path
            if use == "open":
                flags = arguments[text + 1]
                if name == "openat2":
                    flags = int.from_bytes(os.pread(memory, 8, flags), sys.byteorder)
                use = "write" if flags & _WRITING else "read"
            found.append((use, path))
    finally:
        os.close(memory)
    return found


def answer(listener: int, call: Call, error: int = 0) -> None:
    """Let the call go on, or have it fail with an errno."""
    reply = struct.pack("=QqiI", call.id, 0, -error, 0 if error else _CONTINUE)
    with contextlib.suppress(FileNotFoundError):
        fcntl.ioctl(listener, _SEND, reply)
