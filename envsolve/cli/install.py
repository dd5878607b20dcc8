"""`envsolve install`."""

import contextlib
import re
import sys
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, say
from envsolve.cli.lock import lock_folder, tell
from envsolve.cli.resolve import compare, is_locked, plan_at, store, with_installed
from envsolve.model import events, others
from envsolve.model.errors import InputError
from envsolve.model.request import Flags
from envsolve.probe.files import ORIGINALS

if TYPE_CHECKING:
    from envsolve.repair.loop import Outcome

RETRIES = 4
_STEPS = "Steps"
_TAIL = 25
_ERRORS = 5
_WAYS_ON = "`envsolve add NAME` adds a missing package; `--entry PATH` names the scripts you need."
_COMPILER_ERROR = r"(?:[\d)]|cc1\w*): (?:fatal )?error(?: C\d+)?: "


def finish(outcome: "Outcome", *, verbose: bool, as_json: bool) -> NoReturn:
    """Say how an install has ended, and exit."""
    events.end_step()
    if not outcome.ok:
        lines = [] if outcome.summary or verbose else _last_lines(Path(outcome.log))
        lines = ["", *lines, ""]
        for root in outcome.findings[:1]:
            place = f" (line {root.line})" if root.line else ""
            lines.append(f"{root.cause}{place}: {root.fix}")
        if not outcome.findings and not all(start.ok for start in outcome.starts):
            lines[-1] = _WAYS_ON
        typer.echo("\n".join(lines), err=True)  # a fix must stay pasteable
    say(f"The log is {outcome.log}")
    if not outcome.ready:
        say(outcome.summary or ("Not ready." if outcome.ok else "Not ready: setup failed."))
    elif outcome.trials:
        from envsolve.model.trials import last_line

        say(last_line(outcome.trials))
    if as_json:
        print_json(outcome)
    raise typer.Exit(0 if outcome.ok else 1)


def _last_lines(log: Path) -> list[str]:
    """Return the end of a log, and the compiler's first errors, which pip's traceback hides."""
    tail: deque[str] = deque(maxlen=_TAIL)
    errors: list[str] = []
    with log.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            tail.append(line.rstrip()[: 2000 if line.startswith("error: ") else 300])
            if len(errors) < _ERRORS and re.search(_COMPILER_ERROR, tail[-1]):
                errors.append(tail[-1].strip())
    return [*tail, "", "The compiler said:", *errors] if errors else list(tail)


@o.with_request
@command
def install(
    flags: Flags,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[REPO]", help=f"{o.REPO_HELP} Or the folder that resolve wrote."),
    ] = None,
    prefix: o.Prefix = None,
    out: o.Out = None,
    env: o.Env = None,
    fresh: o.Fresh = False,
    recreate: Annotated[
        bool, o.switch("--recreate", "Replace the environment, even a finished one.", _STEPS)
    ] = False,
    only: Annotated[
        list[str] | None, o.valued("PATH", "Build this part alone. Repeatable.", _STEPS)
    ] = None,
    no_build: Annotated[bool, o.switch("--no-build", "Stop before compiling.", _STEPS)] = False,
    no_try: Annotated[bool, o.switch("--no-try", "Stop after the start check.", _STEPS)] = False,
    retries: Annotated[int, o.valued("N", "How many repairs to try.", _STEPS, min=0)] = RETRIES,
    disk_check: Annotated[
        bool, typer.Option(rich_help_panel=_STEPS, help="Check for free space first.")
    ] = True,
    undo_patches: Annotated[
        bool, o.switch("--undo-patches", "Only put the repo's sources back.", _STEPS)
    ] = False,
    verbose: o.Verbose = False,
    as_json: Json = False,
) -> None:
    """Plan, make the environment, build, and try the paper's commands.

    Examples:
      envsolve install
      envsolve install --gpu A100 --no-build
      envsolve install --entry demo.py --skip apex
    """
    from envsolve import output
    from envsolve.cli.summary import show
    from envsolve.output import SavedFolder, plans
    from envsolve.planning import replanning
    from envsolve.repair import installing
    from envsolve.repair.stored_plan import StoredPlan
    from envsolve.setup.environment import environment_of
    from envsolve.setup.runner import Options

    if target is None and out and plans.find_plan(out):
        target, out = str(plans.find_plan(out)), None
    if undo_patches:
        _undo(target, out, env, as_json)
        return
    place = replanning.place_of(target, out, env)
    if place.foreign:
        raise InputError(
            f"{place.folder} holds the plan of {place.foreign}", "Pass another folder to --out."
        )
    if place.damage and not flags:
        raise place.damage
    saved = SavedFolder(place.folder)
    environment = environment_of(place.folder, prefix)
    replaces, worked = place.old is not None and environment.finished, False
    renamed = place.old and place.source != Path(place.old.repo, place.old.named_file)
    if place.old is None or fresh or renamed or place.request(flags) != place.old.request:
        plan, was_locked = plan_at(with_installed(place), flags, fresh=fresh)[1], is_locked(place)
        listed = None
        if "with_" in flags:  # so that a conflict is found before anything changes
            from envsolve.planning import pinning

            plan, listed, deviations, warnings, _ = pinning.pin(plan, place.folder, only_pip=True)
            tell(deviations, warnings)
        store(plan, place, listed)
        show(plan, {}, err=True)
        compare(plan, place, err=True)
        if was_locked and output.stale_locks(output.read_plan(place.folder), place.folder):
            lock_folder(place.folder, upgrade=fresh)
    with output.busy(place.folder):
        try:
            stored = StoredPlan(place.folder)
            stored.refresh(survey=retries > 0 and (recreate or not environment.finished))
            parts = tuple(map(stored.part_at, only or ()))
            unfit = environment.finished and not recreate and environment.unfit(stored.plan)
            if unfit and sys.stdin.isatty():
                asking = f"The environment at {environment.prefix} {unfit}. Replace it?"
                recreate = typer.confirm(asking, err=True)
            options = Options(recreate=recreate, no_build=no_build, only=parts, tries=not no_try)
            outcome = installing.install(
                stored, prefix, options, retries=retries, check_disk=disk_check
            )
            worked = outcome.ok or outcome.ready  # a failed trial leaves the new environment
        finally:
            if recreate and replaces and not worked:
                saved.restore()
    finish(outcome, verbose=verbose, as_json=as_json)


def _undo(target: str | None, out: Path | None, env: str | None, as_json: bool) -> None:
    """Undo the patches. They are on record in the repo, so the plan may be unreadable."""
    from envsolve import output
    from envsolve.output import plans
    from envsolve.setup import patches

    place = Path(target).expanduser().resolve() if target else plans.nearest(Path())
    folder = plans.find_plan(out or place, env)
    near = (folder for folder in (place, *place.parents) if (folder / ORIGINALS).is_dir())
    try:
        plan = output.read_plan(folder or place)
        repo, further = Path(plan.repo), [Path(one.repo) for one, _ in others.each(plan, place)]
    except InputError:
        repo, further = next(near, place), []
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder", "Name the repo whose sources to put back.")
    with output.busy(folder) if folder else contextlib.nullcontext():
        restored = patches.undo_all(repo)
        restored += (str(other / name) for other in further for name in patches.undo_all(other))
    say("\n".join(f"restored {name}" for name in restored) or "No patch is applied.")
    if as_json:
        print_json({"ok": True})
