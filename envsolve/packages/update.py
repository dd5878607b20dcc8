"""Holding derived facts against the tables, and writing what is new."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from envsolve.index.http import NotFound
from envsolve.kb import Knowledge
from envsolve.kb.schema.frameworks import FrameworkBuild
from envsolve.kb.schema.packages import CompanionPackage
from envsolve.kb.schema.toolchain import (
    Architecture,
    CudaRelease,
    PythonRelease,
    ToolkitRoute,
    TorchBuild,
    TorchRelease,
    When,
)
from envsolve.kb.tables import FORMAT, Entry, read_file, table, table_file
from envsolve.model.files import write_atomic
from envsolve.model.values import Value
from envsolve.model.versions import parse
from envsolve.packages.derive_frameworks import new_builds
from envsolve.packages.derive_ties import with_new_releases
from envsolve.packages.derive_torch import CompilerLimits, Derived
from envsolve.packages.wheels import WheelReader

Entries = dict[str, list[Entry]]

# A table refers only to those before it, so a folder loads after any number of them are written.
KINDS: dict[str, type[Entry]] = {
    "python": PythonRelease,
    "architectures": Architecture,
    "cuda": CudaRelease,
    "toolkits": ToolkitRoute,
    "torch": TorchRelease,
    "torch_builds": TorchBuild,
    "framework_builds": FrameworkBuild,
    "companions": CompanionPackage,
}


class Difference(Value, frozen=True, kw_only=True):
    """An entry that the tables lack (no `field`), or a field in which they differ."""

    table: str
    entry: str
    field: str = ""
    data: object = None
    packages: object = None


def entries(derived: Derived, where: tuple[Path, ...]) -> Entries:
    """Return what the packages say, completed from the tables in `where` where they say nothing."""
    dates = {e.version: e.date for e in table("torch", TorchRelease, where) if not derived.dated}
    releases = [replace(r, date=dates.get(r.version, r.date)) for r in derived.releases]
    cudas = list(_cudas(derived, table("cuda", CudaRelease, where)))
    usable = {e.version for e in (*cudas, *table("cuda", CudaRelease, where))}
    builds = [build for build in derived.builds if build.cuda in usable]
    built = {build.version for build in builds}
    return {
        "python": list(_new_pythons(releases, builds, table("python", PythonRelease, where))),
        "architectures": list(_new_sms(builds, table("architectures", Architecture, where))),
        "cuda": list(cudas),
        "toolkits": list(_pip_routes(derived, usable)),
        "torch": [release for release in releases if release.version in built],
        "torch_builds": list(builds),
    }


def beside_torch(found: Entries, reader: WheelReader, where: tuple[Path, ...]) -> Entries:
    """Return the new releases of each framework, and of the packages that pin their torch."""
    kb = Knowledge(where)
    kb.torches |= {e.key: e for e in found["torch"] if isinstance(e, TorchRelease)}
    builds = (*kb.torch_builds, *(e for e in found["torch_builds"] if isinstance(e, TorchBuild)))
    kb.torch_builds = tuple({build.key: build for build in builds}.values())
    more: Entries = {"framework_builds": [], "companions": []}
    for name in kb.frameworks:
        with suppress(NotFound):  # a mirror may be partial
            more["framework_builds"] += new_builds(name, reader, kb)
    for package in (package for package in kb.companions if package.leads):
        with suppress(NotFound):
            more["companions"].append(with_new_releases(package, reader, kb))
    return more


def _new_pythons(
    releases: list[TorchRelease], builds: list[TorchBuild], known: tuple[PythonRelease, ...]
) -> Iterator[PythonRelease]:
    dates = {release.version: release.date for release in releases}
    seen = {python.version for python in known}
    for build in builds:
        for python in sorted(set(build.pythons) - seen, key=parse):
            seen.add(python)
            source = f"dated by torch {build.version}, the first with wheels for it"
            yield PythonRelease(source=source, version=python, date=dates[build.version])


def _new_sms(builds: list[TorchBuild], known: tuple[Architecture, ...]) -> Iterator[Architecture]:
    sources = {sm: f"a target of torch {build.version}" for build in builds for sm in build.sms}
    for sm in sorted(sources.keys() - {architecture.sm for architecture in known}):
        yield Architecture(source=sources[sm], sm=sm, family="unknown")


def _cudas(derived: Derived, known: tuple[CudaRelease, ...]) -> Iterator[CudaRelease]:
    by_version = {release.version: release for release in known}
    for gates in derived.gates:
        release = by_version.get(gates.cuda) or _new_cuda(gates, derived, known)
        if release:
            yield replace(
                release, gcc_max=gates.gcc_max, msvc_min=gates.msvc_min, msvc_max=gates.msvc_max
            )


def _new_cuda(
    gates: CompilerLimits, derived: Derived, known: tuple[CudaRelease, ...]
) -> CudaRelease | None:
    """Describe a new CUDA. No header lists its targets or driver, so they are the last one's.

    A new major drops targets: it is credited only with those that torch was compiled for.
    """
    older = [release for release in known if parse(release.version) < parse(gates.cuda)]
    if not older:
        return None
    before = max(older, key=lambda release: parse(release.version))
    sms = {sm for b in derived.builds if b.cuda == gates.cuda for sm in b.sms}
    if parse(before.version).major == parse(gates.cuda).major:
        sms.update(before.sms)
    source = f"{gates.source}; unchecked: driver and standard as in CUDA {before.version}"
    return (
        replace(before, version=gates.cuda, sms=tuple(sorted(sms)), source=source) if sms else None
    )


def _pip_routes(derived: Derived, usable: set[str]) -> Iterator[ToolkitRoute]:
    # Before 13.0.3 the nvcc extra leaves crt and nvvm unpinned, and ptxas rejects a newer nvvm's
    # output. cuRAND is here because torch stopped depending on it in 2.15.
    for cuda, platforms in derived.pip_toolkits.items():
        if cuda in usable:
            yield ToolkitRoute(
                source="the cuda-toolkit and nvidia-cuda-nvcc listings on PyPI",
                cuda=cuda,
                origin="pypi",
                platforms=platforms,
                packages=(f"cuda-toolkit[nvcc,crt,nvvm,cccl,cudart,curand]=={cuda}.*",),
                libraries=(f"cuda-toolkit[cublas,cusparse,cusolver]=={cuda}.*",),
            )


def differences(found: Entries, where: tuple[Path, ...]) -> list[Difference]:
    result = []
    for name, kind in KINDS.items():
        known = {entry.key: entry for entry in table(name, kind, where)}
        for entry in found.get(name, ()):
            if entry.key not in known:
                result.append(Difference(table=name, entry=_label(entry.key)))
                continue
            result += [
                Difference(table=name, entry=_label(entry.key), field=field, data=a, packages=b)
                for field, a, b in _changes(known[entry.key], entry)
            ]
    return result


def _changes(old: Entry, new: Entry) -> list[tuple[str, object, object]]:
    if isinstance(old, CompanionPackage) and isinstance(new, CompanionPackage):
        last = old.releases[-1].version, new.releases[-1].version
        return [("last release", *last)] if old.releases != new.releases else []
    fields = ((field, value, getattr(new, field)) for field, value in asdict(old).items())
    return [(field, a, b) for field, a, b in fields if a != b and field != "source"]


def _label(key: object) -> str:
    return " ".join(map(_label, key)) if isinstance(key, tuple) else str(key)


def write(found: Entries, folder: Path, beneath: tuple[Path, ...]) -> None:
    """Bring `folder`'s JSON tables up to date. What `beneath` already says is left to it.

    Entries that the index no longer lists are kept, since a mirror may be partial, and so is
    anything that the folder's own TOML tables say.
    """
    for name, kind in KINDS.items():
        path, written = (table_file(folder, name + end, kind) for end in (".json", ".toml"))
        base = {entry.key: entry for entry in table(name, kind, beneath)}
        rows = {key: entry for key, entry in read_file(path, kind).items() if key not in base}
        for entry in found[name]:
            if entry.key not in base or _changes(base[entry.key], entry):
                rows[entry.key] = entry
        for key in read_file(written, kind):
            rows.pop(key, None)
        if rows or path.exists():
            write_atomic(path, encode_table(rows.values()))


def encode_table(rows: Iterable[Entry]) -> bytes:
    """Encode a table with one entry or range a line and no defaults, for short diffs."""
    lines = []
    for entry in rows:
        row = _without_defaults(entry)
        row["source"] = row.pop("source")
        lines.append(msgspec.json.encode(row).replace(b'{"since"', b'\n{"since"'))
    return b'{"format": %d, "entry": [\n%s\n]}\n' % (FORMAT, b",\n".join(lines))


def _without_defaults(value: msgspec.Struct) -> dict[str, object]:
    row: dict[str, object] = {}
    for field in msgspec.structs.fields(value):
        own = getattr(value, field.name)
        if own != (field.default_factory() if callable(field.default_factory) else field.default):
            row[field.name] = own.terms() if isinstance(own, When) else own
    if isinstance(value, CompanionPackage):
        row["releases"] = list(map(_without_defaults, value.releases))
    return row
