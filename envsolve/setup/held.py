"""The packages that an environment holds for a plan, as pins."""

import contextlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.model.pinned import conda_pins, has_pip_pins
from envsolve.model.plan import Plan
from envsolve.model.plan.pins import Pins
from envsolve.model.requirements import FAMILY, name_of, spec_of
from envsolve.setup.consistency import Installed
from envsolve.setup.environment import Environment
from envsolve.setup.makers import conda_packages
from envsolve.setup.packages import recorded


class _Record(msgspec.Struct):
    depends: list[str] = []


def pins(plan: Plan, environment: Environment) -> tuple[list[str], list[str] | None] | None:
    """Return those of conda and of pip; None unless setup has installed the plan's packages."""
    record = recorded(environment.state)
    if not environment.finished or environment.unfit(plan):
        return None
    if plan.recipe.offline:
        return _of_conda(plan, environment.real), None
    if record.plan != plan.digest:
        return None
    installed, companions = Installed(plan, environment.sites, environment.state), {}
    for companion in plan.recipe.packages.companions:
        if companion.source or " @ " in companion.requirement:
            source = companion.source
            companions[companion.name] = source.pinned if source else companion.requirement
    # Setup adds the dependencies of a source that only its build could tell, and of no other.
    unknown = [c.name for c in plan.recipe.packages.companions if c.with_deps]
    names = {*installed.needed_by((*unknown, *map(name_of, record.deferred)))}
    names |= {one.name for one in plan.recipe.packages.companions}
    names = names | set(FAMILY) if plan.recipe.torch else names - set(FAMILY)
    found = installed.distributions
    lines = {name: f"{name}=={found[name].version}" for name in names if name in found}
    lines |= {name_of(line): line for line in record.deferred if name_of(line) in found}
    lines |= {name_of(line): line for line in record.pins} | companions
    return _of_conda(plan, environment.real), sorted(lines.values())


def _of_conda(plan: Plan, prefix: Path) -> list[str]:
    """Leave out what the user installed, and what only an earlier plan needed."""
    pinned = list(conda_pins(plan))
    present = {name_of(pin): pin for pin in conda_packages(prefix)}
    if pinned and set(pinned) <= set(present.values()):
        return pinned
    found, waiting = [], [spec.rpartition("::")[2] for spec in plan.recipe.conda]
    while waiting:
        if pin := present.pop(name_of(waiting.pop()), None):
            found.append(pin)
            record = prefix / "conda-meta" / f"{pin.replace('=', '-')}.json"
            with contextlib.suppress(msgspec.DecodeError):
                waiting += msgspec.json.decode(record.read_bytes(), type=_Record).depends
    return sorted(found)


def preferring(plan: Plan, environment: Environment) -> Plan:
    """Give a plan that was never pinned its environment's versions to start from."""
    if plan.pins or not environment.finished:
        return plan
    pip = tuple(filter(spec_of, recorded(environment.state).pins))
    try:
        return replace(plan, pins=Pins(pip=pip, conda=tuple(conda_packages(environment.real))))
    except ValueError:  # the record is damaged
        return plan


def are_pinned(plan: Plan, conda: list[str], pip: list[str] | None) -> bool:
    """Tell whether the plan has these pins already."""
    return (pip is None or has_pip_pins(plan, pip)) and set(conda_pins(plan)) == set(conda)
