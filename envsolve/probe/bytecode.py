"""Keeping the bytecode that a confined Python compiled for the environment."""

import contextlib
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path
from typing import Any

from .confinement import refuses_writes
from .files import write_atomic

FOLDER = "ENVSOLVE_BYTECODE"


def main(folder: str, module: str, *words: str) -> None:
    """Inside: run a module of the probe."""
    copy_to(folder)
    os.environ[FOLDER] = folder
    importlib.import_module("." + module, __package__).main(*words)


def copy_to(folder: str) -> None:
    """The packages' bytecode goes to `folder` too, and no other is written."""
    loader: Any = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(loader: object, path: str, data: bytes, **mode: object) -> None:
        if path.startswith(os.path.join(sys.prefix, "")):
            name = os.fsencode(path)
            file = os.path.join(folder, hashlib.sha1(name).hexdigest())
            with contextlib.suppress(OSError):
                Path(f"{file}.{os.getpid()}").write_bytes(name + b"\0" + data)
                os.replace(f"{file}.{os.getpid()}", file + ".bytecode")
            if not refuses_writes():
                write(loader, path, data, **mode)

    loader.set_data = set_data
    # Many images set PYTHONDONTWRITEBYTECODE, and each run would then compile torch anew.
    sys.dont_write_bytecode = False


def keep(folder: str, prefix: str) -> None:
    """Outside: put it where Python looks for it."""
    for file in Path(folder).glob("*.bytecode"):
        with contextlib.suppress(OSError):
            name, _, data = file.read_bytes().partition(b"\0")
            file.unlink()
            path = Path(os.path.normpath(os.fsdecode(name)))
            if Path(prefix) in path.parents and path.match("__pycache__/*.pyc"):
                write_atomic(path, data)
