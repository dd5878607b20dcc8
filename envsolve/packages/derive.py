"""Derive knowledge/packages/wheels.json from a package index.

    python -m envsolve.packages.derive knowledge/packages/wheels.json [NAME ...]

reads one listing for each name, by default for each that the file holds.
"""

import datetime
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from envsolve.index.listings import PackageIndex, Release
from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import Wheels, WheelSpan
from envsolve.kb.tables import read_file
from envsolve.model.files import write_atomic
from envsolve.packages.torch_wheels import installable
from envsolve.packages.update import encode_table
from envsolve.packages.wheels import WheelReader


def derive(name: str, wheels: Sequence[Release], pythons: Iterable[str]) -> list[Wheels]:
    """Return one entry for each platform that `wheels`, oldest first, cover."""
    entries = []
    for platform in ("linux-64", "linux-aarch64", "win-64"):
        spans: dict[str, WheelSpan | None] = {
            python: _span(served, wheels[-1])
            for python in pythons
            if (served := [wheel for wheel in wheels if installable([wheel], platform, [python])])
        }
        if spans:
            source = "its listing on PyPI"
            entries.append(Wheels(source=source, name=name, platforms=(platform,), pythons=spans))
    return entries


def _span(wheels: list[Release], newest: Release) -> WheelSpan:
    first, last = wheels[0].version, wheels[-1].version
    dates: list[datetime.date] = [w.date for w in wheels if w.version == first and w.date]
    return WheelSpan(
        str(first), "" if last == newest.version else str(last), min(dates, default=None)
    )


def update(path: Path, names: Sequence[str], index: WheelReader, kb: Knowledge) -> None:
    known = list(read_file(path, Wheels).values())
    names = names or sorted({entry.name for entry in known})
    pythons = [release.version for release in kb.pythons.values()]
    entries = [entry for entry in known if entry.name not in names]
    for name in names:
        entries += derive(name, index.wheels(name), pythons)
    write_atomic(path, encode_table(sorted(entries, key=lambda entry: entry.name)))


if __name__ == "__main__":
    update(Path(sys.argv[1]), sys.argv[2:], WheelReader(PackageIndex.configured()), Knowledge())
