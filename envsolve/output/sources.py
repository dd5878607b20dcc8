"""The sources of dependencies that `install` has read, as a written folder keeps them."""

from collections.abc import Mapping

from msgspec.structs import replace

from envsolve.model.plan import Plan
from envsolve.model.plan.companions import Source


def with_sources(plan: Plan, sources: Mapping[str, Source | None]) -> Plan:
    packages = plan.recipe.packages
    companions = tuple(
        replace(c, source=sources.get(c.requirement) or c.source) for c in packages.companions
    )
    return replace(
        plan, recipe=replace(plan.recipe, packages=replace(packages, companions=companions))
    )


def kept(plan: Plan, old: Plan) -> Plan:
    """Carry over the sources that `install` read, for each companion that is planned as before."""
    if plan.sources_read or replace(plan.toolchain, driver="") != replace(old.toolchain, driver=""):
        return plan
    planned = {replace(c, source=None) for c in plan.recipe.packages.companions if not c.source}
    same = [c for c in old.recipe.packages.companions if replace(c, source=None) in planned]
    plan = with_sources(plan, {c.requirement: c.source for c in same})
    unchanged = plan.recipe.packages == old.recipe.packages
    unchanged &= plan.request.readings == old.request.readings
    return replace(plan, sources_read=old.sources_read and unchanged)


def patch_files(plan: Plan) -> dict[str, bytes]:
    """Return the dependencies' patches, by their path in the written folder."""
    return {
        f"companions/{companion.name}/{name}": diff.encode("latin-1")
        for companion in plan.recipe.packages.companions
        for name, diff in (companion.source.patches if companion.source else ())
    }
