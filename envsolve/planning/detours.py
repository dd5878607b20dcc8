"""Planning again without the sources that do not serve."""

from collections.abc import Callable, Sequence

from envsolve.model import events, git_urls, outages
from envsolve.model.errors import NoSolution
from envsolve.model.outages import Outage
from envsolve.model.plan import Plan
from envsolve.model.request import Request

# From a plan, a new request, and whether its toolchain is to stay.
Replan = Callable[[Plan, Request, bool], Plan]


def served(plan: Plan, replan: Replan) -> Plan:
    """Return the nearest plan whose sources all serve, as far as there is one."""
    from envsolve.index.releases import Releases
    from envsolve.planning.survey import Survey

    events.quiet_step("Asking the sources")
    for ways in Survey(plan, Releases(plan)).failing():
        if around := _around(plan, ways, replan):
            return served(around, replan)
    return plan


def _around(plan: Plan, ways: Sequence[Outage], replan: Replan) -> Plan | None:
    why = "the plan needs it"
    for outage in (way for way in ways if way not in plan.request.outages):
        try:
            new = replan(plan, plan.request.without(outage), outage.is_address)
        except NoSolution as refusal:
            why = str(refusal)
            continue
        if not (why := why_not_around(outage, plan, new)):
            events.warn(outage.notice)
            return new
    events.warn(f"{ways[0].source} may fail, as {ways[0].why}. There is no way around it: {why}")
    return None


def why_not_around(outage: Outage, before: Plan, after: Plan) -> str:
    """Return why a plan is no way around an outage; nothing if it is one."""
    for one in after.recipe.packages.companions:
        remote = git_urls.split(one.requirement.partition(" @ ")[2]).remote
        place = one.find_links or f"git+{remote}"
        if outages.find([outage], place, one.name):
            return f"{one.name} can be had nowhere else"
    had = {item.name for item in before.left_out}
    lost = [item.name for item in after.left_out if item.required and item.name not in had]
    return f"{', '.join(lost)} can be had nowhere else" if lost else ""
