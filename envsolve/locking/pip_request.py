"""What the resolver is asked for."""

import datetime
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from envsolve.model.pinned import preferred
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Limit
from envsolve.model.requirements import name_of


class LiftedCap(NamedTuple):
    """A package's limit on another one, which an override passes over."""

    name: str
    spec: str
    version: str  # what is taken in spite of it


class PipRequest(NamedTuple):
    fixed: Sequence[str]  # torch, the toolkit and the build tools, which are never relaxed
    requirements: Sequence[str] = ()
    constraints: Sequence[str] = ()
    strict: bool = False  # whether `requirements` are never relaxed either
    soft: Sequence[str] = ()  # constraints that give way to a requirement, in that order
    limits: Sequence[Limit] = ()  # soft too, once the resolved set calls for them
    as_of: datetime.date | None = None
    dates: Mapping[str, datetime.date | None] = {}  # a package's own; None for no limit
    earlier: Mapping[str, datetime.date] = {}  # the date of an older repo, for its own packages
    preferred: Sequence[str] = ()  # pins that hold wherever they can, whatever their date
    locked: Sequence[str] = ()  # the authors' pins. One that does not hold is a deviation
    binary: Sequence[str] = ()  # packages that must come as wheels
    absent: Sequence[str] = ()  # packages that another step installs
    links: Sequence[str] = ()  # index options, as a requirements file spells them
    optional: Sequence[str] = ()  # requirements that may be left out
    build_tools: Sequence[Sequence[str]] = ((),)  # sets of constraints on a build, tried in turn
    build_helpers: Sequence[str] = ()  # what old setup scripts import without declaring it
    built_against: str = ""  # uv's cache tells builds apart by it
    # What relaxing has done so far.
    anchors: Mapping[str, str] = {}  # the version that each relaxed pin stays nearest to
    conflicts: Mapping[str, Sequence[str]] = {}  # the packages that each one first clashed with
    deferred: Sequence[str] = ()  # sources that uv cannot build, or read, in isolation
    left_out: Sequence[str] = ()
    overrides: Sequence[str] = ()  # what holds whatever a package requires
    lifted: Sequence[LiftedCap] = ()

    def date_of(self, name: str) -> datetime.date | None:
        """Return the last day on which an upload of a package counts."""
        return self.dates.get(name, self.as_of) if self.as_of else None


def request_for(plan: Plan) -> PipRequest:
    recipe, packages = plan.recipe, plan.recipe.packages
    fixed = (*recipe.torch, *recipe.toolkit, *recipe.tools)
    links = []
    for index in packages.indexes:  # the user's own index stays the main one
        option = "--extra-index-url" if index.option == "--index-url" else index.option
        links.append(f"{option} {index.url}")
    firm = [line for line in packages.constraints if line not in packages.soft]
    undated = (*map(name_of, (*fixed, *packages.family)), *packages.undated)
    absent = [c.name for c in packages.companions if c.compiled or not c.with_deps]
    planned = {*map(name_of, (*fixed, *packages.family)), *absent}
    return PipRequest(
        fixed=fixed,
        requirements=packages.requirements,
        constraints=(*firm, *packages.family),
        strict=plan.request.strict,
        soft=packages.soft,
        limits=packages.limits,
        as_of=packages.as_of,
        dates=dict(packages.earlier) | dict(packages.dates) | dict.fromkeys(undated),
        earlier=dict(packages.earlier),
        preferred=[line for line in preferred(plan).values() if " @ " not in line],
        locked=packages.locked,
        overrides=[line for line in packages.overrides if name_of(line) not in planned],
        binary=packages.binary,
        absent=absent,
        links=links,
        optional=packages.optional,
        build_tools=(packages.build_constraints, *packages.build_retries),
        build_helpers=packages.build_helpers,
    )
