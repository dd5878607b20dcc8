"""Which of a plan's pins hold, and which are only preferred."""

from envsolve.model.plan import Plan
from envsolve.model.plan.pins import Pins
from envsolve.model.requirements import name_of


def pip_pins(plan: Plan) -> Pins | None:
    return plan.pins if plan.pins and plan.pins.digest == plan.digest else None


def conda_pins(plan: Plan) -> tuple[str, ...]:
    """Return every conda package, with its channel where the plan names one; else nothing."""
    if not plan.pins or plan.pins.conda_for != plan.recipe.conda:
        return ()
    named = (spec.rpartition("::") for spec in plan.recipe.conda)
    channels = {name_of(spec): channel + mark for channel, mark, spec in named}
    return tuple(channels.get(name_of(pin), "") + pin for pin in plan.pins.conda)


def is_pinned(plan: Plan) -> bool:
    """Tell whether all that the plan installs has a pin."""
    recipe = plan.recipe
    return bool(recipe.offline or pip_pins(plan)) and bool(conda_pins(plan) or not recipe.conda)


def preferred(plan: Plan) -> dict[str, str]:
    """Return the line that each package keeps if it can: the plan's, else the authors' lock's."""
    own = (*plan.pins.pip, *plan.pins.later) if plan.pins else ()
    return {name_of(line): line for line in (*plan.recipe.packages.locked, *own)}
