"""Solving the conda packages, and writing them as conda-lock.yml and as an explicit list."""

import asyncio
import graphlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import yaml

from envsolve.index.channels import ANACONDA, channel_urls
from envsolve.locking.own_conda import match_specs
from envsolve.locking.tools import failure, find, glibc_minor, run
from envsolve.model.plan import Plan
from envsolve.model.private import redacted
from envsolve.model.requirements import channels_for
from envsolve.model.target import MACHINES
from envsolve.model.values import Value

_NETWORK = "Check the network and the channel's mirror in .condarc."
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Record(Value, frozen=True, kw_only=True):
    """A package as conda-lock.yml holds it."""

    name: str
    version: str
    manager: str = "conda"
    platform: str
    dependencies: dict[str, str]
    url: str
    hash: dict[str, str]
    category: str = "main"
    optional: bool = False

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def spec(self) -> str:
        """A match spec of this very build, as conda, mamba and rattler all read it."""
        build = self.file.rpartition("-")[2].removesuffix(".conda").removesuffix(".tar.bz2")
        return f"{self.name}={self.version}={build}"


def read(text: str) -> list[Record]:
    """Return the records of a conda-lock.yml. A damaged one has no pins to keep."""
    try:
        return msgspec.convert(yaml.load(text, _LOADER)["package"], list[Record])
    except (yaml.YAMLError, msgspec.ValidationError, TypeError, KeyError):
        return []


def solve_with_rattler(plan: Plan, old: Sequence[str], scratch: Path) -> list[Record]:
    """The `old` pins stay wherever they can."""
    import rattler
    from rattler.exceptions import GatewayError, SolverError
    from rattler.networking import AuthenticationMiddleware

    channels = channel_urls(channels_of(plan))
    platforms = [rattler.Subdir(plan.platform), rattler.Subdir("noarch")]
    virtual = []
    for name, text in _virtual_packages(plan).items():
        version, _, build = text.partition(" ")
        parts = rattler.PackageName(name), rattler.Version(version)
        virtual.append(rattler.GenericVirtualPackage(*parts, rattler.BuildString(build or "0")))

    async def solve() -> list[rattler.RepoDataRecord]:
        gateway = rattler.Gateway(client=rattler.Client([AuthenticationMiddleware()]))
        listed = await gateway.query(channels, platforms, match_specs(old), recursive=False)
        return await rattler.solve(
            channels,
            match_specs(plan.recipe.conda),
            gateway=gateway,
            platforms=platforms,
            locked_packages=list({r.name.normalized: r for x in listed for r in x}.values()),
            virtual_packages=virtual,
            channel_priority=rattler.ChannelPriority.Flexible,  # as conda has it in setup
        )

    try:
        solved = asyncio.run(solve())
    except GatewayError as error:
        raise failure(
            f"cannot read {redacted(', '.join(channels))}", str(error), _NETWORK
        ) from None
    except SolverError as error:
        hint = "Check that your mirror holds these packages, or resolve with other --sources."
        raise failure("the conda packages cannot be solved", str(error), hint) from None
    return [
        Record(
            name=r.name.normalized,
            version=str(r.version),
            platform=plan.platform,
            dependencies=_dependencies(r.depends),
            url=r.url,
            hash={n: h.hex() for n, h in (("md5", r.md5), ("sha256", r.sha256)) if h},
        )
        for r in solved
    ]


def solve_with_conda_lock(plan: Plan, old: Sequence[str], scratch: Path) -> list[Record]:
    program = find("conda-lock", hint="Install envsolve's `engines` extra, or drop --conda-engine.")
    # Told of none, conda-lock downloads a conda, and a table of PyPI names that is not needed here.
    conda = find("micromamba", "mamba", "conda", hint="conda-lock needs one; rattler does not.")
    (scratch / "names.json").write_text("{}")
    virtual = {"subdirs": {plan.platform: {"packages": _virtual_packages(plan)}}}
    (scratch / "virtual.yml").write_text(yaml.safe_dump(virtual))
    channels = [*channel_urls(channels_of(plan)), "nodefaults"]
    command = [program, "lock", "--file", "wanted.yml", "--platform", plan.platform]
    command += ["--conda", conda, "--virtual-package-spec", "virtual.yml"]
    command += ["--pypi_to_conda_lookup_file", (scratch / "names.json").as_uri()]
    # It has no preferences, so the old pins that the recipe admits are demanded first.
    for kept in dict.fromkeys((_still_admitted(old, plan.recipe.conda), ())):
        wanted = {"channels": channels, "dependencies": [*plan.recipe.conda, *kept]}
        (scratch / "wanted.yml").write_text(yaml.safe_dump(wanted), encoding="utf-8")
        done = run(command, scratch)
        if done.code == 0:
            records = read((scratch / "conda-lock.yml").read_text(encoding="utf-8"))
            return _reachable(records, plan.recipe.conda)
    raise failure("conda-lock failed", done.stdout + done.stderr, _NETWORK)


