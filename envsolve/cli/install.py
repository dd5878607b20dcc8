"""`envsolve install`."""

import re
import sys
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, say
from envsolve.cli.resolve import compare, plan_at, store
from envsolve.model import events
from envsolve.model.errors import InputError
from envsolve.model.events import Event
from envsolve.model.request import Flags
from envsolve.probe.files import ORIGINALS

if TYPE_CHECKING:
    from envsolve.repair.loop import Outcome

Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the whole log.")]
RETRIES = 4
_TAIL = 25
_ERRORS = 5
_COMPILER_ERROR = r"(?:[\d)]|cc1\w*): (?:fatal )?error(?: C\d+)?: "


class LastLines:
    """Keeps the last lines of an attempt's log that were not shown, for a failure."""

    def __init__(self) -> None:
        self.tail: deque[str] = deque(maxlen=_TAIL)
        self.errors: list[str] = []  # a compiler's first, which pip's traceback pushes out of sight

    def __call__(self, event: Event) -> None:
        if event.kind == "retry":
            self.tail.clear()
            self.errors.clear()
        for line in event.text.splitlines() if event.kind == "detail" else ():
            self.tail.append(line.rstrip()[: 2000 if line.startswith("error: ") else 300])
            if len(self.errors) < _ERRORS and re.search(_COMPILER_ERROR, self.tail[-1]):
                self.errors.append(self.tail[-1].strip())

    def finish(self, outcome: "Outcome", *, verbose: bool, as_json: bool) -> NoReturn:
        if not outcome.ok:
            lines = [] if outcome.summary or verbose else list(self.tail)
            if lines and self.errors:
                lines += ["", "The compiler said:", *self.errors]
            causes = [f"{f.cause} (line {f.line}): {f.fix}" for f in outcome.findings[:1]]
            say("\n".join(["", *lines, "", *causes]))
        say(f"The log is {outcome.log}")
        if not outcome.ready:
            say(outcome.summary or ("Not ready." if outcome.ok else "Not ready: setup failed."))
        if as_json:
            print_json(outcome)
        raise typer.Exit(0 if outcome.ok else 1)


@o.with_request
@command
def install(
    flags: Flags,
    target: Annotated[
        str | None,
        typer.Argument(help="The folder that resolve wrote, or anything that resolve takes."),
    ] = None,
    prefix: o.Prefix = None,
    out: o.Out = None,
    env: o.Env = None,
    fresh: o.Fresh = False,
    recreate: Annotated[
        bool, typer.Option("--recreate", help="Replace the environment, even a finished one.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(help="Build this part alone. Repeatable.")
    ] = None,
    no_build: Annotated[bool, typer.Option("--no-build", help="Stop before compiling.")] = False,
    retries: Annotated[
        int, typer.Option(min=0, help="How often to try again after a diagnosed failure.")
    ] = RETRIES,
    disk_check: Annotated[bool, typer.Option(help="Check for free space first.")] = True,
    undo_patches: Annotated[
        bool, typer.Option("--undo-patches", help="Only put the repo's sources back.")
    ] = False,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Make the environment, build, and check that the paper's scripts start. Resolves if needed."""
    from envsolve import output
    from envsolve.cli.summary import show
    from envsolve.output.saved import SavedFolder
    from envsolve.planning import replanning
    from envsolve.repair.loop import Installer
    from envsolve.setup.environment import environment_of
    from envsolve.setup.runner import Options

    if target is None and out and output.find_plan(out):
        target, out = str(output.find_plan(out)), None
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
    saved, last = SavedFolder(place.folder), LastLines()
    environment = environment_of(place.folder, prefix)
    replaces, worked = place.old is not None and environment.finished, False
    renamed = place.old and place.source != Path(place.old.repo, place.old.named_file)
    if place.old is None or fresh or renamed or place.request(flags) != place.old.request:
        plan = plan_at(place, flags, fresh=fresh)[1]
        store(plan, place)
        show(plan, {}, err=True)
        compare(plan, place, err=True)
    with output.busy(place.folder), events.heard_by(last):
        try:
            installer = Installer(place.folder, prefix)
            installer.refresh()
            parts = tuple(installer.parts(only or ()))
            unfit = environment.finished and not recreate and environment.unfit(installer.plan)
            if unfit and sys.stdin.isatty():
                asking = f"The environment at {environment.prefix} {unfit}. Replace it?"
                recreate = typer.confirm(asking, err=True)
            options = Options(recreate=recreate, no_build=no_build, only=parts)
            outcome = installer.run(options, retries=retries, check_disk=disk_check)
            worked = outcome.ok
        finally:
            if recreate and replaces and not worked:
                saved.restore()
    events.end_step()
    last.finish(outcome, verbose=verbose, as_json=as_json)


def _undo(target: str | None, out: Path | None, env: str | None, as_json: bool) -> None:
    """What was applied is on record in the repo, so this needs no plan that can be read."""
    import contextlib

    from envsolve import output
    from envsolve.output import plans
    from envsolve.setup import patches

    place = Path(target).expanduser().resolve() if target else plans.nearest(Path())
    folder = output.find_plan(out or place, env)
    near = (folder for folder in (place, *place.parents) if (folder / ORIGINALS).is_dir())
    try:
        repo = Path(output.read_plan(folder or place).repo)
    except InputError:
        repo = next(near, place)
    if not repo.is_dir():
        raise InputError(f"{repo} is not a folder", "Name the repo whose sources to put back.")
    with output.busy(folder) if folder else contextlib.nullcontext():
        restored = patches.undo_all(repo)
    say("\n".join(f"restored {name}" for name in restored) or "No patch is applied.")
    if as_json:
        print_json({"ok": True})
