"""What the repo requires on one platform and Python: markers applied, names put right."""

from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from urllib.parse import urlsplit

from msgspec.structs import replace
from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement as Line
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage
from envsolve.model.plan.packages import Deviation
from envsolve.model.project import Evidence, LeftOut, Project, Requirement
from envsolve.model.requirements import FAMILY
from envsolve.model.values import Platform, Value
from envsolve.model.versions import both, overlap, without_labels

OURS = Evidence("envsolve", 0)


class Stated(Value, frozen=True):
    required: dict[str, Requirement]
    constraints: tuple[Requirement, ...]
    deviations: tuple[Deviation, ...]
    left_out: tuple[LeftOut, ...]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Tell whether a name is among `patterns`, in which `*` stands for any text."""
    for pattern in patterns:
        start, star, _ = pattern.partition("*")
        # fnmatch compiles each pattern, which most names can be spared.
        if name == pattern or (star and name.startswith(start) and fnmatchcase(name, pattern)):
            return True
    return False


@cache
def companion_named(name: str, kb: Knowledge) -> CompanionPackage | None:
    return next((c for c in kb.companions if matches(name, (c.name, *c.aliases))), None)


@cache
def parse_line(line: str) -> Requirement:
    """Parse a requirement that the knowledge base or the user states."""
    parsed = Line(line)
    return Requirement(
        name=canonicalize_name(parsed.name),
        spec=str(parsed.specifier),
        extras=tuple(sorted(parsed.extras)),
        marker=str(parsed.marker or ""),
        url=parsed.url or "",
        evidence=OURS,
    )


def to_line(need: Requirement) -> str:
    extras = f"[{','.join(need.extras)}]" if need.extras else ""
    return f"{need.name}{extras}" + (f" @ {need.url}" if need.url else need.spec)


def applies(marker: str, platform: Platform, python: str, extra: str = "") -> bool:
    """Tell whether a marker holds, with that extra asked for. One that cannot be judged does."""
    if not marker:
        return True
    windows = platform == "win-64"
    machine = {"linux-64": "x86_64", "linux-aarch64": "aarch64", "win-64": "AMD64"}[platform]
    environment = {
        "extra": extra,
        "os_name": "nt" if windows else "posix",
        "sys_platform": "win32" if windows else "linux",
        "platform_system": "Windows" if windows else "Linux",
        "platform_machine": machine,
        "platform_release": "0",
        "platform_version": "0",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "python_version": python,
        # The environment gets the last patch release, whose number is not known here.
        "python_full_version": f"{python}.99",
        "implementation_version": f"{python}.99",
    }
    try:
        return Marker(marker).evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return True


def merge(stated: Iterable[Requirement]) -> dict[str, Requirement]:
    """Return one requirement for each name. Of two that contradict each other, the first stands."""
    merged: dict[str, Requirement] = {}
    for need in stated:
        first = merged.setdefault(need.name, need)
        if first is not need:
            merged[need.name] = replace(
                first,
                spec=both(first.spec, need.spec) if overlap(first.spec, need.spec) else first.spec,
                extras=tuple(sorted({*first.extras, *need.extras})),
                url=first.url or need.url,
            )
    return merged


def substituted(
    needs: Iterable[Requirement],
    kb: Knowledge,
    platform: Platform,
    asked: Container[Requirement] = (),
) -> tuple[list[Requirement], list[Deviation], list[LeftOut]]:
    """Replace, or leave out, each name that cannot be installed as written."""
    kept, deviations, left_out = [], [], []
    rules = [rule for rule in kb.substitutes if platform in rule.platforms]
    for need in needs:
        rule = next((rule for rule in rules if matches(need.name, rule.names)), None)
        if rule is None or (need.url and rule.by) or (rule.unless_asked and need in asked):
            kept.append(need)
        elif rule.by:
            kept.append(replace(need, name=rule.by, spec=need.spec if rule.keep_spec else ""))
            deviations.append(Deviation(need.name, to_line(need), to_line(kept[-1]), rule.why))
        elif rule.quiet:
            left_out.append(LeftOut(need.name, rule.why))
        else:
            left_out.append(LeftOut(need.name, rule.why, True, "unavailable"))
    return kept, deviations, left_out


def gather(
    project: Project, kb: Knowledge, platform: Platform, python: str, demands: Mapping[str, str]
) -> Stated:
    """Collect the requirements. `demands`, the user's lines and the repairs, come first."""
    needs = project.needs
    own = {canonicalize_name(p.path.rpartition("/")[2]) for p in needs.local_packages}
    constraints = merge(
        _public(c) for c in needs.constraints if applies(c.marker, platform, python)
    )
    demanded = {parse_line(line): why for line, why in reversed(list(demands.items()))}
    listed = (*needs.requirements, *project.builds.requirements)
    stated = [n for n in listed if not n.optional and n.name not in own]
    asked = [need for need in (*demanded, *stated) if applies(need.marker, platform, python)]
    lines = [_public(need) for need in asked if need.name not in FAMILY]
    names = {need.name for need in lines}
    lines += [
        parse_line(rule.needs)
        for rule in kb.undeclared
        if any(need.name == rule.package and not need.extras for need in asked)
        and not any(matches(name, rule.unless) for name in names)
    ]
    lines += [limit for limit in constraints.values() if limit.name in names]
    kept, deviations, left_out = substituted(lines, kb, platform, demanded)
    deviations += [
        Deviation(need.name, need.spec, demand.spec, why)
        for demand, why in demanded.items()
        for need in map(_public, stated)
        if need.name == demand.name and not overlap(need.spec, demand.spec)
    ]
    limits = (c for c in constraints.values() if c.name not in FAMILY and not c.url)
    dropped = [n for s in kb.substitutes for n in s.names]
    return Stated(
        merge(kept),
        tuple(c for c in limits if not (matches(c.name, dropped) or companion_named(c.name, kb))),
        tuple(dict.fromkeys(deviations)),
        tuple(dict.fromkeys(left_out)),
    )


def is_wheel(url: str) -> bool:
    return urlsplit(url).path.endswith(".whl")


def _public(need: Requirement) -> Requirement:
    """Drop a local version such as `+cu113`, which PyPI never holds."""
    return replace(need, spec=without_labels(need.spec).replace(" ", ""))
