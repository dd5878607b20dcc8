"""What envsolve keeps for all repos: compiled objects and bytecode, and dependencies' sources."""

import time
from pathlib import Path

from envsolve.index import downloads
from envsolve.model.values import Value
from envsolve.probe import bytecode
from envsolve.probe.shim import caching
from envsolve.setup import cleaning, removing


class Part(Value, frozen=True):
    name: str
    path: str
    entries: int
    bytes: int


def _entries() -> dict[str, tuple[Path, list[Path]]]:
    objects, fetched = caching.folder(), downloads.cache_folder()
    return {
        "objects": (objects, list(objects.glob("[0-9a-f]" * 32))),
        "bytecode": (bytecode.shared_folder(), list(bytecode.shared_folder().glob("*"))),
        "sources": (fetched, list(fetched.glob("[!.]*"))),
    }


def parts() -> list[Part]:
    return [
        Part(name, str(folder), len(paths), sum(cleaning.measured(path).bytes for path in paths))
        for name, (folder, paths) in _entries().items()
    ]


def prune(days: float, keep_bytes: float) -> int:
    """Remove what was last used over `days` ago, then the oldest until the rest fits."""
    found = [(path.lstat().st_mtime, path) for _, paths in _entries().values() for path in paths]
    kept = freed = 0
    for used, path in sorted(found, reverse=True):
        size = cleaning.measured(path).bytes
        kept += size
        if kept > keep_bytes or used <= time.time() - days * 86_400:
            removing.delete(path)
            freed += size
    return freed
