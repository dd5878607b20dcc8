"""Solving a plan's conda and pip packages to exact versions."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from envsolve.index import reach
from envsolve.index.channels import channel_urls
from envsolve.index.releases import Releases
from envsolve.kb import Knowledge
from envsolve.locking import conda, python, ties
from envsolve.locking.pip_engines import solution_of
from envsolve.locking.resolver import Resolver, Solution, deviations
from envsolve.locking.tools import Unsolvable
from envsolve.locking.uv_errors import UvError
from envsolve.model.errors import EnvsolveError, NoSolution
from envsolve.model.pinned import conda_pins, pip_pins, preferred
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Deviation
from envsolve.model.private import redacted
from envsolve.model.request import Repair
from envsolve.model.requirements import FAMILY, name_of, violates
from envsolve.model.versions import bounds, parse, series
from envsolve.planning.survey import Survey
from envsolve.solver.packages.pins import half_open
from envsolve.solver.packages.setting import Setting


class Solved(NamedTuple):
    conda: Sequence[str] = ()
    pip: Sequence[str] | None = None  # None where they could not be solved
    deviations: Sequence[Deviation] = ()
    warnings: Sequence[str] = ()
    obstacles: Sequence[str] = ()  # why some are not solved
    repairs: Sequence[Repair] = ()  # with which to plan again first


def solve(plan: Plan, uv: Resolver, releases: Releases, *, only_pip: bool) -> Solved:
    """Solve what has no pins, as far as its index answers. Raises Unsolvable for a conflict."""
    recipe = plan.recipe
    of_conda = plan.torch and plan.torch.source == "conda-forge"
    wants_pip = not (recipe.offline or pip_pins(plan))
    wants_conda = recipe.conda and ((wants_pip and of_conda) or not (only_pip or conda_pins(plan)))
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(_records, plan, releases, uv.folder) if wants_conda else None
        solved = Solved()
        try:
            if wants_pip:
                supplied = python.supplied(plan, pending.result() if pending and of_conda else [])
                solved = _pip(plan, uv, releases, supplied)
        except Unsolvable as error:
            if repair := later_python(plan, UvError(str(error))):
                return Solved(repairs=[repair])
            raise
        except NoSolution:
            raise
        except EnvsolveError as error:
            solved = Solved(obstacles=[_brief(error)])
        try:
            return solved._replace(conda=[r.spec for r in pending.result()] if pending else ())
        except EnvsolveError as error:  # the specs are the knowledge's, so a mirror lacks some
            return solved._replace(obstacles=[*solved.obstacles, _brief(error)])


def later_python(plan: Plan, error: UvError) -> Repair | None:
    """Move on from a Python that no release of a requirement is for, unless the user chose it."""
    least, request = error.least_python, plan.request
    if not least or request.python or request.strict or parse(least) <= parse(plan.python):
        return None
    return Repair(f"python>={least}", f"{' or '.join(error.names)} needs Python {least} or later")


def _brief(error: EnvsolveError) -> str:
    return " ".join(str(error).split())[:300]


def _silence(urls: Sequence[str], releases: Releases) -> str:
    silent = reach.silent(urls, releases.pip)
    return f"{redacted(silent[0])} does not answer" if silent else ""


def _records(plan: Plan, releases: Releases, scratch: Path) -> list[conda.Record]:
    pages = [f"{url}/noarch/" for url in channel_urls(conda.channels_of(plan))]
    if why := _silence(pages, releases):
        raise EnvsolveError(why)
    return conda.solve_with_rattler(plan, plan.pins.conda if plan.pins else (), scratch)


def index_obstacle(plan: Plan, releases: Releases) -> str:
    """Return why the pip packages cannot be asked for; nothing if they can."""
    if not releases.indexes:
        return "pip is set to use no index"
    if why := _silence([f"{releases.indexes[0].rstrip('/')}/pip/"], releases):
        return why
    for outage, *_ in Survey(plan, releases).of_pip():
        return f"{outage.source}: {outage.why}; `envsolve install` plans around that if it can"
    return ""


def _repairs(plan: Plan, solution: Solution, moved: Sequence[str]) -> list[Repair]:
    """Return what only the resolved set shows, and what setup has to know too."""
    torch, versions = f"torch {plan.toolchain.torch}", solution.versions
    found = [Repair(f"{n}=={versions[n]}", f"that release is built for {torch}") for n in moved]
    if "torch" in versions and not plan.torch:
        users = ", ".join(sorted(solution.parents["torch"])) or "a package"
        found.append(Repair("torch", f"{users} requires it"))
    found += () if plan.request.strict else _outgrown(plan, versions)
    tried = {repair.requirement for repair in plan.request.repairs}
    return [repair for repair in found if repair.requirement not in tried]


def _outgrown(plan: Plan, versions: Mapping[str, str]) -> Iterator[Repair]:
    """Raise a pin of the repo's that a package, which has had to move, no longer works with."""
    asked = set(map(name_of, plan.request.added))
    for rule in Knowledge().limits:
        floors = bounds(rule.spec, ">=") if rule.firm and rule.package not in asked else ()
        line, ranges = rule.package + rule.spec, rule.beside.items()
        beside = [name + half_open(*ends) for name, ends in ranges if name in versions]
        is_due = not (rule.uses or rule.before) and Setting.of(plan.toolchain).fits(rule.when)
        is_due = is_due and not all(violates(other, versions) for other in beside)
        if floors and is_due and violates(line, versions):
            yield Repair(rule.package + series(floors[0]), rule.why)


def _pip(plan: Plan, uv: Resolver, releases: Releases, supplied: python.Supplied) -> Solved:
    earlier = preferred(plan)
    companions = [
        python.pin_of(one, plan, uv, earlier.get(one.name, ""))
        for one in plan.recipe.packages.companions
    ]
    request = python.request_with(plan, companions, supplied)
    if not plan.recipe.torch_index:  # a folder of pip's may hold another build of that version
        exactly = (x.replace("==", "===") if name_of(x) in FAMILY else x for x in request.fixed)
        request = request._replace(fixed=list(exactly))
    _, solution, moved = ties.solved(plan, request, lambda one: ("", solution_of(uv, one)))
    if repairs := _repairs(plan, solution, sorted(moved)):
        return Solved(repairs=repairs)
    final = solution.request
    companions = python.named_as(companions, (*final.deferred, *solution.pins.values()))
    lines = {
        name_of(line): line for line in (*solution.pins.values(), *final.deferred, *companions)
    }
    warnings = python.warnings(plan, request, final)
    return Solved((), list(lines.values()), deviations(request, solution), warnings)
