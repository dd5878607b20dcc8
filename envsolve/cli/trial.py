"""`envsolve try`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, print_result
from envsolve.cli.environment import check_exists, opened
from envsolve.model.errors import InputError


@command
def try_(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Default: the README's.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Run it on the authors' stack too, and compare.")
    ] = False,
    out: o.PlanOption = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
    verbose: o.Verbose = False,
    as_json: Json = False,
) -> None:
    """Train for two iterations, with stand-ins for absent data or a GPU. No file changes.

    Examples:
      envsolve try
      envsolve try -- python train.py --data ~/imagenet
      envsolve try --compare
    """
    from envsolve.model import programs
    from envsolve.model.trials import TrialCommand, last_line
    from envsolve.repair import trying
    from envsolve.setup import entering, probing
    from envsolve.setup.environment import check_platform

    folder, plan, environment = opened(out, env, prefix)
    check_platform(plan, folder)
    check_exists(environment)
    with programs.stopped_by_signals():
        setup = entering.enter(plan, folder.resolve(), environment, {})
        probing.install(setup)
        probing.install_inside(setup)
        if words:
            here, typed = os.getcwd(), _runnable(words, setup.variables["PATH"])
            commands = [
                TrialCommand(words=typed, text=shlex.join(words), folder=here, is_typed=True)
            ]
        else:
            commands = trying.documented(setup)
        trials = trying.run(setup, commands, compare=compare)
    if not trials:
        raise InputError("the docs give no command", "Name one: envsolve try -- python train.py")
    ok = all(trial.outcome != "failed" for trial in trials)
    print_result([*(f"  {trial}" for trial in trials), last_line(trials)], err=as_json)
    if as_json:
        print_json({"ok": ok, "trials": trials})
    raise typer.Exit(0 if ok else 1)


def _runnable(words: list[str], path: str) -> tuple[str, ...]:
    """A line may start with variables, be one quoted word, or name a script alone."""
    import shutil

    if len(words) == 1 and " " in words[0] and not os.path.exists(words[0]):
        return ("bash", "-c", words[0])
    if "=" in words[0] and not os.path.exists(words[0]):
        return ("env", *words)
    if shutil.which(words[0], path=path):
        return tuple(words)
    if words[0].endswith((".py", ".sh")) and os.path.isfile(words[0]):
        return ("python" if words[0].endswith(".py") else "bash", *words)
    raise InputError(f"{words[0]} is no program of this environment", "Check its name.")
