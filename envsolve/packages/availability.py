"""Whether each package that a plan can name is on the index or channel that it is taken from."""

import asyncio
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import get_args

import rattler
from packaging.requirements import Requirement
from rattler.exceptions import GatewayError
from rattler.networking import AuthenticationMiddleware

from envsolve.index import reach
from envsolve.index.channels import channel_url
from envsolve.index.listings import PackageIndex, Release, installs_on, links_at, releases_among
from envsolve.kb import Knowledge
from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.values import Origin, Platform, Value
from envsolve.model.versions import admits, between


class Named(Value, frozen=True):
    """A package as a plan would ask for it."""

    table: str
    spec: str
    source: Origin
    place: str = ""  # a conda channel, or the URL of an index or page; empty for PyPI
    platform: Platform | None = None  # with none, any file of the release will do
    python: str = ""
    confirmed: bool = True  # whether the knowledge claims to have seen it there

    @property
    def conda(self) -> bool:
        return self.source in ("conda-forge", "nvidia")


class Report(Value, frozen=True):
    found: int
    missing: tuple[Named, ...]
    unreached: tuple[str, ...]  # each place that gave no answer, or serves nothing for a platform


def named(kb: Knowledge) -> Iterator[Named]:
    """Yield the packages to look for: not those from git, nor PyPI's torch, which is read whole."""
    yield from _toolchain(kb)
    yield from _torch(kb)
    yield from _packages(kb)


def _toolchain(kb: Knowledge) -> Iterator[Named]:
    def forge(table: str, spec: str, platform: Platform = "linux-64") -> Named:
        confirmed = platform == "linux-64"  # the only one that the knowledge was compared with
        return Named(table, spec, "conda-forge", "conda-forge", platform, "", confirmed)

    parts = {part.name for part in kb.toolkit_parts}
    for route in kb.toolkits:
        source: Origin = "conda-forge" if route.channel == "conda-forge" else route.origin
        for platform in route.platforms:
            own = platform if route.channel else None  # pip's is a metapackage
            for spec in (*route.packages, *route.libraries, *kb.parts(parts, route, platform)):
                yield Named("toolkits", spec, source, route.channel, own, "", route.confirmed)
    for build in kb.torch_builds:
        yield from (forge("python", f"python={v}", build.platform) for v in build.pythons)
    for compiler in (c for c in kb.compilers if c.name == "gcc"):
        for platform in compiler.platforms:
            yield forge("compilers", f"gxx_{platform}={compiler.version}", platform)
            yield forge("defaults", f"sysroot_{platform}<={kb.default('sysroot')}", platform)
    for platform in get_args(Platform):
        for spec in ("pip", kb.default("uv"), *kb.default("offline-tools").split()):
            yield forge("defaults", spec, platform)
    yield from (Named("defaults", name, "pypi") for name in kb.default("build-tools").split())
    for pin in kb.pins:
        spec = pin.package + pin.spec
        yield forge("pins", spec) if pin.conda else Named("pins", spec, "pypi")


def _torch(kb: Knowledge) -> Iterator[Named]:
    for build in (b for b in kb.torch_builds if b.origin != "pypi"):
        index = f"{kb.default('torch-index')}/{build.variant}"
        place = index if build.origin == "pytorch" else "conda-forge"
        for python in build.pythons:
            for name in ("torch", "torchvision", "torchaudio"):
                if version := kb.version_with(name, build, python):
                    spec = build.spec(name, version)
                    yield Named("torch_builds", spec, build.origin, place, build.platform, python)


