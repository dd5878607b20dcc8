"""Version comparisons, cached: the solver asks the same few questions many times."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


@cache
def parse(version: str) -> Version:
    return Version(version)


@cache
def specifier(spec: str) -> SpecifierSet:
    return SpecifierSet(spec)


@cache
def admits(spec: str, version: str) -> bool:
    """Whether `version` is inside the PEP 440 `spec`. An empty spec admits everything."""
    return specifier(spec).contains(parse(version), prereleases=True)


def minor(version: str) -> str:
    """`2.1.2` gives `2.1`."""
    parsed = parse(version)
    return f"{parsed.major}.{parsed.minor}"


def arch_name(sm: int) -> str:
    """86 gives `8.6`, as TORCH_CUDA_ARCH_LIST spells it."""
    return f"{sm // 10}.{sm % 10}"


def shown(spec: str) -> str:
    """A spec as people say it: `==2.1.*` gives `2.1`."""
    return spec.removeprefix("==").removesuffix(".*") if "," not in spec else spec


def named_versions(spec: str) -> list[str]:
    """The releases that a spec mentions."""
    found = []
    for clause in specifier(spec):
        try:
            found.append(parse(clause.version.removesuffix(".*")).base_version)
        except InvalidVersion:
            continue
    return found


@cache
def admits_minor(spec: str, version: str) -> bool:
    """Whether any release of the minor `version` is inside `spec`."""
    named = [v for v in named_versions(spec) if minor(v) == version]
    return any(admits(spec, v) for v in (version, f"{version}.99", *named))
