"""Several repos as one project, for `--with`."""

import datetime
import os
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from envsolve.model.errors import NoSolution
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Deviation
from envsolve.model.project import Evidence, Project, Requirement, Statement
from envsolve.model.request import Request
from envsolve.model.requirements import FAMILY, name_of, spec_for
from envsolve.model.values import Value
from envsolve.model.versions import anchor, both, overlap, sort_key, without_labels
from envsolve.scanning.dependencies import read_package
from envsolve.scanning.tree import Tree
from envsolve.solver.packages.requirements import applies

_V = TypeVar("_V", bound=Value)
_APART = ("flags",)  # fields that are the main repo's alone


class Joint(Project, frozen=True, kw_only=True):
    """All that its parts need. Its paths mean nothing, so only versions are planned from it."""

    parts: tuple[Project, ...]  # the main repo first


def parts_of(project: Project) -> tuple[Project, ...]:
    return project.parts if isinstance(project, Joint) else (project,)


def way_to(other: Project, main: Project) -> str:
    return Path(os.path.relpath(other.root, main.root)).as_posix()


def joined(parts: Sequence[Project]) -> Project:
    """The later repo leads, as old code is made to run on new releases, and not the reverse."""
    main = parts[0]
    if len(parts) == 1:
        return main
    seen = sorted(_from_main(parts), key=lambda p: p.date or datetime.date.min, reverse=True)
    whole = seen[0]
    for part in seen[1:]:
        whole = _summed(whole, part)
    carried = {name_of(read_package(Tree(Path(p.root)), ".")[0]) for p in parts if _installs(p)}
    needs = replace(
        whole.needs,
        statements=tuple(_statements(seen)),
        requirements=tuple(need for need in whole.needs.requirements if need.name not in carried),
    )
    first = {one.name: one for one in reversed(whole.locked)}
    locked = tuple(
        one for one in whole.locked if one.evidence.file == first[one.name].evidence.file
    )
    whole = replace(whole, root=main.root, named_file=main.named_file, needs=needs, locked=locked)
    whole = replace(whole, date=seen[0].date, date_basis=seen[0].date_basis)
    return Joint(**asdict(whole), parts=tuple(parts))


def _installs(project: Project) -> bool:
    return any(package.path == "." for package in project.needs.local_packages)


def _from_main(parts: Sequence[Project]) -> list[Project]:
    """Return the parts with evidence that tells in which repo it lies."""

    def moved(value: Any, way: str) -> Any:
        if isinstance(value, Evidence):
            return replace(value, file=f"{way}/{value.file}")
        if isinstance(value, msgspec.Struct):
            return replace(value, **{name: moved(x, way) for name, x in asdict(value).items()})
        return tuple(moved(x, way) for x in value) if isinstance(value, tuple) else value

    return [parts[0], *(moved(part, way_to(part, parts[0])) for part in parts[1:])]


def _summed(first: _V, second: _V) -> _V:
    fields: dict[str, object] = {}
    for name, value in asdict(first).items():
        other = getattr(second, name)
        if isinstance(value, tuple) and name not in _APART:
            fields[name] = tuple(dict.fromkeys((*value, *other)))
        elif isinstance(value, Value):
            fields[name] = _summed(value, other)
        elif isinstance(value, bool):
            fields[name] = value or other
    return replace(first, **fields)


def _statements(parts: Sequence[Project]) -> Iterator[Statement]:
    """Yield first what suits every repo that it can suit, and then each repo's own."""
    for name in ("python", "torch", "cuda"):
        stated = [found for part in parts if (found := part.needs.stated(name))]
        stated.sort(key=lambda one: one.strength == "tested")
        if len(stated) > 1 and stated[1].strength != "tested":
            spec = stated[0].spec
            for other in stated[1:]:
                common = without_labels(both(spec, other.spec))
                spec = common if other.strength != "tested" and overlap(common) else spec
            yield replace(stated[0], spec=spec)
        yield from stated[:1]
    for part in parts:
        yield from part.needs.statements


