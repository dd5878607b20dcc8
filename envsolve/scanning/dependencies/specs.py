"""Version ranges in the dialects of conda, Poetry and prose, turned into PEP 440."""

import re

from packaging.specifiers import SpecifierSet

from envsolve.model import lazy

_CLAUSE = lazy.compile(r"(===|[<>=!~]=|[<>=^~]|)v?(\d{1,9}(?:\.\d{1,9}){0,5})(\.?[*xX]|[\w.+]*)")
_MAX_CHARS = 200


def valid(spec: str) -> str | None:
    """`spec` without spaces or local versions, its clauses in the order written."""
    clauses = [re.sub(r"\s|\+.*", "", c).replace("===", "==") for c in spec.split(",")]
    spec = ",".join(filter(None, clauses))
    try:
        SpecifierSet(spec)
    except ValueError:
        return None
    return spec if len(spec) <= _MAX_CHARS and spec.isascii() else None


def series(version: str) -> str:
    """`1.11` means any 1.11.x; `1.11.0` means itself."""
    version = re.sub(r"\.?[*xX].*", "", version)
    return f"=={version}" if version.count(".") >= 2 else f"=={version}.*"


def loose(text: str) -> str:
    """A conda or Poetry range; empty for one with alternatives, which PEP 440 cannot say."""
    clauses = []
    for clause in re.sub(r"(?<=[<>=~^])\s+", "", text).replace(",", " ").split():
        if not (match := _CLAUSE.fullmatch(clause)):
            return ""
        operator, version, tail = match.groups()
        star = tail.lstrip(".") in ("*", "x", "X")
        if operator in ("^", "~"):
            clauses.append(
                f">={version}{'' if star else tail},<{_next_breaking(version, operator)}"
            )
        elif star and operator in ("", "=", "==", "!="):
            clauses.append(f"{'!=' if operator == '!=' else '=='}{version}.*")
        elif operator in ("", "="):
            clauses.append(f"=={version}{tail}" if tail else series(version))
        else:
            clauses.append(operator + version + ("" if star else tail))
    return valid(",".join(clauses)) or ""


def _next_breaking(version: str, operator: str) -> str:
    parts = [int(part) for part in version.split(".")]
    last = len(parts) - 1
    at = min(1, last) if operator == "~" else next((i for i, p in enumerate(parts) if p), last)
    return ".".join(map(str, [*parts[:at], parts[at] + 1, *[0] * (last - at)]))


def any_of(versions: list[str]) -> str:
    """The narrowest range that holds each version's minor series."""
    minors = sorted(
        {(int(v[0]), int(v[1])) for v in (re.findall(r"\d+", f"{v}.0") for v in versions)}
    )
    if len(minors) == 1:
        return series(versions[0] if len(set(versions)) == 1 else "{}.{}".format(*minors[0]))
    (major, low), (top, high) = minors[0], minors[-1]
    gaps = [
        f"!={major}.{m}.*" for m in range(low, high) if major == top and (major, m) not in minors
    ]
    return ",".join([f">={major}.{low}", f"<{top}.{high + 1}", *gaps[:12]])


def pinned(spec: str) -> str | None:
    """The version of a spec that names one release or one minor series."""
    match = re.fullmatch(r"==(\d+\.\d[\w.]*?)(\.\*)?|~=(\d+\.\d+\.\d+)", spec)
    return match and (match[1] or match[3])
