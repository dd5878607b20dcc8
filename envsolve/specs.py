"""Questions about PEP 440 specs that need no list of releases."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from envsolve.versions import admits, parse


def both(*specs: str) -> str:
    """The spec that all of `specs` make together."""
    return ",".join(dict.fromkeys(part for spec in specs for part in spec.split(",") if part))


@cache
def overlap(*specs: str) -> bool:
    """Whether some version is inside all of `specs`.

    If one is, then so is a version that they name, or one just after it.
    """
    spec = both(*specs)
    probes = ["0.0.0.1"]
    for clause in SpecifierSet(spec):
        try:
            named = Version(clause.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        *head, last = named.release
        following = ".".join(map(str, (*head, last + 1)))
        probes += [str(named), f"{named.base_version}.0.0.1", following]
    return any(admits(spec, probe) for probe in probes)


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
