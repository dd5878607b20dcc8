"""The record of the pickles that this environment wrote, by their SHA-256.

Only a checkpoint's pickle can run code, so its tensors, which lie beside it, are not read.
"""

import hashlib
import os
import sys
from typing import Any, List, Set

_unwritten: Set[bytes] = set()


def _files(digest: bytes) -> List[str]:
    """The environment's list, then the user's, which serves where that one is read-only."""
    home = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_STATE_HOME")
    home = home or os.path.expanduser("~/.local/state")
    name = hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:16]
    folders = [os.path.join(home, "envsolve", "saved", name)]
    if os.path.isdir(os.path.join(sys.prefix, "envsolve")):
        folders.insert(0, os.path.join(sys.prefix, "envsolve", "saved"))
    return [os.path.join(folder, digest[:2].decode()) for folder in folders]


def _is_listed(digest: bytes) -> bool:
    for path in _files(digest):
        try:
            with open(path, "rb") as file:
                if digest in file.read():
                    return True
        except OSError:
            continue
    return digest in _unwritten


def is_own(data: bytes) -> bool:
    return _is_listed(hashlib.sha256(data).hexdigest().encode())


class Recording:
    """A file to pickle into. `finish` records what has been written."""

    def __init__(self, file: Any) -> None:
        self._file, self._hash = file, hashlib.sha256()

    def write(self, data: Any) -> Any:
        self._hash.update(data.raw() if hasattr(data, "raw") else data)
        return self._file.write(data)

    def finish(self) -> None:
        digest = self._hash.hexdigest().encode()
        if _is_listed(digest):
            return
        for path in _files(digest):
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "ab") as file:
                    file.write(digest + b"\n")
                return
            except OSError:
                continue
        _unwritten.add(digest)
