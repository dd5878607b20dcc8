"""`envsolve doctor`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json
from envsolve.cli.diagnose import echo, worded
from envsolve.kb import Knowledge
from envsolve.model import events
from envsolve.setup.terminal import fitted

if TYPE_CHECKING:
    from envsolve.repair.doctor.verdict import Verdict


@command
def doctor(
    repo: Annotated[
        str | None, typer.Argument(metavar="[REPO]", help="A repo that it must be able to build.")
    ] = None,
    gpu: o.Gpu = None,
    env: o.Env = None,
    prefix: o.Prefix = None,
    active: Annotated[
        bool,
        typer.Option(
            "--active",
            rich_help_panel=o.PLACES,
            help="Look at this shell's environment, not the repo's.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what is wrong with the repo's environment or, if it has none, with the active one.

    Examples:
      envsolve doctor
      envsolve doctor --active --gpu H100
    """
    events.quiet_step("Reading the environment and the repo")
    planned = None if active else _of_plan(Path(repo or "."), gpu or [], env, prefix)
    verdict = planned or _of_shell(repo, gpu or [])
    if as_json:
        print_json(verdict)
    else:
        lines = [f"{part:9} {value}" for part, value in verdict.environment.items()]
        lines += [f"note: {note}" for note in verdict.notes]
        faults = list(worded(verdict.findings, "Fault")) or ["Nothing is wrong."]
        echo([fitted("\n".join(lines), sys.stdout), "", *faults])
    raise typer.Exit(0 if verdict.ok else 1)


def _of_shell(repo: str | None, gpus: list[str]) -> "Verdict":
    from envsolve import scanning
    from envsolve.repair.doctor.machine import read_machine
    from envsolve.repair.doctor.variables import entering, without_envsolve
    from envsolve.repair.doctor.verdict import judge

    kb = Knowledge().checked()
    project = None if repo is None else scanning.scan(repo)
    with entering(without_envsolve()):
        return judge(read_machine(kb, gpus), project, kb)


def _of_plan(
    place: Path, gpus: list[str], env: str | None, prefix: Path | None
) -> "Verdict | None":
    """Judge the plan's environment. Returns None if none was named, and the place has none."""
    from envsolve import output, scanning
    from envsolve.output import plans
    from envsolve.output.plans import nearest
    from envsolve.repair.doctor.drift import with_drift
    from envsolve.repair.doctor.machine import read_machine
    from envsolve.repair.doctor.variables import entering
    from envsolve.repair.doctor.verdict import judge
    from envsolve.setup.entering import entered
    from envsolve.setup.environment import environment_of

    is_named = bool(env or prefix)
    if not (is_named or (place.is_dir() and plans.find_plan(nearest(place)))):
        return None
    folder = plans.plan_folder(place, env)
    found = environment_of(folder, prefix)
    if not (is_named or found.real.is_dir()):
        return None
    kb, plan = Knowledge().checked(), output.read_plan(folder)
    with entering(entered(plan, folder, found)):
        machine = read_machine(kb, gpus or [f"sm_{gpu.sm}" for gpu in plan.gpus])
    verdict = judge(machine, scanning.scan(plan.repo), kb)
    flags = [*(["--env", env] if env else []), *(["--prefix", str(prefix)] if prefix else [])]
    return with_drift(verdict, plan, found, flags)
