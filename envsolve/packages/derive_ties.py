"""Read from a package's wheels which torch each of its releases pins."""

import datetime
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from msgspec.structs import replace

from envsolve.index.listings import Release, installs_on
from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage, ReleaseRange
from envsolve.kb.schema.toolchain import When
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


def _ranges(name: str, since: str, reader: WheelReader, kb: Knowledge) -> Iterator[ReleaseRange]:
    wheels = [
        wheel
        for wheel in reader.wheels(name)
        if "linux-64" in torch_wheels.platforms(wheel) or wheel.filename.endswith("-any.whl")
        if wheel.version > parse(since)
    ]
    releases = [list(group) for _, group in groupby(wheels, lambda wheel: wheel.version)]
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda release: _fit(release, reader, kb), releases)
        for when, run in groupby(zip(fits, releases, strict=True), lambda pair: pair[0]):
            first, *_, last = [release[0] for _, release in run] * 2
            if when:
                since, version = str(first.version), str(last.version)
                yield ReleaseRange(since=since, version=version, date=first.date, when=when)


def with_new_releases(
    package: CompanionPackage, reader: WheelReader, kb: Knowledge
) -> CompanionPackage:
    """Return the entry with the releases that came after its last."""
    ranges = [known for known in package.releases if known.version]
    for new in _ranges(package.name, ranges[-1].version if ranges else "0", reader, kb):
        if ranges and ranges[-1].when == new.when:
            ranges[-1] = replace(ranges[-1], version=new.version)
        else:
            ranges.append(new)
    return replace(package, releases=tuple(ranges) or package.releases)
