"""Versions, with cached parsing: the solver asks the same few questions many times."""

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
    """Tell whether `version` is inside the PEP 440 `spec`. An empty spec admits everything."""
    return specifier(spec).contains(parse(version), prereleases=True)


def minor(version: str) -> str:
    """Return `2.1` for `2.1.2`."""
    parsed = parse(version)
    return f"{parsed.major}.{parsed.minor}"


def sort_key(version: str) -> Version:
    """Parse a version without its label, such as +cu118. An invalid one counts as 0."""
    try:
        return parse(version.partition("+")[0])
    except InvalidVersion:
        return parse("0")
