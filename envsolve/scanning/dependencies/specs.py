"""Version ranges in the dialects of conda, Poetry and prose, turned into PEP 440."""

import re

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from envsolve.model import lazy

_CLAUSE = lazy.compile(r"(===|[<>=!~]=|[<>=^~]|)v?(\d{1,9}(?:\.\d{1,9}){0,5})(\.?[*xX]|[\w.+]*)")
_MAX_CHARS = 200


def valid(spec: str) -> str | None:
    """Return `spec` without spaces or local versions; None if it is no spec."""
    clauses = [re.sub(r"\s|\+.*", "", c).replace("===", "==") for c in spec.split(",")]
    spec = ",".join(filter(None, clauses))
    try:
        SpecifierSet(spec)
    except ValueError:
        return None
    return spec if len(spec) <= _MAX_CHARS and spec.isascii() else None


def series(version: str) -> str:
    """Return the spec that a bare version means: `1.11` any 1.11.x, and `1.11.0` itself."""
    version = re.sub(r"\.?[*xX].*", "", version)
    return f"=={version}" if version.count(".") >= 2 else f"=={version}.*"


def loose(text: str) -> str:
    """Translate a conda or Poetry range; empty for one with alternatives, which PEP 440 lacks."""
    clauses = []
    for clause in re.sub(r"(?<=[<>=~^])\s+", "", text).replace(",", " ").split():
        if not (match := _CLAUSE.fullmatch(clause)):
            return ""
        operator, version, tail = match.groups()
        star = tail.lstrip(".") in ("*", "x", "X")
        tail = "" if star else tail
        if operator in ("^", "~"):
            clauses += [f">={version}{tail}", f"<{_next_breaking(version, operator)}"]
        elif star and operator in ("", "=", "==", "!="):
            clauses.append(f"{'!=' if operator == '!=' else '=='}{version}.*")
        elif operator in ("", "="):
            clauses.append(f"=={version}{tail}" if tail else series(version))
        else:
            clauses.append(operator + version + tail)
    return valid(",".join(clauses)) or ""


def _next_breaking(version: str, operator: str) -> str:
    parts = [int(part) for part in version.split(".")]
    last = len(parts) - 1
    at = min(1, last) if operator == "~" else next((i for i, p in enumerate(parts) if p), last)
    return ".".join(map(str, [*parts[:at], parts[at] + 1, *(0 for _ in parts[at + 1 :])]))


def any_of(versions: list[str]) -> str:
    """The narrowest range that holds each version's minor series."""
    numbers = (re.findall(r"\d+", f"{version}.0") for version in versions)
    minors = sorted({(int(parts[0]), int(parts[1])) for parts in numbers})
    if len(minors) == 1:
        return series(versions[0] if len(set(versions)) == 1 else "{}.{}".format(*minors[0]))
    (major, low), (top, high) = minors[0], minors[-1]
    between = range(low, high) if major == top else ()
    gaps = [f"!={major}.{minor}.*" for minor in between if (major, minor) not in minors]
    return ",".join([f">={major}.{low}", f"<{top}.{high + 1}", *gaps[:12]])


def pinned(spec: str) -> str | None:
    """The version of a spec that names one release or one minor series."""
    match = re.fullmatch(r"==(\d+\.\d[\w.]*?)(\.\*)?|~=(\d+\.\d+\.\d+)", spec)
    return match and (match[1] or match[3])


def holds_on_linux(marker: str, python: str = "3.11") -> bool:
    """Whether a marker holds on x86-64 Linux. One that cannot be read does not."""
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    linux |= {"platform_machine": "x86_64", "platform_release": "0", "extra": ""}
    linux |= {"python_version": python, "python_full_version": f"{python}.99"}
    try:
        return not marker or Marker(marker).evaluate(linux)
    except (ValueError, KeyError, RecursionError):
        return False
