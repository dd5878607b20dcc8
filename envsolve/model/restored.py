"""The files by which an environment restores old names and behaviour."""

from collections.abc import Iterator
from importlib import resources
from typing import Any

from envsolve.probe.restored.authors import lines

PACKAGE = "_envsolve_compat"
# Only one libstdc++ is loaded in a process, and the system's may be too old for conda's.
PRELOAD = (
    "00-envsolve-libstdcxx.pth",
    b"import os, sys; p = os.path.join(sys.prefix, 'lib', 'libstdc++.so.6'); "
    b"os.path.exists(p) and __import__('_ctypes').dlopen(p)\n",
)
START = (
    f"{PACKAGE}.pth",
    f"import {PACKAGE}.table as t, {PACKAGE}; {PACKAGE}.start(t.ROWS, t.ERAS)\n".encode(),
)


def probe_files(package: str = "") -> Iterator[tuple[str, bytes]]:
    """Yield the path and text of each of the probe's modules, or of one of its packages'."""
    top = resources.files("envsolve.probe")
    folders = [("", top / package if package else top)]
    for start, folder in folders:
        for file in folder.iterdir():
            if file.is_dir() and file.name != "__pycache__":
                folders.append((f"{start}{file.name}/", file))
            elif file.name.endswith(".py"):
                yield start + file.name, file.read_bytes()


def modules(rows: list[Any], eras: list[list[str]], record: bytes) -> list[tuple[str, bytes]]:
    """Return the files inside PACKAGE."""
    table = f"ROWS = {rows!a}\nERAS = {eras!a}\n"
    return [*probe_files("restored"), (lines.RECORD, record), ("table.py", table.encode())]