def _packages(kb: Knowledge) -> Iterator[Named]:
    conda = [("headers", header.package) for header in kb.headers]
    conda += [("libraries", spec) for library in kb.libraries for spec in library.conda]
    conda += [("sonames", entry.conda) for entry in kb.sonames]
    conda += [("imports", entry.conda) for entry in kb.imports if entry.conda]
    pypi = [("build_imports", entry.package) for entry in kb.build_imports]
    companions = {package.name for package in kb.companions}
    pypi += [
        ("imports", e.name) for e in kb.imports if not (e.url or e.conda or e.name in companions)
    ]
    pypi += [("undeclared", entry.needs) for entry in kb.undeclared]
    pypi += [("build_tools", line) for e in kb.build_tools for line in (*e.constraints, *e.helpers)]
    pypi += [("family_releases", f"{r.name}=={r.version}") for r in kb.member_releases if r.wheel]
    pypi += [("substitutes", entry.by) for entry in kb.substitutes]
    paged = {name for page in kb.pages if not page.same_release for name in page.versions}
    for package in kb.companions:
        for release in package.releases:
            conda += [("companions", spec) for spec in release.conda]
            route = release.route or package.route
            if route not in ("git", "torch") and not (route == "wheel" and package.name in paged):
                pypi.append(("companions", (release.distribution or package.name) + release.spec))
    yield from (Named(table, spec, "pypi") for table, spec in pypi if spec)
    for table, spec in conda:
        if spec:
            yield Named(table, spec, "conda-forge", "conda-forge", "linux-64")
    for page in kb.pages:
        builds = (
            b for b in kb.torch_builds if b.cuda in page.cudas and admits(page.torch, b.version)
        )
        for build in builds:
            python = next((one for one in build.pythons if admits(page.python, one)), "")
            for name, versions in page.versions.items():
                places = page.places(name, versions[-1], build.version, build.cuda, python)
                spec = (page.distribution.format_map(places) or name) + between(*versions)
                yield Named("wheel_pages", spec, "vendor", page.url.format_map(places))


def check(packages: Set[Named], pypi: PackageIndex) -> Report:
    """Look for each package. `pypi` is PyPI or its mirror."""
    groups: dict[tuple[Origin, str, Platform | None], list[Named]] = {}
    for package in sorted(packages, key=str):
        key = package.source, package.place, package.platform if package.conda else None
        groups.setdefault(key, []).append(package)
    found, missing, unreached = 0, [], []
    for (source, place, platform), group in groups.items():
        where = " for ".join(filter(None, (place or "PyPI", platform)))
        events.quiet_step(f"Looking for {len(group)} packages on {where}")
        try:
            if platform:
                there = asyncio.run(_on_channel(group, channel_url(place), platform))
            elif source == "pypi" and not pypi.releases("pip"):
                there = []  # a mirror of a few packages cannot speak for PyPI
            else:
                there = _on_index(group, PackageIndex(place or pypi.url, pypi.client))
        except (EnvsolveError, GatewayError):
            there = []
        if not there:
            unreached.append(where)
            continue
        found += sum(there)
        missing += [package for package, seen in zip(group, there, strict=True) if not seen]
    return Report(found, tuple(missing), tuple(unreached))


async def _on_channel(group: list[Named], url: str, platform: Platform) -> list[bool]:
    specs = [rattler.MatchSpec(package.spec) for package in group]
    gateway = rattler.Gateway(client=rattler.Client([AuthenticationMiddleware()]))
    names = sorted({spec.name.normalized for spec in specs})
    listed = await gateway.query([url], [platform, "noarch"], names, recursive=False)
    records: dict[str, list[rattler.RepoDataRecord]] = {name: [] for name in names}
    for record in (record for records in listed for record in records):
        records[record.name.normalized].append(record)
    if not any(record.subdir == platform for own in records.values() for record in own):
        return []
    return [
        any(
            spec.matches(record)
            and (not package.python or f"py{package.python.replace('.', '')}" in record.file_name)
            for record in records[spec.name.normalized]
        )
        for package, spec in zip(group, specs, strict=True)
    ]


def _on_index(group: list[Named], index: PackageIndex) -> list[bool]:
    if index.url.endswith(".whl"):
        reach.begin_file(index.url, index.client)
        return [True] * len(group)
    page = links_at(index.url, index.client) if group[0].source == "vendor" else None

    @cache
    def releases(name: str) -> list[Release]:
        return index.releases(name) if page is None else releases_among(page, name)

    def is_there(package: Named) -> bool:
        wanted = Requirement(package.spec)
        if page is None and not wanted.specifier:
            return index.has(wanted.name)
        return any(
            not release.link.yanked
            and wanted.specifier.contains(release.version, prereleases=True)
            and (
                not package.platform or installs_on(release.tags, package.platform, package.python)
            )
            for release in releases(wanted.name)
        )

    first = is_there(group[0])  # alone, so that a server that is down is asked once
    with ThreadPoolExecutor(4) as pool:
        return [first, *pool.map(is_there, group[1:])]
