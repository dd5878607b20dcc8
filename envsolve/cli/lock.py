"""`envsolve lock`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from envsolve.cli.common import Json, command, print_json, say
from envsolve.cli.options import Env, PlanFolder

if TYPE_CHECKING:
    from envsolve.locking.locks import Engine, Locked


@command
def lock(
    out: PlanFolder = Path(),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Let go of the existing pins.")
    ] = False,
    conda_engine: Annotated[
        Literal["rattler", "conda-lock"], typer.Option(help="What solves the conda packages.")
    ] = "rattler",
    pip_engine: Annotated[
        Literal["uv", "pip-tools"], typer.Option(help="What solves the Python packages.")
    ] = "uv",
    env: Env = None,
    as_json: Json = False,
) -> None:
    """Pin every package, with hashes."""
    from envsolve import output
    from envsolve.locking import locks

    engine = locks.Engine(conda_engine, pip_engine)
    locked = lock_folder(output.plan_folder(out, env), upgrade=upgrade, engine=engine)
    if as_json:
        print_json(locked)


def lock_folder(folder: Path, *, upgrade: bool = False, engine: "Engine | None" = None) -> "Locked":
    """The sources of compiled dependencies are read first, as they name further requirements."""
    from envsolve import output
    from envsolve.locking import locks
    from envsolve.model import events
    from envsolve.planning import fetching, replanning

    with output.busy(folder):
        plan = output.read_plan(folder)
        if any(not companion.wheel for companion in plan.recipe.packages.companions):
            solve = partial(replanning.refreshed, plan, folder)
            with events.heard_by(lambda event: say(str(event))):
                read = fetching.read_sources(plan, folder, solve, upgrade=upgrade)
            if read != plan:
                output.write(read, folder, edits=False)
        locked = locks.lock(folder, upgrade=upgrade, engine=engine)
    report(locked)
    return locked


def report(locked: "Locked") -> None:
    for change in locked.deviations:
        say(f"{change.name} {change.stated} became {change.chosen}: {change.why}.")
    for warning in locked.warnings:
        say(f"warning: {warning}")
    say(
        f"Locked {locked.conda_packages} conda and {locked.pip_packages} Python packages "
        f"in {', '.join(locked.files)}."
    )
