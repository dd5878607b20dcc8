"""Keeping the bytecode that a confined Python compiled for the environment. Written by envsolve."""

import contextlib
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path

from .tools import write_atomic

_PREFIX = os.path.join(sys.prefix, "")


def collect(folder: str) -> None:
    """Inside: the packages' bytecode goes to `folder`, and no other is written."""

    def set_data(loader: object, path: str, data: bytes, **mode: object) -> None:
        if path.startswith(_PREFIX):
            name = os.fsencode(path)
            file = os.path.join(folder, hashlib.sha1(name).hexdigest())
            with contextlib.suppress(OSError):
                Path(f"{file}.{os.getpid()}").write_bytes(name + b"\0" + data)
                os.replace(f"{file}.{os.getpid()}", file + ".bytecode")

    setattr(importlib.machinery.SourceFileLoader, "set_data", set_data)  # noqa: B010


def keep(folder: str) -> None:
    """Outside: put it where Python looks for it."""
    for file in Path(folder).glob("*.bytecode"):
        with contextlib.suppress(OSError):
            name, _, data = file.read_bytes().partition(b"\0")
            file.unlink()
            path = Path(os.path.normpath(os.fsdecode(name)))
            if str(path).startswith(_PREFIX) and path.match("__pycache__/*.pyc"):
                write_atomic(path, data)
