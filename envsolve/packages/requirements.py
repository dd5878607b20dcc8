"""What the repo asks for on one platform and Python: markers applied, names put right."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement as Line
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import CompanionPackage
from envsolve.plan import Deviation
from envsolve.project import Evidence, Project, Requirement
from envsolve.specs import both, overlap
from envsolve.values import Origin, Platform, Value

TORCH_FAMILY = frozenset({"torch", "torchvision", "torchaudio"})
OURS = Evidence("envsolve", 0)


class Asks(Value, frozen=True):
    plain: tuple[Requirement, ...]
    remote: tuple[Requirement, ...]  # source trees behind a URL, of which nothing is known
    tied: tuple[tuple[Requirement, CompanionPackage], ...]
    constraints: tuple[Requirement, ...]
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, p) if "*" in p else name == p for p in patterns)


@cache
def companion_named(name: str, kb: Knowledge) -> CompanionPackage | None:
    return next((c for c in kb.companions if matches(name, (c.name, *c.aliases))), None)


@cache
def parse_line(line: str) -> Requirement:
    """A requirement that the knowledge base states."""
    parsed = Line(line)
    return Requirement(
        name=canonicalize_name(parsed.name),
        spec=str(parsed.specifier),
        extras=tuple(sorted(parsed.extras)),
        marker=str(parsed.marker or ""),
        evidence=OURS,
    )


def to_line(ask: Requirement) -> str:
    extras = f"[{','.join(ask.extras)}]" if ask.extras else ""
    return f"{ask.name}{extras}" + (f" @ {ask.url}" if ask.url else ask.spec)


def applies(ask: Requirement, platform: Platform, python: str) -> bool:
    if not ask.marker:
        return True
    windows = platform == "win-64"
    machine = {"linux-64": "x86_64", "linux-aarch64": "aarch64", "win-64": "AMD64"}[platform]
    environment = {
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
        return Marker(ask.marker).evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return True


def merge(asks: Iterable[Requirement]) -> dict[str, Requirement]:
    """One requirement for each name. Of two that contradict each other, the first stands."""
    merged: dict[str, Requirement] = {}
    for ask in asks:
        first = merged.setdefault(ask.name, ask)
        if first is not ask:
            merged[ask.name] = replace(
                first,
                spec=both(first.spec, ask.spec) if overlap(first.spec, ask.spec) else first.spec,
                extras=tuple(sorted({*first.extras, *ask.extras})),
                url=first.url or ask.url,
            )
    return merged


def gather(
    project: Project, kb: Knowledge, sources: frozenset[Origin], platform: Platform, python: str
) -> Asks:
    needs = project.needs
    own = {canonicalize_name(p.path.rpartition("/")[2]) for p in needs.local_packages}
    constraints = merge(_public(c) for c in needs.constraints if applies(c, platform, python))
    deviations: list[Deviation] = []
    warnings: list[str] = []
    kept = []
    for ask in (*needs.requirements, *project.builds.requirements):
        if ask.optional or ask.name in TORCH_FAMILY or ask.name in own:
            continue
        if not applies(ask, platform, python):
            continue
        ask = _public(ask)
        if ask.name in constraints:
            ask = merge((ask, constraints[ask.name]))[ask.name]
        rules = (s for s in kb.substitutes if platform in s.platforms)
        rule = next((s for s in rules if matches(ask.name, s.names)), None)
        if rule is None or (ask.url and rule.by):
            kept.append(ask)
        elif rule.by:
            kept.append(replace(ask, name=rule.by, spec=ask.spec if rule.keep_spec else ""))
            deviations.append(Deviation(ask.name, to_line(ask), to_line(kept[-1]), rule.why))
        elif not rule.quiet:
            warnings.append(f"{ask.name} ({ask.evidence}) is left out: {rule.why}.")

    plain, remote = [], []
    tied: dict[str, tuple[Requirement, CompanionPackage]] = {}
    for ask in merge(kept).values():
        known = companion_named(ask.name, kb)
        allowed = "vendor" in sources or ask.url.startswith(("file:", "git+file:"))
        if known:
            if ask.url and (is_wheel(ask.url) or not allowed):
                # Such a wheel was built for the authors' torch: only its version carries over.
                ask = replace(ask, url="", spec=_wheel_pin(ask.url))
            if known.name not in tied or not tied[known.name][0].spec:
                tied[known.name] = ask, known
        elif ask.url and not allowed:
            warnings.append(
                f"{ask.name} ({ask.evidence}) is left out: it comes from {ask.url}, "
                "and --sources lacks `vendor`."
            )
        elif ask.url and not is_wheel(ask.url):
            remote.append(ask)
        else:
            plain.append(ask)
    for _, package in list(tied.values()):
        tied.pop(package.replaces, None)
    limits = (c for c in constraints.values() if c.name not in TORCH_FAMILY and not c.url)
    dropped = [n for s in kb.substitutes for n in s.names]
    return Asks(
        tuple(plain),
        tuple(remote),
        tuple(tied.values()),
        tuple(c for c in limits if not (matches(c.name, dropped) or companion_named(c.name, kb))),
        tuple(dict.fromkeys(deviations)),
        tuple(dict.fromkeys(warnings)),
    )


def is_wheel(url: str) -> bool:
    return urlsplit(url).path.endswith(".whl")


def _wheel_pin(url: str) -> str:
    try:
        return f"=={parse_wheel_filename(unquote(urlsplit(url).path.rpartition('/')[2]))[1].public}"
    except InvalidWheelFilename:
        return ""


def _public(ask: Requirement) -> Requirement:
    """Without a local version such as `+cu113`, which PyPI never holds."""
    return replace(ask, spec=re.sub(r"\+[\w.]+", "", ask.spec).replace(" ", ""))
