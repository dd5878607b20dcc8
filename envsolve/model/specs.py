"""Questions about PEP 440 specs that need no list of releases."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from envsolve.model.requirements import spec_of, with_spec
from envsolve.model.versions import admits, parse


def both(*specs: str) -> str:
    """The spec that all of `specs` make together."""
    return ",".join(dict.fromkeys(part for spec in specs for part in spec.split(",") if part))


@cache
def overlap(*specs: str) -> bool:
    """Whether some version is inside all of `specs`."""
    spec = both(*specs)
    return any(admits(spec, probe) for probe in _probes(spec))


@cache
def simplified(spec: str) -> str:
    """Without the clauses that the others imply: `<1.20,<2,>=1.19` gives `<1.20,>=1.19`."""
    clauses = both(spec).split(",")
    for clause in clauses[::-1] if len(clauses) > 1 and overlap(spec) else ():
        rest = both(*(other for other in clauses if other != clause))
        if all(admits(clause, probe) for probe in _probes(spec) if admits(rest, probe)):
            clauses.remove(clause)
    return both(*clauses) or both(spec)


def simplified_line(line: str) -> str:
    return line if " @ " in line else with_spec(line, simplified(spec_of(line)))


def _probes(spec: str) -> list[str]:
    """If two specs made of these clauses differ, they do at a version named, or just after it."""
    probes = ["0.0.0.1"]
    for clause in SpecifierSet(spec):
        try:
            named = Version(clause.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        probes += [str(named), f"{named.base_version}.0.0.1"]
        for length in range(1, len(named.release) + 1):
            *head, last = named.release[:length]
            probes.append(".".join(map(str, (*head, last + 1))))
    return probes


def between(first: str, last: str) -> str:
    """From `first` to `last`, either of which may be open. `last` takes in its own patches."""
    ceiling = ""
    if last:
        *head, tail = parse(last).release
        ceiling = "<" + ".".join(map(str, (*head, tail + 1)))
    return both(first and f">={first}", ceiling)


def exact(spec: str) -> str:
    """The one version that `spec` pins, or the empty string."""
    pins = (c.version for c in SpecifierSet(spec) if c.operator in ("==", "==="))
    return next((version for version in pins if not version.endswith("*")), "")
