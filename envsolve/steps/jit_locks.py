"""The files by which torch says that a JIT build is under way. Written by envsolve."""

import contextlib
import os
import time
from pathlib import Path
from typing import Iterator, List


def taken_since(moment: float) -> List[Path]:
    folder, found = os.environ.get("TORCH_EXTENSIONS_DIR"), []
    for lock in Path(folder).glob("*/lock") if folder else ():
        with contextlib.suppress(OSError):
            if lock.stat().st_mtime >= moment:
                found.append(lock)
    return found


@contextlib.contextmanager
def released() -> Iterator[None]:
    """A script that is stopped as it compiles leaves a lock, on which torch would wait for ever."""
    began = time.time()
    try:
        yield
    finally:
        for lock in taken_since(began):
            with contextlib.suppress(OSError):
                lock.unlink()
