"""What is asked of the resolver, and the one policy for relaxing it.

After a refusal the first of these gives way, for the packages that the refusal names: a
package's cap on torch, its pin of a release with no wheel, the date, a precaution, one of the
repo's pins, and last a requirement that the repo's scripts do not use.
"""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Limit
from envsolve.model.requirements import (
    FAMILY,
    anchor,
    name_of,
    order,
    renamed,
    rules_out,
    spec_of,
    with_spec,
)

_YEAR = datetime.timedelta(days=365)


class Request(NamedTuple):
    fixed: Sequence[str]  # torch, the toolkit and the build tools, which are never relaxed
    requirements: Sequence[str] = ()
    constraints: Sequence[str] = ()
    strict: bool = False  # whether `requirements` are never relaxed either
    soft: Sequence[str] = ()  # constraints that give way to a requirement, in that order
    limits: Sequence[Limit] = ()  # soft too, once the resolved set calls for them
    as_of: str | None = None
    dates: Mapping[str, str | None] = {}  # a package's own; None for no limit
    binary: Sequence[str] = ()  # packages that must come as wheels
    absent: Sequence[str] = ()  # packages that another step installs
    links: Sequence[str] = ()  # index options, as a requirements file spells them
    optional: Sequence[str] = ()  # requirements that may be left out
    build_tools: Sequence[Sequence[str]] = ((),)  # sets of constraints on a build, tried in turn
    build_helpers: Sequence[str] = ()  # what old setup scripts import without declaring it
    built_against: str = ""  # uv's cache tells builds apart by it
    # What relaxing has done so far.
    anchors: Mapping[str, str] = {}  # the version that each relaxed pin stays nearest to
    rivals: Mapping[str, Sequence[str]] = {}  # the packages that each of them first clashed with
    deferred: Sequence[str] = ()  # sources that uv cannot build, or read, in isolation
    left_out: Sequence[str] = ()
    overrides: Sequence[str] = ()  # what holds whatever a package requires
    capped: Sequence[
        tuple[str, str, str]
    ] = ()  # each one's name, the spec passed over, its version

    def date_of(self, name: str) -> str | None:
        return self.as_of and self.dates.get(name, self.as_of)


def request_for(plan: Plan) -> Request:
    recipe, packages = plan.recipe, plan.recipe.packages
    fixed = (*recipe.torch, *recipe.toolkit, *recipe.tools)
    links = (f"{index.option} {index.url}" for index in packages.indexes)
    firm = [line for line in packages.constraints if line not in packages.soft]
    undated = (*map(name_of, (*fixed, *packages.family)), *packages.undated)
    return Request(
        fixed=fixed,
        requirements=packages.requirements,
        constraints=(*firm, *packages.family),
        strict=plan.request.strict,
        soft=packages.soft,
        limits=packages.limits,
        as_of=str(packages.as_of) if packages.as_of else None,
        dates={name: str(day) for name, day in packages.dates} | dict.fromkeys(undated),
        binary=packages.binary,
        absent=[c.name for c in packages.companions if c.compiled or not c.with_deps],
        links=[re.sub("^--index-url", "--extra-index-url", link) for link in links],
        optional=packages.optional,
        build_tools=(packages.build_constraints, *packages.build_retries),
        build_helpers=packages.build_helpers,
    )


