"""Keeping Python's writes inside the writable folders."""

import builtins
import errno
import functools
import hashlib
import io
import os
import sys
from typing import Any, Callable, List, Optional, Tuple

from .patching import AfterImport, replace

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# The functions of `os` that change something, and which of their arguments name it.
_CHANGES = {
    **dict.fromkeys(("mkdir", "remove", "unlink", "rmdir", "truncate", "mkfifo", "mknod"), (0,)),
    **dict.fromkeys(("chmod", "fchmod", "chown", "fchown", "lchown", "utime"), (0,)),
    **dict.fromkeys(("setxattr", "removexattr"), (0,)),
    **dict.fromkeys(("rename", "replace", "link"), (0, 1)),
    "symlink": (1,),
}
_PATH_WORDS = ("path", "src", "dst", "file", "name", "filename", "f", "database")
# Native writers, which no hook of Python's sees: the module, the function, the path's place.
_NATIVE = (
    ("torch", "save", 1),
    ("torch.jit", "save", 1),
    ("torch._C", "PyTorchFileWriter", 0),
    ("safetensors", "serialize_file", 1),
    ("cv2", "imwrite", 0),
    ("cv2", "VideoWriter", 0),
    ("h5py.h5f", "create", 0),
    ("_winapi", "CopyFile2", 1),
)


class Files:
    def __init__(self, writable: List[str], withheld: List[str]) -> None:
        self._scratch, self._withheld = writable[0], withheld
        self._roots = tuple(os.path.normcase(os.path.join(path, "")) for path in writable)

    def outside(self, path: Any, folder: Optional[int] = None, follow: bool = True) -> str:
        """The full path, if it names something that must not change."""
        if isinstance(path, int):
            path = os.path.realpath(f"/proc/self/fd/{path}")
        if not isinstance(path, (str, bytes, os.PathLike)):
            return ""
        path = os.fsdecode(path)
        if path in (os.devnull, "/dev/stdout", "/dev/stderr", "") or path.startswith("\\\\.\\"):
            return ""
        if folder is not None and folder >= 0:
            path = os.path.join(f"/proc/self/fd/{folder}", path)
        head, tail = (path, "") if follow else os.path.split(path)
        full = os.path.normpath(os.path.join(os.path.realpath(head), tail))
        return "" if os.path.normcase(full + os.sep).startswith(self._roots) else full

    def divert(self) -> None:
        """A file that is opened to write is a scratch file, and other changes are passed over."""
        replace(io, "open", self._open)
        builtins.open = io.open
        replace(os, "open", self._os_open)
        for name, places in _CHANGES.items():
            replace(os, name, functools.partial(self._change, places))
        # Before Python 3.11, pathlib holds on to the functions that it found at its import.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        for name in {*_CHANGES, "open"}.intersection(vars(accessor) if accessor else ()):
            newer = name == "open" and sys.version_info >= (3, 10)
            setattr(accessor, name, getattr(io if newer else os, name))
        for name in ("supports_dir_fd", "supports_fd", "supports_follow_symlinks"):
            able = getattr(os, name)
            able.update([getattr(os, function.__name__) for function in able])

    def enforce(self) -> None:
        """What gets past `divert` is refused, or diverted as well."""
        if hasattr(sys, "addaudithook"):  # from Python 3.8
            sys.addaudithook(self._audit)
        for module, name, place in _NATIVE:
            handler = functools.partial(self._native, place)
            AfterImport({module: functools.partial(replace, name=name, handler=handler)})
        AfterImport({"h5py.h5f": lambda module: replace(module, "open", self._open_hdf5)})

    def _diverted(self, path: Any, folder: Optional[int] = None) -> Any:
        full = self.outside(path, folder)
        if not full:
            return path
        self._note(full)
        name = hashlib.sha1(os.fsencode(full)).hexdigest() + os.path.splitext(full)[1]
        stand_in = os.path.join(self._scratch, name)
        return os.fsencode(stand_in) if isinstance(path, bytes) else stand_in

    def _note(self, path: str) -> None:
        if "__pycache__" not in path and path not in self._withheld:
            self._withheld.append(path)

    def _open(self, call: Callable[..., Any], file: Any, mode: str = "r", *a: Any, **k: Any) -> Any:
        if not isinstance(file, int) and set(mode) & set("wax+"):
            file = self._diverted(file)
        return call(file, mode, *a, **k)

    def _os_open(self, call: Callable[..., Any], path: Any, flags: int, *a: Any, **k: Any) -> Any:
        if flags & _WRITES:
            path = self._diverted(path, k.get("dir_fd"))
        return call(path, flags, *a, **k)

    def _change(self, places: Tuple[int, ...], call: Callable[..., Any], *a: Any, **k: Any) -> Any:
        paths = [a[place] for place in places if place < len(a)]
        paths += [k[word] for word in _PATH_WORDS if word in k]
        folder = k.get("dir_fd", k.get("dst_dir_fd"))
        follow = call.__name__ in ("truncate", "chmod", "chown", "utime", "setxattr", "link")
        kept = [full for full in (self.outside(path, folder, follow) for path in paths) if full]
        if not kept:
            return call(*a, **k)
        if call.__name__ == "mkdir" and os.path.lexists(kept[0]):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), kept[0])
        return self._note(kept[-1])

    def _native(self, place: int, call: Callable[..., Any], *a: Any, **k: Any) -> Any:
        words = [self._diverted(word) if n == place else word for n, word in enumerate(a)]
        k.update({word: self._diverted(k[word]) for word in _PATH_WORDS if word in k})
        return call(*words, **k)

    def _open_hdf5(self, call: Callable[..., Any], name: Any, flags: int = 0, **k: Any) -> Any:
        return call(self._diverted(name) if flags & 1 else name, flags, **k)

    def _audit(self, event: str, a: Tuple[Any, ...]) -> None:
        writes = event == "open" and a[2] & _WRITES and not isinstance(a[0], int)
        if (writes or (event == "sqlite3.connect" and a[0] != ":memory:")) and self.outside(a[0]):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), a[0])
        removes = event in ("os.remove", "os.rmdir", "os.rename")
        if removes and self.outside(a[0], a[-1], follow=False):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), a[0])
