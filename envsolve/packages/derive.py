"""Derive knowledge/wheels.json from a package index.

    python -m envsolve.packages.derive knowledge/wheels.json [NAME ...]

reads one listing for each name, by default for each that the file holds.
"""

import datetime
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import platformdirs
from packaging.tags import Tag

from envsolve.files import write_atomic
from envsolve.kb.index import Index, Wheel
from envsolve.kb.schema import PythonRelease
from envsolve.kb.tables import Entry, read_file, table
from envsolve.kb.update import encode_table
from envsolve.packages.catalog import Span, Wheels
from envsolve.values import Platform
from envsolve.versions import parse

_PLATFORMS: dict[Platform, str] = {
    "linux-64": r"manylinux\w*_x86_64",
    "linux-aarch64": r"manylinux\w*_aarch64",
    "win-64": "win_amd64",
}


def derive(name: str, wheels: Sequence[Wheel], pythons: Iterable[str]) -> list[Wheels]:
    """One entry for each platform that `wheels`, oldest first, cover."""
    entries = []
    for platform, pattern in _PLATFORMS.items():
        served: dict[str, list[Wheel]] = defaultdict(list)
        for python in pythons:
            for wheel in wheels:
                tags = (tag for tag in wheel.tags if re.fullmatch(pattern, tag.platform))
                if any(_serves(tag, python) for tag in tags):
                    served[python].append(wheel)
        spans: dict[str, Span | None] = {p: _span(ws, wheels[-1]) for p, ws in served.items()}
        if spans:
            source = "its listing on PyPI"
            entries.append(Wheels(source=source, name=name, platforms=(platform,), pythons=spans))
    return entries


def _serves(tag: Tag, python: str) -> bool:
    if tag.interpreter == "py3":
        return True
    built = re.fullmatch(r"cp3(\d+)", tag.interpreter)
    if not built or tag.abi.endswith("t"):
        return False
    wanted = parse(python).minor
    return int(built[1]) <= wanted if tag.abi == "abi3" else int(built[1]) == wanted


def _span(wheels: list[Wheel], newest: Wheel) -> Span:
    first, last = wheels[0].version, wheels[-1].version
    dates: list[datetime.date] = [w.uploaded for w in wheels if w.version == first and w.uploaded]
    return Span(str(first), "" if last == newest.version else str(last), min(dates, default=None))


def update(path: Path, names: Sequence[str], index: Index) -> None:
    known = list(read_file(path, Wheels).values())
    names = names or sorted({entry.name for entry in known})
    pythons = [release.version for release in table("python", PythonRelease)]
    entries = [entry for entry in known if entry.name not in names]
    for name in names:
        entries += derive(name, index.wheels(name), pythons)
    rows: dict[object, Entry] = {e.key: e for e in sorted(entries, key=lambda e: e.name)}
    write_atomic(path, encode_table(rows))


if __name__ == "__main__":
    pypi = Index("https://pypi.org/simple", platformdirs.user_cache_path("envsolve"))
    update(Path(sys.argv[1]), sys.argv[2:], pypi)
