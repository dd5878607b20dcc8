"""The files as a private mount namespace shows them.

Everything is read-only. Overlays on top take writes into memory, and cut off the sockets below.
"""

import contextlib
import errno
import os
import re
import struct
from typing import Dict, Iterator, List, NamedTuple

from . import devices
from .kernel import O_PATH, call

_RDONLY, _REMOUNT, _BIND, _REC, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
_FLAGS = {"nosuid": 2, "nodev": 4, "noexec": 8}  # a remount may not drop these
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
# Any other file system may hang when it is touched, and stays read-only unless it is named.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay", "rootfs")
_MAX_FOLDERS = 200  # of one that holds a mount, each of which takes an overlay of its own
_CHANGES = "/dev/.changes"


class Mount(NamedTuple):
    kind: str
    flags: int


def arrange(writable: List[str], scratched: List[str]) -> None:
    """Raises OSError unless all but `writable` is safe from writes."""
    _mount("none", "/", "", _REC | _PRIVATE)
    mounts, folder = _mounts(), os.getcwd()
    sockets = _sockets()
    named = [part for path in scratched for part in _unmounted_parts(path, mounts, sockets)]
    covered = sorted({*_unmounted_parts("/", mounts, sockets), *named}, key=len)
    # Handles, as each mount hides the paths beneath it.
    below = _handles([*covered, *writable, *devices.allowed()])
    _make_read_only(mounts)
    _private_devices(below)
    for number, path in enumerate(covered):
        with contextlib.suppress(OSError, KeyError):
            _overlay(path, below[path], f"{_CHANGES}/{number}")
    for path in sockets:
        with contextlib.suppress(OSError):
            _mount("/dev/null", path, "", _BIND)
    for path in sorted(filter(below.__contains__, writable), key=len):
        os.makedirs(path, exist_ok=True)
        _mount(below[path], path, "", _BIND | _REC)
        with contextlib.suppress(PermissionError):  # it is read-only outside too
            _mount("none", path, "", _REMOUNT | _BIND | _holder(path, mounts).flags)
    _mount("proc", "/proc", "proc", sum(_FLAGS.values()))
    for path in filter(os.path.exists, ("/proc/sys", "/proc/sysrq-trigger")):
        _mount(path, path, "", _BIND)
        _mount("none", path, "", _REMOUNT | _BIND | _RDONLY | sum(_FLAGS.values()))
    os.chdir(folder)


def _mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    call("mount", source, target, kind or None, flags, options or None)


def _mounts() -> Dict[str, Mount]:
    found = {}
    with open("/proc/self/mountinfo", "rb") as file:
        for line in file:
            fields = line.split(b" ")
            path = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), fields[4])
            flags = sum(_FLAGS.get(option, 0) for option in fields[5].decode().split(","))
            found[os.fsdecode(path)] = Mount(fields[fields.index(b"-") + 1].decode(), flags)
    return found


def _sockets() -> List[str]:
    """The paths that the machine's servers listen on. A socket takes no notice of read-only."""
    with open("/proc/net/unix", "rb") as file:
        names = {os.fsdecode(line.rstrip(b"\n").split(None, 7)[-1]) for line in file}
    return [name for name in names if name.startswith("/")]


def _holder(path: str, mounts: Dict[str, Mount]) -> Mount:
    while path not in mounts and path != "/":
        path = os.path.dirname(path)
    return mounts.get(path, Mount("", 0))


def _unmounted_parts(folder: str, mounts: Dict[str, Mount], sockets: List[str]) -> Iterator[str]:
    """The largest folders in it that hold no mount, as an overlay would hide one.

    The sockets that lie between them are added to `sockets`.
    """
    if folder != "/" and not any(path.startswith(folder + "/") for path in mounts):
        yield folder
        return
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    inner = []
    for entry in entries:
        is_kernels = entry.path in ("/dev", "/proc", "/sys")
        if is_kernels or _holder(entry.path, mounts).kind not in _LOCAL:
            continue
        if entry.is_dir(follow_symlinks=False):
            inner.append(entry.path)
        elif os.path.exists(entry.path) and not (entry.is_symlink() or os.path.isfile(entry.path)):
            sockets.append(entry.path)
    for path in inner[:_MAX_FOLDERS]:
        yield from _unmounted_parts(path, mounts, sockets)


def _handles(paths: List[str]) -> Dict[str, str]:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = f"/proc/self/fd/{os.open(path, O_PATH)}"
    return found


def _make_read_only(mounts: Dict[str, Mount]) -> None:
    attributes = struct.pack("4Q", _RDONLY, 0, 0, 0)
    with contextlib.suppress(OSError):  # before Linux 5.12
        call("syscall", _MOUNT_SETATTR, _AT_FDCWD, "/", _AT_RECURSIVE, attributes, len(attributes))
        return
    for path, mount in mounts.items():
        try:
            _mount("none", path, "", _REMOUNT | _BIND | _RDONLY | mount.flags)
        except OSError as error:
            out_of_reach = error.errno in (errno.EACCES, errno.ENOENT, errno.EINVAL)
            if path == "/" or not out_of_reach:
                raise


def _private_devices(below: Dict[str, str]) -> None:
    """No disk and no terminal of the user's is among them."""
    paths = devices.allowed()
    _mount("tmpfs", "/dev", "tmpfs", options="mode=755,size=25%")
    for path in filter(below.__contains__, paths):
        if os.path.isdir(below[path]):
            os.mkdir(path)
        else:
            open(path, "w").close()
        _mount(below[path], path, "", _BIND | _REC)
    for path in ("/dev/shm", "/dev/pts", _CHANGES):
        os.mkdir(path)
    with contextlib.suppress(OSError):
        _mount("devpts", "/dev/pts", "devpts", options="newinstance,ptmxmode=666")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"fd/{number}", "/dev/" + name)


def _overlay(path: str, lower: str, changes: str) -> None:
    os.makedirs(changes + "/upper")
    os.mkdir(changes + "/work")
    os.chmod(changes + "/upper", os.stat(lower).st_mode)
    options = f"lowerdir={lower},upperdir={changes}/upper,workdir={changes}/work"
    with contextlib.suppress(OSError):  # only the machine's own root can have folders renamed
        return _mount("overlay", path, "overlay", options=options + ",redirect_dir=on")
    with contextlib.suppress(OSError):  # from Linux 5.11
        return _mount("overlay", path, "overlay", options=options + ",userxattr")
    return _mount("overlay", path, "overlay", options=options)
