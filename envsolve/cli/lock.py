"""`envsolve lock`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from envsolve.cli.common import Json, command, print_json, say

if TYPE_CHECKING:
    from envsolve.locking import Locked


@command
def lock(
    out: Annotated[Path, typer.Argument(help="The folder that `resolve` wrote.")] = Path(
        ".envsolve"
    ),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Let go of the existing pins.")
    ] = False,
    conda_engine: Annotated[
        Literal["rattler", "conda-lock"], typer.Option(help="What solves the conda packages.")
    ] = "rattler",
    pip_engine: Annotated[
        Literal["uv", "pip-tools"], typer.Option(help="What solves the Python packages.")
    ] = "uv",
    as_json: Json = False,
) -> None:
    """Pin every package, with hashes."""
    from envsolve import locking

    locked = locking.lock(out, upgrade=upgrade, engine=locking.Engine(conda_engine, pip_engine))
    report(locked)
    if as_json:
        print_json(locked)


def report(locked: "Locked") -> None:
    for change in locked.deviations:
        say(f"{change.name} {change.stated} became {change.chosen}: {change.why}.")
    for warning in locked.warnings:
        say(f"warning: {warning}")
    say(
        f"Locked {locked.conda_packages} conda and {locked.pip_packages} Python packages "
        f"in {', '.join(locked.files)}."
    )
