"""`envsolve doctor`."""

from typing import Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json
from envsolve.cli.diagnose import echo, worded
from envsolve.kb import Knowledge


@command
def doctor(
    repo: Annotated[
        str | None, typer.Argument(help="A repo whose build to check the environment against.")
    ] = None,
    gpu: o.Gpu = None,
    as_json: Json = False,
) -> None:
    """Say what would stop the active environment from building a CUDA extension."""
    from envsolve import scanning
    from envsolve.doctor import judge, read_machine

    kb = Knowledge().checked()
    project = None if repo is None else scanning.scan(repo)
    verdict = judge(read_machine(kb, gpu or ()), project, kb)
    if as_json:
        print_json(verdict)
    else:
        lines = [f"{part:9} {value}" for part, value in verdict.environment.items()]
        lines += [f"note: {note}" for note in verdict.notes]
        echo([*lines, "", *(list(worded(verdict.findings, "Fault")) or ["Nothing is wrong."])])
    raise typer.Exit(0 if verdict.ok else 1)
