"""A plan's builds and packages by name, what it leaves out, and what it cannot do without."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.model.errors import NoSolution
from envsolve.model.plan import PlannedBuild, PlannedPackage, Recipe, Route
from envsolve.model.project import LeftOut, Project, Use
from envsolve.solver import conflict, manual
from envsolve.solver.packages.requirements import companion_named
from envsolve.solver.search import Search
from envsolve.solver.space import Problem


def builds(project: Project, recipe: Recipe) -> tuple[PlannedBuild, ...]:
    kinds: dict[str, str] = {}
    sources: dict[str, set[str]] = {}
    for extension in project.builds.extensions:
        if extension.built:
            sources.setdefault(extension.path, set()).update(extension.sources)
            for path in (extension.path, *project.reach.callers(extension)):
                kinds.setdefault(path, extension.kind)
    ordered = {install.path: kinds.get(install.path, "setup") for install in recipe.installs}
    return tuple(
        PlannedBuild(path, kind, files=len(sources.get(path, ())))
        for path, kind in (ordered | kinds).items()
    )


def packages(recipe: Recipe) -> tuple[PlannedPackage, ...]:
    routes: dict[str, Route] = {}
    for spec in recipe.conda:
        name = _name(spec.rpartition("::")[2])
        routes["torch" if name == "pytorch" else name] = "conda"
    for line in (*recipe.torch, *recipe.toolkit, *recipe.tools, *recipe.packages.requirements):
        routes[_name(line)] = _route(line, compiled=False)
    for companion in recipe.packages.companions:
        routes[companion.name] = _route(companion.requirement, compiled=not companion.wheel)
    return tuple(PlannedPackage(name, route) for name, route in sorted(routes.items()))


def _name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line)[0])


def _route(line: str, *, compiled: bool) -> Route:
    url = re.split("[#?]", line.partition(" @ ")[2])[0]
    if url.startswith("git+"):
        return "git"
    return "source" if compiled or (url and not url.endswith(".whl")) else "wheel"


def left_out(
    p: Problem, recipe: Recipe, env: Mapping[str, str], dropped: Iterable[LeftOut]
) -> tuple[LeftOut, ...]:
    """Return what is left out. Raises if an entry needs one of `dropped`, the unplanned."""
    project = p.project
    dropped = [_judged(project, item, p.kb) for item in dropped]
    if lacking := [item for item in dropped if item.required and item.cause == "unavailable"]:
        skip = " ".join(f"--skip {item.name}" for item in lacking)
        raise NoSolution(
            tuple(
                f"{use.evidence} imports {use.name}, but {item.name} cannot be had: {item.why}"
                for item in lacking
                if (use := _import_of(project, item))
            ),
            (
                *conflict.other_torch(p, lacking[0].name),
                *conflict.other_machines(p, whole=lacking[0].name),
                f"pass {skip}: that sets up the rest, and what imports it will not start",
            ),
        )
    planned = {package.name for package in packages(recipe)}
    planned |= {build.path for build in builds(project, recipe)}
    found: dict[str, LeftOut] = {}
    for item in (*dropped, *project.reach.left_out):
        is_part = any(goal.owns(item.name) for goal in p.frameworks.planned)
        if not (item.name in planned or is_part) or item.cause == "skip":
            found.setdefault(item.name, item)
    steps = manual.steps(project, p.target.platform, recipe, env, planned | found.keys())
    return (*sorted(found.values(), key=lambda item: not item.required), *steps)


def _import_of(project: Project, item: LeftOut) -> Use | None:
    names = (item.name, *item.modules)
    uses = (use for name, use in project.reach.providers if name in names or use.name in names)
    return next(uses, None)


def _judged(project: Project, item: LeftOut, kb: Knowledge) -> LeftOut:
    """Mark a package as required only if the entries get to it."""
    use = _import_of(project, item)
    if item.cause == "unavailable":
        companion = companion_named(item.name, kb)
        is_built_on = companion and any(map(project.reach.uses_module, companion.internals))
        required = bool(use and (use.certainty == "always" or is_built_on))
    elif use:
        required = item.required and use.certainty != "guarded"
    else:  # it may be what holds a module of which nothing is known
        unsure = not project.reach.starts or bool(
            project.needs.unknown_imports and not item.modules
        )
        required = item.required and unsure
    return replace(item, required=required, modules=item.modules or ((use.name,) if use else ()))


def builds_to_skip(p: Problem) -> Iterator[str]:
    """Yield a way out, if builds that no patch can help are all that stands in the way."""
    found = p.project.builds
    stuck = [hazard for hazard in found.hazards if hazard.active and hazard.remedy == "none"]
    built = [extension for extension in found.extensions if extension.built]
    owners = {
        hazard: [e.path for e in built if hazard.file in (e.file, *e.sources)]
        or [e.path for e in built if f"./{hazard.file}".startswith(f"./{e.path}/") or e.path == "."]
        for hazard in stuck
    }
    paths = list(dict.fromkeys(path for some in owners.values() for path in some))
    choices = [[path] for path in paths[:8]]
    if len(paths) > 1:
        choices.append(paths)
    for skipped in choices:
        kept = (h for h in found.hazards if not set(owners.get(h, ())) & set(skipped))
        project = replace(p.project, builds=replace(found, hazards=tuple(kept)))
        if Search(Problem(project, p.target, p.request, p.kb)).exists():
            # `--skip .` reads as the whole repo, so the build at its top goes by its modules.
            top = [module for e in built if e.path == "." for module in e.modules] or ["."]
            names = (name for path in skipped for name in (top if path == "." else [path]))
            flags = " ".join(f"--skip {name}" for name in dict.fromkeys(names))
            yield f"pass {flags}: that sets up the rest, and what imports it will not start"
            return
