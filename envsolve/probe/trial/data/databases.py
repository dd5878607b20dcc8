"""LMDB. A key's words say what it holds."""

import os
import re
from os.path import isdir, lexists  # before `folders` hooks them
from typing import Any, Callable, Iterator, Tuple

from ...confinement.patching import replace
from .. import run
from . import media, paths


class _Database:
    """An environment, a transaction and a cursor in one."""

    def __init__(self, path: str) -> None:
        self._path = path

    def begin(self, *args: Any, **named: Any) -> "_Database":
        return self

    def close(self, *args: Any) -> None:
        pass

    __enter__, cursor, __exit__ = begin, begin, close

    def stat(self) -> Any:
        return {"entries": paths.count()}

    def __iter__(self) -> Iterator[Tuple[bytes, bytes]]:
        return ((name.encode(), self.get(name.encode())) for name in paths.names())

    def iternext(self, keys: bool = True, values: bool = True) -> Iterator[Any]:
        return (pair if keys and values else pair[not keys] for pair in self)

    def get(self, key: bytes, default: Any = None) -> bytes:
        name = key.decode()
        if re.search("(?i)num|len|count", name):
            return b"%d" % paths.count()
        if re.search("(?i)label|text", name):
            return b"%d" % (paths.index(name) % 2)
        with open(media.picture(os.path.join(self._path, name), run.own_frame()), "rb") as file:
            return file.read()


def hook(lmdb: Any) -> None:
    def open_(call: Callable[..., Any], path: Any, *args: Any, **named: Any) -> Any:
        full = paths.of(path)
        is_absent = paths.is_empty(full) if isdir(full) else not lexists(full)
        if not (named.get("readonly") and run.own_frame() and is_absent):
            return call(path, *args, **named)
        paths.invent(full, "an LMDB")
        return _Database(full)

    replace(lmdb, "open", open_)
