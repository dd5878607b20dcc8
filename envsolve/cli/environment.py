"""The commands that use an environment: verify, run, status, clean and kernel."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, print_result, say, size
from envsolve.cli.install import RETRIES, finish
from envsolve.model import events, others
from envsolve.model.errors import EnvsolveError, InputError

if TYPE_CHECKING:
    from envsolve.model.plan import Plan
    from envsolve.setup.environment import Environment


def check_exists(environment: "Environment") -> None:
    if not environment.exists:
        raise EnvsolveError(
            f"there is no environment at {environment.prefix}", "Run `envsolve install` first."
        )


def opened(out: Path, env: str | None, prefix: Path | None) -> "tuple[Path, Plan, Environment]":
    from envsolve import output
    from envsolve.output import plans
    from envsolve.setup.environment import environment_of

    folder = plans.plan_folder(out, env)
    return folder, output.read_plan(folder), environment_of(folder, prefix)


def _stale(folder: Path, plan: "Plan", now: "Plan", environment: "Environment") -> list[str]:
    """Return what is stale. `now` is the plan for the working tree, whose steps may differ."""
    from envsolve.setup import patches

    found = environment.stale(folder, Path(plan.repo))
    steps = [(p.recipe.installs, p.recipe.jit, p.env) for p in (plan, now)]
    if not found and steps[0] != steps[1]:
        return ["the builds are stale, as the repo's build steps have changed"]
    if not found and environment.exists:
        files = patches.outdated(Path(plan.repo), folder / "patches")
        return [f"{name} is stale, as it does not hold this plan's patches" for name in files]
    return found


@command
def verify(
    out: o.PlanFolder = Path(), prefix: o.Prefix = None, env: o.Env = None, as_json: Json = False
) -> None:
    """Check the tools in use, what they built, and that the paper's scripts start.

    Examples:
      envsolve verify
    """
    from envsolve.model import programs
    from envsolve.model.report import Check, Report
    from envsolve.planning import replanning
    from envsolve.setup import runner
    from envsolve.setup.environment import check_platform

    folder, plan, environment = opened(out, env, prefix)
    check_platform(plan, folder)
    events.step("Verifying the tools, the builds and the start of each entry")
    try:
        with programs.stopped_by_signals():
            report = runner.check(plan, folder, environment)
    except (EnvsolveError, OSError) as error:
        report = Report(checks=(Check("environment", False, str(error)),))
    further = []
    if mismatch := environment.mismatch(plan):
        further.append(Check("plan", False, f"the environment {mismatch}"))
    now = plan
    with contextlib.suppress(EnvsolveError):  # `install` will say why there is no plan for it now
        now = replanning.refreshed(plan, folder) if plan.builds else plan
    if not any(check.name == "builds" for check in report.checks):
        stale = _stale(folder, plan, now, environment)
        if stale:
            further.append(Check("builds", False, "; ".join(stale)))
    if further:
        summary, checks = "Not ready: run `envsolve install`.", (*report.checks, *further)
        report = replace(report, ok=False, ready=False, summary=summary, checks=checks)
    lines = (*report.checks, *report.starts, report.summary)
    print_result((str(line) for line in lines if line), err=as_json)
    if as_json:
        print_json(report)
    raise typer.Exit(0 if report.ok else 1)


@command
def run(
    words: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="With its arguments.")],
    out: o.PlanOption = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
) -> None:
    """Run a command inside the environment, and exit as it does. Options go before it.

    Examples:
      envsolve run python train.py --epochs 1
      envsolve run --env big python train.py
    """
    from envsolve.model import migrations
    from envsolve.setup import entering
    from envsolve.setup.environment import check_platform

    folder, plan, environment = opened(out, env, prefix)
    check_platform(plan, folder)
    for why in migrations.stale_builds(environment.state, Path(plan.repo)):
        events.warn(f"{why}. Run `envsolve install`.")
    raise typer.Exit(entering.run_inside(plan, folder, environment, words))


@command
def status(
    out: o.PlanFolder = Path(), prefix: o.Prefix = None, env: o.Env = None, as_json: Json = False
) -> None:
    """Show the plan, its environment, the patches that are in, and whether it was ready.

    Examples:
      envsolve status
    """
    from envsolve.model import originals
    from envsolve.model.report import Report
    from envsolve.planning import replanning
    from envsolve.setup import cleaning

    folder, plan, environment = opened(out, env, prefix)
    events.quiet_step("Reading the repo and measuring the environment")
    now = replanning.refreshed(plan, folder)
    exists, stale = environment.exists, _stale(folder, plan, now, environment)
    mismatch = environment.mismatch(plan)
    report = environment.report() or Report(summary="not checked yet")
    if report.folder not in ("", str(folder.resolve())):
        report = Report(summary="the last check was of another repo")
    room = cleaning.measured(environment.real) if exists else cleaning.Made("", 0, 0)
    changes = list(replanning.differences(plan, now))
    ready = report.ready and not (mismatch or changes or stale)
    applied = originals.patched_files(Path(plan.repo))
    others = sorted(path.parent.name for path in folder.glob("envs/*/envsolve.json"))
    if as_json:
        shown = {"prefix": str(environment.prefix), "exists": exists, "mismatch": mismatch}
        print_json(
            {
                "repo": plan.repo,
                "folder": str(folder.absolute()),
                "plan": replanning.chosen(plan),
                "changes": changes,
                "environment": shown | {"bytes": room.bytes, "own_bytes": room.freed},
                "patches": applied,
                "envs": others,
                "ready": ready,
                "stale": stale,
                "starts": report.starts,
            }
        )
        return
    there = f"{size(room.bytes)}, of which {size(room.freed)} is not shared with a cache"
    why = f"the environment {mismatch}" if mismatch else "; ".join(stale)
    why = why or ("the repo has changed" if changes else report.summary)
    rows = {
        "repo": plan.repo,
        **replanning.chosen(plan),
        "changes": "; ".join(changes),
        "prefix": f"{environment.prefix} ({there if exists else 'not made yet'})",
        "patched": ", ".join(applied) or "nothing",
        "envs": ", ".join(others),
        "ready": "yes, at the last check" if ready else f"no: {why}. Run `envsolve install`.",
    }
    print_result(f"{name:9} {value}" for name, value in rows.items() if value)


@command
def clean(
    out: o.PlanFolder = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Remove the environment, its logs and what was built, and undo the patches.

    The plan stays, and so do your own files.

    Examples:
      envsolve clean --yes
    """
    from envsolve import output
    from envsolve.setup.cleaning import Cleaning

    folder, plan, environment = opened(out, env, prefix)
    with output.busy(folder):
        events.quiet_step("Finding what setup made")
        further = [(Path(one.repo), own) for one, own in others.each(plan, folder.resolve())]
        work = Cleaning(folder, Path(plan.repo), environment, further)
        freed = sum(item.freed for item in work.made)
        lines = [f"remove {item.path} ({size(item.bytes)})" for item in work.made]
        lines += [f"put your {path} back" for path in work.put_back]
        lines += [f"take the patch out of {name}" for name in work.patched]
        stays = [f"keep {path}, which is yours" for path in work.kept]
        if work.shared:
            stays.append(f"keep the environment at {environment.prefix}, which {work.shared}")
        last = f"This frees {size(freed)}." if lines else "There is nothing to clean."
        print_result([*lines, *stays, last], err=True)
        if lines and not yes:
            yes = sys.stdin.isatty() and typer.confirm("Go on?", err=True)
        if yes:
            events.quiet_step(f"Removing {size(sum(item.bytes for item in work.made))}")
            work.run()
        elif lines:
            say("Nothing was removed. Pass --yes to do so.")
    if as_json:
        done = {"removed": yes, "paths": work.made, "patches": work.patched, "freed": freed}
        print_json(done | {"kept": list(map(str, work.kept))})


