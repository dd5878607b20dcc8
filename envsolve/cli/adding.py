"""`envsolve add` and `envsolve remove`."""

from pathlib import Path
from typing import Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command
from envsolve.cli.install import RETRIES, finish


@command
def add(
    packages: Annotated[
        list[str] | None,
        typer.Argument(metavar="PACKAGE...", help="A name, a path or a URL, as pip takes it."),
    ] = None,
    editable: Annotated[
        list[str] | None,
        typer.Option("--editable", "-e", metavar="PATH", help="Link to a folder or a git URL."),
    ] = None,
    requirement: Annotated[
        list[Path] | None,
        typer.Option("--requirement", "-r", metavar="FILE", help="Add each line of a file."),
    ] = None,
    out: o.PlanOption = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
    verbose: o.Verbose = False,
    as_json: Json = False,
) -> None:
    """Install packages within the plan's limits, and keep them in every later plan.

    Examples:
      envsolve add einops 'timm<1'
      envsolve add -e ../my-kernels
    """
    from envsolve import output
    from envsolve.output import plans
    from envsolve.planning import additions
    from envsolve.repair import installing

    folder = plans.plan_folder(out, env)
    lines = additions.lines_for(packages or (), editable or (), requirement or ())
    with output.busy(folder):
        outcome = installing.change(folder, prefix, lines, (), retries=RETRIES)
    finish(outcome, verbose=verbose, as_json=as_json)


@command
def remove(
    packages: Annotated[list[str], typer.Argument(metavar="PACKAGE...", help="As it was added.")],
    out: o.PlanOption = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
    verbose: o.Verbose = False,
    as_json: Json = False,
) -> None:
    """Take back an `add`, with the packages that only it needed.

    Examples:
      envsolve remove einops
    """
    from envsolve import output
    from envsolve.output import plans
    from envsolve.repair import installing

    folder = plans.plan_folder(out, env)
    with output.busy(folder):
        names = installing.names_to_remove(folder, packages)
        outcome = installing.change(folder, prefix, (), names, retries=0)
    finish(outcome, verbose=verbose, as_json=as_json)
