"""Telling that nothing has changed since a check passed. Written by envsolve."""

import os
from typing import Dict, Iterable

from . import products
from .context import REPO, STATE
from .tools import Stamp, fingerprint, stamp_of, write_atomic

Stamps = Dict[str, Stamp]


def stamps(paths: Iterable[object]) -> Stamps:
    return {str(path): stamp_of(os.path.realpath(str(path))) for path in paths}


def sources() -> Stamps:
    return stamps(products.sources(REPO))


class Work:
    """`inputs` are taken before it starts, so that an edit made meanwhile is seen the next time."""

    def __init__(self, kind: str, what: object, inputs: object) -> None:
        self._record = STATE / "work" / f"{kind}-{fingerprint(what)}.done"
        self._inputs = fingerprint(inputs).encode()

    def is_done(self) -> bool:
        return self._record.exists() and self._record.read_bytes() == self._inputs

    def begin(self) -> None:
        if self._record.exists():
            self._record.unlink()

    def end(self) -> None:
        write_atomic(self._record, self._inputs)
