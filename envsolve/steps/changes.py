"""Telling that nothing has changed since some work was done. Written by envsolve."""

import json
import os
from pathlib import Path
from typing import Dict, Iterable, List, Optional

from . import leftovers
from .context import REPO, STATE
from .packages import installed
from .tools import fingerprint, write_atomic

Stamps = Dict[str, Optional[List[int]]]
_BUILT_AGAINST = ("torch", "numpy", "cython", "pybind11")
_FLAGS = ("CFLAGS", "CXXFLAGS", "LDFLAGS")


def stamps(paths: Iterable[object]) -> Stamps:
    return {str(path): leftovers.stamp_of(Path(os.path.realpath(str(path)))) for path in paths}


def sources() -> Stamps:
    return stamps(leftovers.sources(REPO))


class Work:
    """`inputs` are taken before it starts, so that an edit made meanwhile is seen the next time."""

    def __init__(self, kind: str, what: object, inputs: Stamps) -> None:
        self._record = STATE / "work" / f"{kind}-{fingerprint(what)}.done"
        self._inputs = fingerprint(
            inputs, list(map(installed().get, _BUILT_AGAINST)), list(map(os.environ.get, _FLAGS))
        )
        self.read = self._record.with_suffix(".read")  # compilers add the files that they read
        self._record.parent.mkdir(parents=True, exist_ok=True)

    def is_done(self) -> bool:
        if not self._record.exists():
            return False
        inputs, files, packages = json.loads(self._record.read_text(encoding="utf-8"))
        whole = installed().keys() >= set(packages)
        return bool(inputs == self._inputs and whole and stamps(files) == files)

    def begin(self) -> None:
        if self._record.exists():
            self._record.unlink()

    def end(self, made: Iterable[Path]) -> None:
        read = os.fsdecode(self.read.read_bytes()).splitlines() if self.read.exists() else []
        files = stamps({*read, *map(str, made)})
        write_atomic(self._record, json.dumps([self._inputs, files, list(installed())]).encode())
