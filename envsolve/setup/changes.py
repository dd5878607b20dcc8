"""Telling that nothing has changed since a check passed."""

import os
from collections.abc import Iterable
from pathlib import Path

from envsolve.model.values import digest
from envsolve.probe import products
from envsolve.probe.files import Stamp, stamp_of, write_atomic


def stamps(paths: Iterable[Path]) -> dict[str, Stamp]:
    return {str(path): stamp_of(os.path.realpath(path)) for path in paths}


def sources(repo: Path) -> dict[str, Stamp]:
    return stamps(products.sources(repo))


class Work:
    """`inputs` are taken before it starts, so that an edit made meanwhile is seen the next time."""

    def __init__(self, state: Path, kind: str, what: object, inputs: object) -> None:
        self._record = state / "work" / f"{kind}-{digest(what)}.done"
        self._inputs = digest(inputs).encode()

    def is_done(self) -> bool:
        return self._record.exists() and self._record.read_bytes() == self._inputs

    def begin(self) -> None:
        self._record.unlink(missing_ok=True)

    def end(self) -> None:
        write_atomic(self._record, self._inputs)
