"""`envsolve lock`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from envsolve.cli.common import Json, command, print_json, say
from envsolve.cli.options import Env, PlanFolder, switch, valued
from envsolve.model import events

if TYPE_CHECKING:
    from envsolve.locking.locks import Engine, Locked
    from envsolve.model.plan.packages import Deviation


@command
def lock(
    out: PlanFolder = Path(),
    upgrade: Annotated[bool, switch("--upgrade", "Let go of the existing pins.")] = False,
    conda_engine: Annotated[
        Literal["rattler", "conda-lock"], valued("NAME", "rattler or conda-lock.", "Engines")
    ] = "rattler",
    pip_engine: Annotated[
        Literal["uv", "pip-tools"], valued("NAME", "uv or pip-tools.", "Engines")
    ] = "uv",
    env: Env = None,
    as_json: Json = False,
) -> None:
    """Pin every package, with hashes.

    Examples:
      envsolve lock
      envsolve lock --upgrade
    """
    from envsolve.locking import locks
    from envsolve.output import plans

    engine = locks.Engine(conda_engine, pip_engine)
    locked = lock_folder(plans.plan_folder(out, env), upgrade=upgrade, engine=engine)
    if as_json:
        print_json(locked)


def tell(deviations: "Iterable[Deviation]", warnings: Iterable[str]) -> None:
    events.end_step()
    for change in deviations:
        say(f"{change.name} {change.stated} became {change.chosen}: {change.why}.")
    for warning in warnings:
        say(f"warning: {warning}")


def lock_folder(folder: Path, *, upgrade: bool = False, engine: "Engine | None" = None) -> "Locked":
    """Write the locks. Compiled dependencies are read first, as they name more requirements."""
    from envsolve import output
    from envsolve.locking import locks
    from envsolve.output import record
    from envsolve.planning import fetching, pinning, replanning

    with output.busy(folder):
        plan = output.read_plan(folder)
        if any(one.find_links or not one.wheel for one in plan.recipe.packages.companions):
            solve = partial(replanning.refreshed, plan, folder)
            read = fetching.read_sources(plan, folder, solve, upgrade=upgrade)
            if read != plan:
                output.write(read, folder, edits=False)
        events.step(f"Locking the packages for Python {plan.python} on {plan.platform}")
        locked = locks.lock(folder, upgrade=upgrade, engine=engine)
        plan = output.read_plan(folder)
        if record.is_written(folder) and (pins := locks.pins_in(folder, plan)):
            pinned = pinning.holding(plan, *pins)
            output.write(pinned.plan, folder, edits=False, listed=pinned.listed)
    tell(locked.deviations, locked.warnings)
    say(
        f"Locked {locked.conda_packages} conda and {locked.pip_packages} Python packages "
        f"in {', '.join(locked.files)}."
    )
    return locked