def render(plan: Plan, records: Sequence[Record]) -> tuple[str, str]:
    """Return conda-lock.yml and the explicit list, which conda installs in the order given.

    Neither names a mirror. conda fetches a URL as it stands, so behind a mirror the list holds
    exact specs, which each machine looks up where its own configuration says.
    """
    places = {redacted(url): name for name in channels_of(plan) for url in channel_urls((name,))}
    by_name, specs, is_mirrored = {}, {}, False
    for record in records:
        place, subdir, file = redacted(record.url).rsplit("/", 2)
        named = (name for name in places.values() if place.endswith(f"/{name}"))
        channel = redacted(places.get(place) or next(named, plan.recipe.channels[-1]))
        home = channel if "://" in channel else f"{ANACONDA}/{channel}"
        is_mirrored |= home != place
        by_name[record.name] = msgspec.structs.replace(record, url=f"{home}/{subdir}/{file}")
        specs[record.name] = f"{channel}::{record.spec}"
    metadata = {
        "content_hash": {plan.platform: plan.digest},
        "channels": [{"url": redacted(c), "used_env_vars": []} for c in channels_of(plan)],
        "platforms": [plan.platform],
        "sources": ["environment.yml"],
    }
    packages = msgspec.to_builtins([by_name[name] for name in sorted(by_name)])
    document = {"version": 1, "metadata": metadata, "package": packages}
    order = _install_order(by_name)
    if is_mirrored:
        lines = [specs[name] for name in order]
    else:
        lines = ["@EXPLICIT", *(_with_checksum(by_name[name]) for name in order)]
    explicit = "".join(f"{line}\n" for line in (f"# platform: {plan.platform}", *lines))
    return yaml.dump(document, Dumper=_DUMPER, sort_keys=False), explicit


def _with_checksum(record: Record) -> str:
    checksum = record.hash.get("md5") or record.hash.get("sha256")
    return f"{record.url}#{checksum}" if checksum else record.url


def _install_order(records: dict[str, Record]) -> list[str]:
    needs = {n: sorted(records[n].dependencies.keys() & records.keys()) for n in sorted(records)}
    if "pip" in needs.get("python", ()):
        needs["python"].remove("pip")
    while True:
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            first, second, *_ = error.args[1]
            needs[second].remove(first)


def _virtual_packages(plan: Plan) -> dict[str, str]:
    """Return the version of each, with any build after a space."""
    packages = {"__archspec": "1 " + MACHINES.get(plan.platform, "x86_64")}
    if plan.platform == "win-64":
        packages |= {"__win": "10"}
    else:
        packages |= {"__unix": "0", "__linux": "5.10", "__glibc": f"2.{glibc_minor(28, plan)}"}
    if plan.recipe.cuda_virtual:
        packages["__cuda"] = plan.recipe.cuda_virtual
    return packages


def _name(spec: str) -> str:
    return re.split(r"[\s<>=!~\[]", spec.rpartition("::")[2], maxsplit=1)[0].lower()


def _dependencies(specs: Iterable[str]) -> dict[str, str]:
    return {_name(spec): spec[len(_name(spec)) :].strip() for spec in sorted(specs)}


def _still_admitted(old: Sequence[str], specs: Sequence[str]) -> tuple[str, ...]:
    from rattler import MatchSpec, Version, VersionSpec

    ranges = {_name(spec): VersionSpec(MatchSpec(spec).version or "*") for spec in specs}
    pins = ((pin, *pin.split("=")[:2]) for pin in old)
    return tuple(p for p, name, v in pins if name not in ranges or ranges[name].matches(Version(v)))


def _reachable(records: Sequence[Record], specs: Iterable[str]) -> list[Record]:
    """Drop the old pins that nothing needs any more."""
    remaining = {record.name: record for record in records}
    names = [_name(spec) for spec in specs]
    kept = []
    while names:
        if record := remaining.pop(names.pop(), None):
            kept.append(record)
            names += record.dependencies
    return kept


def channels_of(plan: Plan) -> tuple[str, ...]:
    return channels_for(plan.recipe.channels, plan.recipe.conda)
