"""The files by which torch says that a JIT build is under way."""

import contextlib
import time
from pathlib import Path
from typing import Iterator, List, Optional


def taken_since(moment: float, folder: Optional[str]) -> List[Path]:
    found = []
    patterns = ("*/lock", "*/*/lock")  # a script may keep a folder for each state of its sources
    for lock in (p for each in patterns if folder for p in Path(folder).glob(each)):
        with contextlib.suppress(OSError):
            if lock.stat().st_mtime >= moment:
                found.append(lock)
    return found


@contextlib.contextmanager
def released(folder: Optional[str]) -> Iterator[None]:
    """A script that is stopped as it compiles leaves a lock, on which torch would wait for ever."""
    began = time.time()
    try:
        yield
    finally:
        for lock in taken_since(began, folder):
            with contextlib.suppress(OSError):
                lock.unlink()
