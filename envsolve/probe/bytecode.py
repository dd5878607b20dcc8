"""Keeping the bytecode that a confined Python compiled: for its environment, and for the next."""

import _imp
import contextlib
import hashlib
import importlib.machinery
import marshal
import os
import sys
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from .confinement import refuses_writes
from .files import user_cache, write_atomic

FOLDER = "ENVSOLVE_BYTECODE"
SHARED = "ENVSOLVE_SHARED_BYTECODE"


def shared_folder() -> Path:
    return user_cache() / "bytecode"


def main(folder: str, module: str, *words: str) -> None:
    """Inside: run a module of the probe."""
    copy_to(folder)
    os.environ[FOLDER] = folder
    importlib.import_module("." + module, __package__).main(*words)


def _hand_over(folder: str, name: str, place: str, data: bytes) -> None:
    file = os.path.join(folder, hashlib.sha1(os.fsencode(place)).hexdigest())
    with contextlib.suppress(OSError):
        Path(f"{file}.{os.getpid()}").write_bytes(os.fsencode(place) + b"\0" + data)
        os.replace(f"{file}.{os.getpid()}", f"{file}.{name}")


def copy_to(folder: str) -> None:
    """The packages' bytecode goes to `folder` too, and no other is written."""
    loader: Any = importlib.machinery.SourceFileLoader
    write, translate = loader.set_data, loader.source_to_code
    shared = os.environ.get(SHARED)

    def set_data(loader: object, path: str, data: bytes, **mode: object) -> None:
        if path.startswith(os.path.join(sys.prefix, "")):
            _hand_over(folder, "bytecode", path, data)
            if not refuses_writes():
                write(loader, path, data, **mode)

    def source_to_code(loader: Any, data: Any, path: Any, *args: Any, **options: Any) -> Any:
        inside = str(path).partition("site-packages" + os.sep)[2]
        if options or sys.flags.optimize or not (shared and inside and isinstance(data, bytes)):
            return translate(loader, data, path, *args, **options)
        place = f"{inside.partition(os.sep)[0]}/{hashlib.sha256(MAGIC_NUMBER + data).hexdigest()}"
        try:
            code = marshal.loads(loader.get_data(os.path.join(shared, place)))
            _imp._fix_co_filename(code, str(path))  # type: ignore[attr-defined]
        except (OSError, EOFError, ValueError, TypeError):
            code = translate(loader, data, path, *args)
            _hand_over(folder, "code", place, marshal.dumps(code))
        return code

    loader.set_data, loader.source_to_code = set_data, source_to_code
    # Many images set PYTHONDONTWRITEBYTECODE, and each run would then compile torch anew.
    sys.dont_write_bytecode = False


def keep(folder: str, prefix: str) -> None:
    """Outside: put it where Python looks for it, and where other environments do."""
    for kind, top, pattern in (
        ("bytecode", Path(prefix), "__pycache__/*.pyc"),
        ("code", shared_folder(), "bytecode/*/*"),
    ):
        for file in Path(folder).glob(f"*.{kind}"):
            with contextlib.suppress(OSError):
                name, _, data = file.read_bytes().partition(b"\0")
                file.unlink()
                path = Path(os.path.normpath(top / os.fsdecode(name)))
                if top in path.parents and path.match(pattern):
                    write_atomic(path, data)