class Refusal(Exception):
    """What uv said when it failed. It reports only in prose, and nothing else reads that."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text
        unbuilt = re.search(r"Failed to (?:download and )?build `([^`]+)`", text)
        self.unbuilt = unbuilt[1] if unbuilt else ""
        self.needs_torch = bool(re.search(r"named ['\"]?torch|\btorch<0", text))
        self.needs_module = "No module named" in text
        malformed = re.search(r"Metadata for `(.+?)` \(v(.+?)\) could not be parsed", text)
        self.malformed = "==".join(malformed.groups()) if malformed else ""
        self.lacks_dates = "missing an upload date" in text
        misnamed = re.search(r"name `([\w.-]+)` does not match given name `(.+?)`", text)
        self.real_names = {misnamed[2]: misnamed[1]} if misnamed else {}
        proof = "" if unbuilt else text.partition("No solution found")[2].partition("hint:")[0]
        name = r"(?!one of)([a-z\d][\w.-]*(?<![.]))"
        self.dependencies = re.findall(rf"depends? on {name}", proof)
        self.caps = re.findall(r"(?:depends? on|\d and) ([a-z][\w.-]*)([<>=~]\S*[\d*])", proof)
        self.wheelless = re.findall(rf"{name}(==\S+) has no (?:usable )?wheels", proof)
        found = re.findall(rf"\b(?:of|on|require) {name}|(?<![\w.,=<>-]){name}[=<>!\[]", proof)
        self.names = sorted({"".join(pair) for pair in found})


def looser(spec: str) -> str:
    """A pin moves up if that is enough, since newer releases add names; else down."""
    upward = ">=" + anchor(spec)
    return upward if spec != upward else ""


def relax(request: Request, refusal: Refusal) -> Request | None:
    """A request that may have an answer; None when nothing may give way."""
    # The name before a URL may be only that of its repo.
    names = refusal.real_names
    lines = [
        renamed(r, names[name_of(r)]) if name_of(r) in names else r for r in request.requirements
    ]
    if lines != list(request.requirements):
        return request._replace(requirements=lines)
    if refusal.unbuilt:
        return _avoid_build(request, refusal)
    if refusal.malformed and name_of(refusal.malformed) not in request.absent:
        return _defer(request, refusal.malformed)
    # The repo's own pages may well lack upload times. A whole index without them cannot be dated.
    if request.as_of and refusal.names and refusal.lacks_dates and not request.links:
        return request._replace(as_of=None)
    return (
        _lift_cap(request, refusal)
        or _lift_wheelless_pin(request, refusal)
        or _later(request, refusal)
        or _drop_precaution(request, refusal)
        or _loosen_pin(request, refusal)
        or _leave_out(request, refusal)
    )


def _avoid_build(request: Request, refusal: Refusal) -> Request | None:
    line, name = refusal.unbuilt, name_of(refusal.unbuilt)
    if name in (*request.absent, *request.binary):
        return None
    if not (" @ " in line or refusal.needs_torch or refusal.needs_module):
        return request._replace(binary=[*request.binary, name])
    return _defer(request, line)


def _defer(request: Request, line: str) -> Request:
    name = name_of(line)
    return request._replace(
        requirements=_without(request.requirements, name),
        absent=[*request.absent, name],
        deferred=[*request.deferred, line],
    )


def _lift_cap(request: Request, refusal: Refusal) -> Request | None:
    """Where the GPU needs a later torch, an old package meets it just as the repo itself does."""
    lines = {name_of(line): line for line in (*request.constraints, *request.fixed)}
    family = {name: lines[name] for name in FAMILY if name in lines}
    lifted = any(name_of(line) in FAMILY for line in request.overrides)
    for name, spec in () if request.strict or lifted else refusal.caps:
        # The line has it after `==`, or in the name of a wheel.
        for version in re.findall(r"\d+(?:\.\d+)+", family.get(name, "").rpartition("/")[2])[:1]:
            if _is_below(spec, version):
                return _overridden(request, list(family.values()), (name, spec, version))
    return None


def _lift_other_cap(request: Request, refusal: Refusal) -> Request | None:
    """An older release would only fail to declare the cap, so the pinned one is as good."""
    for name, spec in refusal.caps:
        lines = (line for line in request.constraints if name_of(line) == name)
        for floor in re.findall(r">=([\w.]+)", ",".join(lines)):
            if name not in request.overrides and _is_below(spec, floor):
                return _overridden(request, [name], (name, spec, floor))
    return None


def is_part_of(dependency: str, package: str) -> bool:
    """Whether the two are released together, as jaxlib is with jax, and work only as a pair."""
    return dependency != package and dependency.startswith(package)


def _lift_wheelless_pin(request: Request, refusal: Refusal) -> Request | None:
    """The repo calls the package, and not its dependency, so the dependency is the one to move."""
    held = {*FAMILY, *map(name_of, (*request.fixed, *request.overrides))}
    for name, spec in () if request.strict else refusal.wheelless:
        paired = any(is_part_of(name, other) for other in refusal.names)
        if (name, spec) in refusal.caps and name not in held and not paired:
            version = anchor(spec)
            request = request._replace(anchors={name: version, **request.anchors})
            return _overridden(request, [f"{name}>={version}"], (name, spec, version))
    return None


def _is_below(spec: str, version: str) -> bool:
    return rules_out(spec, version) and order(anchor(spec)) <= order(version)


def _overridden(request: Request, lines: list[str], cap: tuple[str, str, str]) -> Request:
    return request._replace(overrides=[*request.overrides, *lines], capped=[*request.capped, cap])


def _later(request: Request, refusal: Refusal) -> Request | None:
    """Each step doubles a package's distance from the repo's date."""
    dates: dict[str, str | None] = {}
    for name in refusal.names:
        date = request.date_of(name)
        if date and request.as_of:
            day = _day(date) + max(_YEAR, _day(date) - _day(request.as_of))
            dates[name] = str(day) if day < datetime.date.today() else None
    return request._replace(dates={**request.dates, **dates}) if dates else None


def _drop_precaution(request: Request, refusal: Refusal) -> Request | None:
    named = [line for line in request.soft if name_of(line) in refusal.names]
    return request._replace(soft=[s for s in request.soft if s != named[0]]) if named else None


def _loosen_pin(request: Request, refusal: Refusal) -> Request | None:
    """The pin of a dependency gives way before that of the package which needs it."""
    pins = [r for r in request.requirements if spec_of(r) and name_of(r) in refusal.names]
    if request.strict or not pins:
        return None
    pin = max(pins, key=lambda line: name_of(line) in refusal.dependencies)
    name, spec = name_of(pin), spec_of(pin)
    must_go_down = not looser(spec) and name not in refusal.dependencies
    lifted = _lift_other_cap(request, refusal) if must_go_down else None
    if lifted:
        return lifted
    dates = dict(request.dates)
    if name not in request.anchors:  # a pin is exempt from the date, but a range takes the newest
        dates.pop(name, None)
    return request._replace(
        requirements=[with_spec(r, looser(spec)) if r == pin else r for r in request.requirements],
        anchors={name: anchor(spec), **request.anchors},
        rivals={name: [other for other in refusal.names if other != name], **request.rivals},
        dates=dates,
    )


def _leave_out(request: Request, refusal: Refusal) -> Request | None:
    present = [name for name in map(name_of, request.requirements) if name in request.optional]
    name = next((name for name in present if name in refusal.names), "")
    if request.strict or not name:
        return None
    return request._replace(
        requirements=_without(request.requirements, name), left_out=[*request.left_out, name]
    )


def _without(lines: Sequence[str], name: str) -> list[str]:
    return [line for line in lines if name_of(line) != name]


def _day(date: str) -> datetime.date:
    return datetime.date.fromisoformat(date)
