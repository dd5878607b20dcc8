"""Confining a process with Linux's namespaces."""

import fcntl
import os
import signal
import socket
import struct
from pathlib import Path
from typing import List

from . import kernel, mounts

_NEWNS, _NEWIPC, _NEWUSER, _NEWPID, _NEWNET = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def enter(writable: List[str], scratched: List[str]) -> None:
    """Returns in a descendant, whose exit code this process takes. Raises OSError if refused."""
    user, group = os.geteuid(), os.getegid()
    try:  # root needs no user namespace, in which other users' files would be closed to it
        kernel.call("unshare", _NEWNS | _NEWIPC | _NEWPID)
    except PermissionError:
        kernel.call("unshare", _NEWUSER | _NEWNS | _NEWIPC | _NEWPID)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _go_on_in_child()  # the namespace's first process: all others end with it
    kernel.signal_when_orphaned(signal.SIGKILL)
    mounts.arrange(writable, scratched)
    kernel.call("unshare", _NEWNET)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    kernel.drop_privileges()
    _go_on_in_child()


def _go_on_in_child() -> None:
    child = os.fork()
    while child:
        ended, status = os.wait()
        if ended == child:
            os._exit(kernel.exit_code(status))
