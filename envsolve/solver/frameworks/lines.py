"""What the chosen builds of JAX and TensorFlow add to a plan's packages, and what they change."""

import datetime
from collections.abc import Container, Iterator, Mapping, Sequence

from envsolve.model.plan import Framework
from envsolve.model.plan.packages import Deviation
from envsolve.model.project import Requirement
from envsolve.model.versions import admits, exact, shown
from envsolve.probe.gpu_code import runs
from envsolve.solver.frameworks.choosing import Pick
from envsolve.solver.packages.requirements import matches, parse_line

_ITS_TIME = datetime.timedelta(days=60)  # for so long, new releases of its family still serve it


def framework(pick: Pick) -> Framework:
    return Framework(pick.goal.name, pick.build.version, pick.build.cuda if pick.on_gpu else None)


def requirements(pick: Pick) -> list[Requirement]:
    name, build = pick.goal.name, pick.build
    lines = pick.goal.restoring_needs(build)
    if pick.on_gpu and not pick.installed:
        return list(map(parse_line, (*build.lines, *lines)))
    if pick.goal.is_for_cpu and pick.goal.signs.cpu_packages and not build.project:
        name = pick.goal.signs.cpu_packages[0]
    return list(map(parse_line, (f"{name}=={build.version}", *lines)))


def limits(pick: Pick) -> Iterator[tuple[str, str, str]]:
    """Yield each package that the repo may name too, with the build's spec on it and why."""
    build = pick.build
    own = {name: spec for name, spec in build.requires.items() if not name.startswith("nvidia")}
    for name, spec in (build.limits | own).items():
        if not pick.installed and (pick.on_gpu or not name.startswith("nvidia")):
            yield name, spec, f"{build.name} {build.version} needs {name}{spec}"


def conda(pick: Pick) -> tuple[str, ...]:
    return pick.build.conda if pick.on_gpu and not pick.installed else ()


def is_capped(spec: str) -> bool:
    return not admits(spec, "9999")


def following(
    picks: Sequence[Pick], needs: Mapping[str, Requirement], python: str, day: datetime.date | None
) -> list[Deviation]:
    """Lift the repo's caps on the family of each framework that has had to move forward."""
    found: dict[str, Deviation] = {}
    capped = [need for need in needs.values() if is_capped(need.spec)]
    for pick in picks:
        build, signs = pick.build, pick.goal.signs
        if pick.goal.departure(build, python) == 1 or (day and build.date > day):
            moving = [n for n in capped if matches(n.name, signs.brought_by + signs.family)]
            # A part is released with its whole, as mujoco-mjx is with mujoco.
            others = (n for n in capped if not any(other.goal.owns(n.name) for other in picks))
            moving += [n for n in others if any(m.name.startswith(f"{n.name}-") for m in moving)]
            for need in moving:
                floor = f">={exact(need.spec)}" if exact(need.spec) else ">=0"
                why = f"it moves with {build.name} {build.version}"
                found.setdefault(need.name, Deviation(need.name, need.spec, floor, why))
    return list(found.values())


def held_back(
    picks: Sequence[Pick], as_of: datetime.date | None, specified: Container[str]
) -> tuple[tuple[str, datetime.date], ...]:
    """Date the members of a family that would otherwise be much younger than their framework."""
    days: dict[str, datetime.date] = {}
    # A member of two families goes with the main framework, unless old add-ons hold the other.
    for pick in sorted(picks, key=lambda pick: not pick.goal.ends):
        for name in (*pick.goal.signs.brought_by, *pick.goal.signs.family):
            if "*" not in name and name not in specified:
                days.setdefault(name, pick.build.date + _ITS_TIME)
    return tuple(sorted((name, day) for name, day in days.items() if as_of and day < as_of))


def deviation(pick: Pick, python: str) -> Deviation | None:
    goal, stated = pick.goal, pick.goal.stated(python)
    if stated is None or admits(stated.spec, pick.build.version):
        return None
    own = [build for build in goal.builds if admits(stated.spec, build.version)]
    if pick.installed:
        why = "that is the one installed here"
    elif not own:
        why = "no CUDA build of it is known on PyPI"
    elif pick.on_gpu and not any(map(goal.serves, own)):
        why = f"no build of it {goal.shortfall(own)}"
    elif not any(python in build.pythons for build in own):
        why = f"it has no build for Python {python}"
    else:
        why = "it does not fit with the other frameworks and what is asked for"
    return Deviation(stated.name, stated.spec, pick.build.version, why)


def reason(pick: Pick, python: str, dated: str) -> str:
    stated = pick.goal.stated(python)
    if pick.installed:
        return "installed here"
    if stated and admits(stated.spec, pick.build.version) and stated.spec.startswith("=="):
        return f"stated in {stated.evidence}"
    goal = shown(stated.spec) if stated and pick.goal.departure(pick.build, python) else dated
    serves = " that serves this GPU" if pick.on_gpu else ""
    return f"the nearest to {goal}{serves}" if goal else f"the newest{serves}"


def warning(pick: Pick, sms: tuple[int, ...], *, computes: bool) -> str:
    name, build = pick.goal.name, pick.build
    if pick.on_gpu:
        if build.sms and not all(any(runs(code, sm) for code in build.sms) for sm in sms):
            return (
                f"{name} {build.version} holds no native code for this GPU, so the driver compiles "
                "its kernels on first use, which takes minutes"
            )
        return ""
    if pick.goal.is_for_cpu:
        why = "its CPU build is asked for"
    elif computes:
        why = "no build of it that suits the repo can use this GPU beside the main framework"
    else:
        why = "the entries use it only to load data or write logs, if at all"
    return f"{name} will run on the CPU: {why}"