@command
def kernel(
    out: o.PlanFolder = Path(),
    prefix: o.Prefix = None,
    env: o.Env = None,
    name: Annotated[str | None, typer.Option(metavar="WORD", help="Default: the repo's.")] = None,
    verbose: o.Verbose = False,
    as_json: Json = False,
) -> None:
    """Register the environment as a Jupyter kernel.

    Examples:
      envsolve kernel --name paper
    """
    from envsolve import output
    from envsolve.repair import installing
    from envsolve.setup import kernels

    folder, plan, environment = opened(out, env, prefix)
    check_exists(environment)
    title = name or "-".join(filter(None, (os.path.basename(plan.repo), env)))
    if name and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise InputError(f"--name {name!r} is not a name", "Use letters, digits, '.', '_' and '-'.")
    spec = kernels.place_for(title, folder)
    if not kernels.can_run(environment):
        with output.busy(folder):
            outcome = installing.change(folder, prefix, ["ipykernel"], (), retries=RETRIES)
        events.end_step()
        if not kernels.can_run(environment):
            finish(outcome, verbose=verbose, as_json=as_json)
    kernels.register(spec, title, folder, environment)
    say(f"The kernel {spec.parent.name} is registered in {spec.parent}")
    if as_json:
        print_json({"name": spec.parent.name, "path": str(spec.parent)})
