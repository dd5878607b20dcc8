"""The frameworks that a repo needs."""

from envsolve.kb import Knowledge
from envsolve.kb.schema.frameworks import FrameworkSigns
from envsolve.model.project import Project
from envsolve.model.project.reach import is_within
from envsolve.model.request import Request
from envsolve.model.requirements import name_of
from envsolve.solver.packages.requirements import companion_named, matches


def wanted(project: Project, request: Request, kb: Knowledge) -> tuple[str, ...]:
    """Return their names, the one that the entries compute with most first."""
    names = required(project, request)
    found = [
        signs
        for signs in kb.frameworks.values()
        if any(matches(name, signs.packages + signs.brought_by) for name in names)
    ]
    if not found and not project.needs.uses_torch:  # a late import of its only framework counts
        names |= {name for name, use in project.reach.providers if use.certainty != "guarded"}
        found = [s for s in kb.frameworks.values() if any(matches(n, s.packages) for n in names)]
    if not found:
        assumed = (
            s for s in kb.frameworks.values() if any(matches(n, s.assumed_by) for n in names)
        )
        found = list(assumed)
    torch = kb.frameworks["torch"]
    if torch not in found and _needs_torch(project, request, kb, is_alone=not found):
        found.append(torch)
    usual = list(kb.frameworks)
    if project.needs.uses_torch and not any(computing_uses(project, signs) for signs in found):
        usual.insert(0, "torch")
    found.sort(key=lambda signs: (-computing_uses(project, signs), usual.index(signs.name)))
    return tuple(signs.name for signs in found)


def computing_uses(project: Project, signs: FrameworkSigns) -> int:
    """Count the names that the entries use to compute with a framework."""
    used = {use.name for use in project.reach.uses if use.certainty != "guarded"}
    names = (name.replace(".compat.v1", "").replace(".compat.v2", "") for name in used)
    parts = tuple(f"{part}." for part in signs.computing)
    return sum(f"{name}.".startswith(parts) for name in names)


def required(project: Project, request: Request) -> set[str]:
    """Return the names of the packages that the repo, the user and the repairs ask for."""
    listed = (*project.needs.requirements, *project.builds.requirements)
    names = {need.name for need in listed if not need.optional}
    names.update(name_of(repair.requirement) for repair in request.repairs)
    names.update(name_of(line) for r in request.readings if r.name in names for line in r.requires)
    return names.union(map(name_of, request.added))


def _needs_torch(project: Project, request: Request, kb: Knowledge, *, is_alone: bool) -> bool:
    """Beside another framework, it takes more than a mention somewhere in the repo."""
    reach = project.reach
    companions = filter(None, (companion_named(name, kb) for name in required(project, request)))
    if request.torch or any(not companion.standalone for companion in companions):
        return True
    if any(is_within(use.name, "torch") and use.certainty != "guarded" for use in reach.uses):
        return True
    is_named = project.needs.uses_torch or bool(project.needs.stated("torch"))
    if not is_alone:
        return is_named and not reach.uses
    # What could not be read may well be torch's.
    has_urls = any(need.url and not need.optional for need in project.needs.requirements)
    is_unread = has_urls or bool(project.builds.submodules)
    is_empty = not (project.needs.requirements or reach.uses)
    return is_named or is_unread or is_empty
