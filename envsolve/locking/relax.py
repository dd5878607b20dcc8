"""The one policy for relaxing a request that uv cannot resolve.

The first of these gives way, for the packages that the error names: a package's cap on torch,
its pin of a release with no wheel, the floor of a package that another caps, the date, a soft
constraint, one of the repo's pins, and last a requirement that the repo's scripts do not use.
"""

import datetime
import re
from collections.abc import Sequence

from envsolve.locking.pip_request import LiftedCap, PipRequest
from envsolve.locking.uv_errors import UvError
from envsolve.model.requirements import FAMILY, name_of, renamed, spec_for, spec_of, with_spec
from envsolve.model.versions import anchor, bounds, loosened, rules_out, sort_key

_YEAR = datetime.timedelta(days=365)


def relax(request: PipRequest, error: UvError) -> PipRequest | None:
    """Return a request that may have an answer; None when nothing may give way."""
    # The name before a URL may be only that of its repo.
    names = error.real_names
    lines = [
        renamed(r, names[name_of(r)]) if name_of(r) in names else r for r in request.requirements
    ]
    if lines != list(request.requirements):
        return request._replace(requirements=lines)
    if error.unbuilt:
        return _avoid_build(request, error)
    if error.malformed and name_of(error.malformed) not in request.absent:
        return _defer(request, error.malformed)
    # The repo's own pages may well lack upload times. A whole index without them cannot be dated.
    if request.as_of and error.names and error.lacks_dates and not request.links:
        return request._replace(as_of=None)
    return (
        _lift_torch_cap(request, error)
        or _lift_wheelless_pin(request, error)
        or _drop_capped_floor(request, error)
        or _move_dates(request, error)
        or _drop_soft_constraint(request, error)
        or _loosen_pin(request, error)
        or _leave_out(request, error)
    )


def _avoid_build(request: PipRequest, error: UvError) -> PipRequest | None:
    line, name = error.unbuilt, name_of(error.unbuilt)
    if name in (*request.absent, *request.binary):
        return None
    if not (" @ " in line or error.needs_torch or error.needs_module):
        return request._replace(binary=[*request.binary, name])
    return _defer(request, line)


def _defer(request: PipRequest, line: str) -> PipRequest:
    name = name_of(line)
    return request._replace(
        requirements=_without(request.requirements, name),
        absent=[*request.absent, name],
        deferred=[*request.deferred, line],
    )


def _lift_torch_cap(request: PipRequest, error: UvError) -> PipRequest | None:
    """Override a cap on torch: where the GPU needs a later one, old packages must take it too."""
    if request.strict or any(name_of(line) in FAMILY for line in request.overrides):
        return None
    lines = {name_of(line): line for line in (*request.constraints, *request.fixed)}
    family = {name: lines[name] for name in FAMILY if name in lines}
    for name, spec in error.caps:
        # The line has it after `==`, or in the name of a wheel.
        version = re.search(r"\d+(\.\d+)+", family.get(name, "").rpartition("/")[2])
        if version and _is_below(spec, version[0]):
            return _overridden(request, list(family.values()), LiftedCap(name, spec, version[0]))
    return None


def _lift_other_cap(request: PipRequest, error: UvError) -> PipRequest | None:
    """Override a cap that clashes with a constraint. An older release would only omit the cap."""
    for name, spec in error.caps:
        for floor in bounds(spec_for(name, request.constraints), ">="):
            if name not in request.overrides and _is_below(spec, floor):
                return _overridden(request, [name], LiftedCap(name, spec, floor))
    return None


def is_part_of(dependency: str, package: str) -> bool:
    """Tell whether the two are released together and work only as a pair, like jaxlib and jax."""
    return dependency != package and dependency.startswith(package)


def _lift_wheelless_pin(request: PipRequest, error: UvError) -> PipRequest | None:
    """Override a package's pin of a release with no wheel. The repo calls only the package."""
    if request.strict:
        return None
    held = {*FAMILY, *map(name_of, (*request.fixed, *request.overrides))}
    for name, spec in error.wheelless:
        paired = any(is_part_of(name, other) for other in error.names)
        if (name, spec) in error.caps and name not in held and not paired:
            version = anchor(spec)
            request = request._replace(anchors={name: version, **request.anchors})
            return _overridden(request, [f"{name}>={version}"], LiftedCap(name, spec, version))
    return None


def _is_below(spec: str, version: str) -> bool:
    return rules_out(spec, version) and sort_key(anchor(spec)) <= sort_key(version)


def _overridden(request: PipRequest, lines: list[str], cap: LiftedCap) -> PipRequest:
    return request._replace(overrides=[*request.overrides, *lines], lifted=[*request.lifted, cap])


def _drop_capped_floor(request: PipRequest, error: UvError) -> PipRequest | None:
    """Let a package fall below its release of the date, where another of that date caps it."""
    for name, spec in error.caps:
        for line in (line for line in request.soft if name_of(line) == name):
            if any(_is_below(spec, floor) for floor in bounds(spec_of(line), ">=")):
                return request._replace(soft=[s for s in request.soft if s != line])
    return None


def _move_dates(request: PipRequest, error: UvError) -> PipRequest | None:
    """Double each named package's distance from the repo's date."""
    dates: dict[str, datetime.date | None] = {}
    for name in error.names:
        date = request.date_of(name)
        if date and request.as_of:
            day = date + max(_YEAR, date - request.as_of)
            dates[name] = day if day < datetime.date.today() else None
    return request._replace(dates={**request.dates, **dates}) if dates else None


def _drop_soft_constraint(request: PipRequest, error: UvError) -> PipRequest | None:
    named = [line for line in request.soft if name_of(line) in error.names]
    return request._replace(soft=[s for s in request.soft if s != named[0]]) if named else None


def _loosen_pin(request: PipRequest, error: UvError) -> PipRequest | None:
    """Loosen a pin of the repo: that of a dependency before that of the package which needs it."""
    pins = [r for r in request.requirements if spec_of(r) and name_of(r) in error.names]
    if request.strict or not pins:
        return None
    pin = max(pins, key=lambda line: name_of(line) in error.dependencies)
    name, spec = name_of(pin), spec_of(pin)
    must_go_down = not loosened(spec) and name not in error.dependencies
    lifted = _lift_other_cap(request, error) if must_go_down else None
    if lifted:
        return lifted
    dates = dict(request.dates)
    if name not in request.anchors:  # a pin is exempt from the date, but a range takes the newest
        dates.pop(name, None)
    return request._replace(
        requirements=[
            with_spec(r, loosened(spec)) if r == pin else r for r in request.requirements
        ],
        anchors={name: anchor(spec), **request.anchors},
        conflicts={name: [other for other in error.names if other != name], **request.conflicts},
        dates=dates,
    )


def _leave_out(request: PipRequest, error: UvError) -> PipRequest | None:
    present = [name for name in map(name_of, request.requirements) if name in request.optional]
    name = next((name for name in present if name in error.names), "")
    if request.strict or not name:
        return None
    return request._replace(
        requirements=_without(request.requirements, name), left_out=[*request.left_out, name]
    )


def _without(lines: Sequence[str], name: str) -> list[str]:
    return [line for line in lines if name_of(line) != name]
