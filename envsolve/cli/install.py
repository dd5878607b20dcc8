"""`envsolve install`, `verify` and `run`: the commands that use an environment."""

from pathlib import Path
from typing import Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, say
from envsolve.request import Flags, Request

Prefix = Annotated[Path | None, typer.Option(help="The environment's folder. Default: OUT/env.")]
_TAIL = 25


@o.with_request
@command
def install(
    flags: Flags,
    target: Annotated[
        str, typer.Argument(help="The folder that resolve wrote, or anything that resolve takes.")
    ] = ".",
    prefix: Prefix = None,
    out: o.Out = None,
    retries: Annotated[
        int, typer.Option(min=0, help="How often to try again after a diagnosed failure.")
    ] = 2,
    disk_check: Annotated[bool, typer.Option(help="Check for free space first.")] = True,
    undo_patches: Annotated[
        bool, typer.Option("--undo-patches", help="Only put the repo's sources back.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show the whole log.")] = False,
    as_json: Json = False,
) -> None:
    """Make the environment, apply the patches and build. Resolves first if there is no plan."""
    from collections import deque

    from envsolve import api, installing, output
    from envsolve.cli.summary import show
    from envsolve.installing import scripts

    if undo_patches:
        scripts.step(output.plan_folder(out or Path(target)), "unpatch")
        say("The sources are as they were.")
        if as_json:
            print_json({"ok": True})
        return
    folder = output.find_plan(out or Path(target))
    if folder is None or flags:
        old = output.read_plan(folder) if folder else None
        inputs = api.gather(
            api.source_of(old) if old else target,
            (old.request if old else Request()).updated(flags),
            workdir=out / "source" if out else Path(),
        )
        plan = api.plan_for(inputs)
        folder = output.emit(plan, folder or out)
        show(plan, {}, err=True)
    tail: deque[str] = deque(maxlen=_TAIL)

    def tell(line: str) -> None:
        if line.startswith("==> "):
            tail.clear()
        else:
            tail.append(line.rstrip()[:300])
        if shown := line.rstrip() if verbose else scripts.progress(line):
            say(shown)

    try:
        outcome = installing.install(
            folder, prefix=prefix, retries=retries, check_disk=disk_check, tell=tell
        )
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to go on.")
        raise typer.Exit(130) from None
    if not outcome.ok:
        causes = [f"{f.cause} (line {f.line}): {f.fix}" for f in outcome.findings[:1]]
        say("\n".join(["", *([] if verbose else tail), "", *causes]))
    say(f"The {'log' if outcome.ok else 'build failed. Its log'} is {outcome.log}")
    if as_json:
        print_json(outcome)
    raise typer.Exit(0 if outcome.ok else 1)


@command
def verify(out: o.PlanFolder = Path(), prefix: Prefix = None, as_json: Json = False) -> None:
    """Check that the planned tools are in use, and that each extension suits each GPU."""
    from envsolve import output
    from envsolve.installing import scripts

    report = scripts.verify(output.read_plan(out), output.plan_folder(out), prefix)
    for check in report["checks"]:
        mark = "ok  " if check["ok"] else "FAIL"
        typer.echo(f"{mark} {check['name']}: {check['detail']}", err=as_json)
    if as_json:
        print_json(report)
    raise typer.Exit(0 if report["ok"] else 1)


@command
def run(
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    out: Annotated[Path, typer.Option(help="The folder that resolve wrote, or its repo.")] = Path(),
    prefix: Prefix = None,
) -> None:
    """Run a command inside the environment, and exit as it does."""
    from envsolve import output
    from envsolve.installing import scripts

    plan = output.read_plan(out)
    raise typer.Exit(scripts.run_inside(plan, output.plan_folder(out), prefix, words))
