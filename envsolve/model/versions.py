"""Versions and PEP 440 specs. Parsing is cached: the solver asks the same few questions often."""

import re
from collections.abc import Container
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version


@cache
def parse(version: str) -> Version:
    return Version(version)


@cache
def specifier(spec: str) -> SpecifierSet:
    return SpecifierSet(spec)


@cache
def admits(spec: str, version: str) -> bool:
    """Tell whether `version` is inside the PEP 440 `spec`. An empty spec admits everything.

    The empty version, of what is not installed, is inside no other spec.
    """
    if not version:
        return not spec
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


def both(*specs: str) -> str:
    """Return the spec that all of `specs` make together."""
    return ",".join(dict.fromkeys(part for spec in specs for part in spec.split(",") if part))


def without_labels(spec: str) -> str:
    """Drop each local version, such as +cu118."""
    return re.sub(r"\+[\w.]+", "", spec)


def shown(spec: str) -> str:
    """Return a spec as people say it: `2.1` for `==2.1.*`."""
    return spec.removeprefix("==").removesuffix(".*") if "," not in spec else spec


def exact(spec: str) -> str:
    """Return the one version that `spec` pins, or the empty string."""
    pins = (clause.version for clause in specifier(spec) if clause.operator in ("==", "==="))
    return next((version for version in pins if not version.endswith("*")), "")


def _named(spec: str, operators: Container[str] | None = None) -> list[Version]:
    found = []
    for clause in specifier(spec):
        try:
            if operators is None or clause.operator in operators:
                found.append(parse(clause.version.removesuffix(".*")))
        except InvalidVersion:  # `===` takes any text
            continue
    return found


def named_versions(spec: str) -> list[str]:
    """Return the releases that a spec mentions."""
    return [version.base_version for version in _named(spec)]


def bounds(spec: str, *operators: str) -> list[str]:
    """Return the versions of its clauses with these operators; none, for an invalid spec."""
    try:
        return [version.public for version in _named(spec, operators)]
    except InvalidSpecifier:
        return []


def anchor(spec: str) -> str:
    """Return the version that a relaxed `spec` stays nearest to: its highest bound."""
    return max(bounds(spec, "<", "<=", "==", "===", "~=", ">=", ">"), key=parse, default="0")


def loosened(spec: str) -> str:
    """Relax a spec by one step: upward first, since newer releases add names; then wholly."""
    upward = ">=" + anchor(spec)
    return upward if spec != upward else ""


def series(version: str) -> str:
    """Return the spec of `version` and the later patches of its minor release."""
    parsed = sort_key(version)
    return f">={version},<{parsed.major}.{parsed.minor + 1}"


def between(first: str, last: str) -> str:
    """Return the spec from `first` to `last` and its patches. Either may be empty."""
    return both(first and f">={first}", last and f"<{_next(parse(last).release)}")


def _next(release: tuple[int, ...]) -> str:
    return ".".join(map(str, (*release[:-1], release[-1] + 1)))


def rules_out(spec: str, version: str) -> bool:
    """Tell whether `version` is known to be outside `spec`, whatever labels the two have."""
    try:
        return bool(version) and not admits(without_labels(spec), version.partition("+")[0])
    except ValueError:  # old releases have versions and specs that today's rules refuse
        return False


@cache
def admits_minor(spec: str, version: str) -> bool:
    """Tell whether any release of the minor `version` is inside `spec`."""
    named = [v for v in named_versions(spec) if minor(v) == version]
    return any(admits(spec, v) for v in (version, f"{version}.99", *named))


@cache
def overlap(*specs: str) -> bool:
    """Tell whether some version is inside all of `specs`."""
    spec = both(*specs)
    return any(admits(spec, sample) for sample in _samples(spec))


@cache
def simplified(spec: str) -> str:
    """Drop the clauses that the others imply: `<1.20,<2,>=1.19` gives `<1.20,>=1.19`."""
    clauses = both(spec).split(",")
    if len(clauses) > 1 and overlap(spec):
        for clause in clauses[::-1]:
            rest = both(*(other for other in clauses if other != clause))
            if all(admits(clause, sample) for sample in _samples(spec) if admits(rest, sample)):
                clauses.remove(clause)
    return both(*clauses) or both(spec)


def _samples(spec: str) -> list[str]:
    """Return each version that it names, and those just after it: only there can specs differ."""
    samples = ["0.0.0.1"]
    for named in _named(spec):
        samples += [str(named), f"{named.base_version}.0.0.1"]
        samples += (_next(named.release[: n + 1]) for n in range(len(named.release)))
    return samples
