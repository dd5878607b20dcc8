"""Which of a plan's pins hold, and which are only preferred."""

from collections.abc import Iterable

from envsolve.model.plan import Plan
from envsolve.model.plan.pins import Pins
from envsolve.model.requirements import name_of


def pip_pins(plan: Plan) -> Pins | None:
    return plan.pins if plan.pins and plan.pins.digest == plan.digest else None


def has_pip_pins(plan: Plan, lines: Iterable[str]) -> bool:
    """Tell whether these are the plan's pip pins already."""
    pins = pip_pins(plan)
    return pins is not None and {*pins.pip, *pins.later} == set(lines)


def conda_pins(plan: Plan) -> tuple[str, ...]:
    return plan.pins.conda if plan.pins and plan.pins.conda_for == plan.recipe.conda else ()


def conda_pins_with_channels(plan: Plan) -> tuple[str, ...]:
    """Return them as conda is to be given them: with its channel, where the plan names one."""
    named = (spec.rpartition("::") for spec in plan.recipe.conda)
    channels = {name_of(spec): channel + mark for channel, mark, spec in named}
    return tuple(channels.get(name_of(pin), "") + pin for pin in conda_pins(plan))


def is_pinned(plan: Plan) -> bool:
    """Tell whether all that the plan installs has a pin."""
    recipe = plan.recipe
    return bool(recipe.offline or pip_pins(plan)) and bool(conda_pins(plan) or not recipe.conda)


def preferred(plan: Plan) -> dict[str, str]:
    """Return the line that each package keeps if it can: the plan's, else the authors' lock's."""
    own = (*plan.pins.pip, *plan.pins.later) if plan.pins else ()
    return {name_of(line): line for line in (*plan.recipe.packages.locked, *own)}
