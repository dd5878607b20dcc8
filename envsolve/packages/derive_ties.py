"""Derive knowledge/packages/companions.json from a package index.

    python -m envsolve.packages.derive_ties knowledge/packages/companions.json [NAME ...]

reads which torch each release of those packages pins; by default, of those that the file holds.
"""

import datetime
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import msgspec

from envsolve.index.listings import PackageIndex, Release, installs_on
from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage, ReleaseRange
from envsolve.kb.schema.toolchain import When
from envsolve.kb.tables import FORMAT, read_file
from envsolve.model.files import write_atomic
from envsolve.model.versions import admits, parse
from envsolve.packages import torch_wheels
from envsolve.packages.wheels import WheelReader


def _fit(wheels: list[Release], reader: WheelReader, kb: Knowledge) -> When | None:
    """Return what one release fits. Where it allows several torches, it was built for its day's."""
    needs = torch_wheels.requirements(reader.read(wheels[0], torch_wheels.METADATA))
    specs = [str(need.specifier) for need in needs if need.name == "torch"]
    day = wheels[0].date or datetime.date.max
    allowed = [t for t in kb.torches.values() if specs and admits(specs[0], t.version)]
    timely = [t.version for t in allowed if t.date <= day] or [t.version for t in allowed[:1]]
    torch = max(timely, key=parse, default="")
    where = (torch, "pypi", "linux-64")
    cuda = next((b.cuda for b in kb.torch_builds if (b.version, b.origin, b.platform) == where), "")
    tags = {tag for wheel in wheels for tag in wheel.tags}
    pythons = [
        python
        for python in kb.pythons
        if installs_on(tags, "linux-64", python)
        and admits(wheels[0].link.requires_python or "", f"{python}.99")
    ]
    if not (cuda and pythons):
        return None
    python = f">={pythons[0]},<={pythons[-1]}"
    if wheels[0].filename.endswith("-any.whl") and not specs[0].startswith("=="):
        return When(torch=f"<={torch}", python=python)  # only its dependencies are built for one
    return When(torch=f"=={torch}", torch_cuda=f"=={parse(cuda).major}.*", python=python)


def _ranges(name: str, reader: WheelReader, kb: Knowledge) -> Iterator[ReleaseRange]:
    wheels = [
        wheel
        for wheel in reader.wheels(name)
        if "linux-64" in torch_wheels.platforms(wheel) or wheel.filename.endswith("-any.whl")
    ]
    releases = [list(group) for _, group in groupby(wheels, lambda wheel: wheel.version)]
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda release: _fit(release, reader, kb), releases)
        for when, run in groupby(zip(fits, releases, strict=True), lambda pair: pair[0]):
            first, *_, last = [release[0] for _, release in run] * 2
            if when:
                since, version = str(first.version), str(last.version)
                yield ReleaseRange(since=since, version=version, date=first.date, when=when)


def _encoded(name: str, ranges: Iterator[ReleaseRange]) -> bytes:
    rows = (
        {"since": r.since, "version": r.version, "date": r.date, "when": r.when.terms()}
        for r in ranges
    )
    head = {
        "name": name,
        "route": "plain",
        "leads": True,
        "platforms": ["linux-64", "linux-aarch64"],
        "source": "Requires-Dist and the tags of its wheels on PyPI",
    }
    releases = b",\n".join(map(msgspec.json.encode, rows))
    return b'%s,"releases":[\n%s\n]}' % (msgspec.json.encode(head)[:-1], releases)


def update(path: Path, names: Sequence[str], reader: WheelReader, kb: Knowledge) -> None:
    every = sorted({*names, *(entry.name for entry in read_file(path, CompanionPackage).values())})
    entries = b",\n".join(_encoded(name, _ranges(name, reader, kb)) for name in every)
    write_atomic(path, b'{"format": %d, "entry": [\n%s\n]}\n' % (FORMAT, entries))


if __name__ == "__main__":
    update(Path(sys.argv[1]), sys.argv[2:], WheelReader(PackageIndex.configured()), Knowledge())