def _pins(project: Project, alone: Plan) -> dict[str, Requirement]:
    """Return what it states of each version, as far as that holds when it is planned alone."""
    moved, pins = {deviation.name for deviation in alone.deviations}, {}
    for name in ("python", "torch"):
        stated = project.needs.stated(name)
        if stated and stated.strength != "tested" and name not in moved:
            pins[name] = Requirement(name=name, spec=stated.spec, evidence=stated.evidence)
    unused = moved | set(FAMILY) | {item.name for item in alone.left_out}
    for need in project.needs.requirements:
        is_idle = need.name in alone.recipe.packages.optional
        is_idle = is_idle and need.evidence.file in project.needs.dumps
        holds = not need.optional and applies(need.marker, alone.platform, alone.python)
        if need.spec and holds and not is_idle and need.name not in unused:
            pins.setdefault(need.name, need)
    return pins


def check_clashes(joint: Joint, alone: Sequence[Plan], request: Request) -> None:
    """Raise NoSolution where two repos pin one thing differently, and the user has not chosen."""
    chosen = {
        *map(name_of, request.added),
        *(n for n in ("python", "torch") if getattr(request, n)),
    }
    pins = list(map(_pins, _from_main(joint.parts), alone))
    facts, flags = [], {}
    for first, second in combinations(pins, 2):
        for name in sorted(first.keys() & second.keys() - chosen):
            pair = first[name], second[name]
            if not overlap(*(without_labels(need.spec) for need in pair)):
                facts.append(", but ".join(f"{n.evidence} asks for {name}{n.spec}" for n in pair))
                later = max((without_labels(n.spec) for n in pair), key=_lowest)
                is_flag = name in ("python", "torch")
                flags[name] = f"--{name} '{later}'" if is_flag else f"--with '{name}{later}'"
    if facts:
        ways = (
            f"choose for both repos, by also passing {' '.join(flags.values())}",
            "give each repo an environment of its own, by running `envsolve install` in it",
        )
        raise NoSolution(tuple(facts), ways)


def _lowest(spec: str) -> Any:
    return sort_key(anchor(spec))


def deviations(joint: Joint, plan: Plan) -> Iterator[Deviation]:
    """Yield each version that a repo states and loses to another repo."""
    told = {(d.name, d.stated) for d in plan.deviations}
    packages = plan.recipe.packages
    lines = [*packages.requirements, *(one.requirement for one in packages.companions)]
    versions = {"python": plan.python, "torch": plan.toolchain.torch}
    for part in _from_main(joint.parts):
        lost = [
            (name, stated.spec, version, stated.evidence)
            for name, version in versions.items()
            if version and (stated := part.needs.stated(name)) and not stated.admits(version)
        ]
        for need in part.needs.requirements:
            held = spec_for(need.name, lines)
            if not need.optional and not overlap(without_labels(need.spec), without_labels(held)):
                lost.append((need.name, need.spec, held, need.evidence))
        for name, spec, version, evidence in lost:
            if (name, spec) not in told:
                told.add((name, spec))
                yield Deviation(name, spec, version, f"{evidence} shares it with another repo")


def earlier_dates(joint: Joint, plan: Plan) -> tuple[tuple[str, datetime.date], ...]:
    """Return the date of each package that only repos from before the plan's date require."""
    as_of, dates = plan.recipe.packages.as_of, dict[str, datetime.date]()
    if as_of is None or plan.request.as_of:
        return plan.recipe.packages.earlier
    for part in joint.parts:
        for need in part.needs.requirements:
            dates[need.name] = max(dates.get(need.name, datetime.date.min), part.date or as_of)
    required = set(map(name_of, plan.recipe.packages.requirements))
    own = {name: day for name, day in dates.items() if name in required and day < as_of}
    return tuple(sorted((own | dict(plan.recipe.packages.earlier)).items()))
