"""`envsolve resolve`."""

import contextlib
import json
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, print_result, say
from envsolve.cli.lock import lock_folder, tell
from envsolve.model import events
from envsolve.model.errors import NoSolution
from envsolve.model.request import Flags, Request, question

if TYPE_CHECKING:
    from envsolve.model.plan import Plan
    from envsolve.output import Listed
    from envsolve.planning.inputs import SolverInputs
    from envsolve.planning.replanning import Destination


@o.with_request
@command
def resolve(
    flags: Flags,
    repo: Annotated[str | None, typer.Argument(metavar="[REPO]", help=o.REPO_HELP)] = None,
    out: o.Out = None,
    env: o.Env = None,
    fresh: o.Fresh = False,
    why_not: Annotated[
        list[str] | None, o.valued("SPEC", "Explain a rejected choice: torch==2.1. Repeatable.")
    ] = None,
    lock: Annotated[bool, o.switch("--lock", "Run `envsolve lock` too.")] = False,
    check: Annotated[
        bool, o.switch("--check", "Write nothing; fail if the written files are stale.")
    ] = False,
    offline: Annotated[
        bool,
        typer.Option("--offline", envvar="ENVSOLVE_OFFLINE", help="Only plan, and pin nothing."),
    ] = False,
    dry_run: Annotated[bool, o.switch("--dry-run", "Only print the plan.")] = False,
    as_json: Json = False,
) -> None:
    """Choose a toolchain for a repo and a GPU, pin every package, and write the files.

    Examples:
      envsolve resolve --gpu "RTX 4090" --lock
      envsolve resolve --dry-run --why-not torch==2.1
    """
    from envsolve import output, solver
    from envsolve.cli.summary import next_command, show
    from envsolve.model.pinned import is_pinned

    questions = {text: question(text) for text in why_not or ()}
    events.quiet_step("Getting the repo")
    with _place(repo, out, env, untouched=check or dry_run) as place:
        place = place if offline or check or dry_run else with_installed(place)
        inputs, plan = plan_at(place, flags, fresh=fresh)
        if check:
            _check(output.stale(plan, place.folder), as_json)
        was_locked, pinned = is_locked(place), None
        if not (dry_run or offline or is_pinned(plan)):
            from envsolve.planning import pinning

            pinned = pinning.pin(output.as_stored(plan, place.folder), place.folder)
            plan = pinned.plan
        if not dry_run:
            store(plan, place, pinned.listed if pinned else None)
        written = json.loads(output.plan_text(plan, place.folder))
    answers = {text: solver.why_not(*inputs, *asked) for text, asked in questions.items()}
    show(plan, answers, err=as_json)
    compare(plan, place, err=as_json)
    if pinned:
        tell(pinned.deviations, pinned.warnings)
    relocks = was_locked and not offline and is_pinned(plan) and output.stale(plan, place.folder)
    if (lock or relocks) and not dry_run:
        lock_folder(place.folder)
        plan = output.read_plan(place.folder)
        written = json.loads(output.plan_text(plan, place.folder))
    last = "Nothing was written." if dry_run else f"Next: {next_command(plan, place.folder)}"
    if not (dry_run or is_pinned(plan)):
        why = "; ".join(pinned.obstacles) if pinned else "--offline"
        last = f"The packages are not pinned ({why}). {last}"
    typer.echo(last, err=as_json)
    if as_json:
        print_json(written | ({"why_not": answers} if answers else {}))


@contextlib.contextmanager
def _place(
    repo: str | None, out: Path | None, env: str | None, untouched: bool
) -> "Iterator[Destination]":
    """Find where the plan goes. If `untouched`, an sdist or a URL is unpacked only for a while."""
    from envsolve import scanning
    from envsolve.planning import replanning

    if not untouched:
        yield replanning.place_of(repo, out, env)
        return
    with tempfile.TemporaryDirectory(prefix="envsolve-") as scratch:
        if not (repo and scanning.is_remote_or_archive(repo)):
            place = replanning.place_of(repo, out, env)
            yield place._replace(
                clones=None if (place.folder / "source").is_dir() else Path(scratch)
            )
            return
        place = replanning.place_of(repo, out, env, Path(scratch))
        unpacked = place.source.relative_to(Path(scratch).resolve())
        usual = out / "source" / unpacked if out else unpacked
        yield replanning.place_of(str(usual), out, env) if usual.is_dir() else place


def plan_at(place: "Destination", flags: Flags, *, fresh: bool) -> "tuple[SolverInputs, Plan]":
    from envsolve.planning import replanning

    events.quiet_step(f"Reading {place.source}")
    start = place._replace(old=None) if fresh else place
    request = start.request(flags)
    kept = shlex.join(request.words(but=Request(platform=request.platform).updated(flags)))
    note = f"Kept from the stored plan: {kept}. To drop that, pass --fresh." if kept else ""
    inputs = replanning.inputs_for(start, request)
    try:
        plan = replanning.solved(start.old, inputs)
    except NoSolution as error:
        error.hint = note
        raise
    if "with_" in flags:
        from envsolve.planning import additions

        additions.check_met(plan, request.with_packages)
    if note and flags:
        say(note)
    return inputs, plan


def with_installed(place: "Destination") -> "Destination":
    """Where the stored plan has no pins, new ones are to start from what is installed."""
    if place.old is None or place.old.pins:
        return place
    from envsolve.setup import held
    from envsolve.setup.environment import environment_of

    return place._replace(old=held.preferring(place.old, environment_of(place.folder)))


def is_locked(place: "Destination") -> bool:
    """Tell whether the stored plan has locks, which are then to follow it."""
    from envsolve import output

    return place.old is not None and output.is_locked(place.old, place.folder)


def store(plan: "Plan", place: "Destination", listed: "Listed" = None) -> None:
    from envsolve import output
    from envsolve.model.stored import PLAN_FILE
    from envsolve.output import record

    with output.busy(place.folder) if record.is_written(place.folder) else contextlib.nullcontext():
        if place.foreign:
            copy = record.keep(place.folder, PLAN_FILE)
            say(f"warning: {place.folder} held the plan of {place.foreign}, which is now {copy}")
        for copy in output.write(plan, place.folder, listed=listed):
            say(f"warning: a file that was edited or damaged is replaced; it is kept as {copy}")


def compare(plan: "Plan", place: "Destination", *, err: bool) -> None:
    """Say how the plan differs from the last one, and from the environment."""
    if place.old is None:
        return
    from envsolve import output
    from envsolve.planning import replanning
    from envsolve.setup.environment import environment_of

    if lines := [f"  {line}" for line in replanning.differences(place.old, plan)]:
        print_result(["Differs from the last plan:", *lines, ""], err=err)
    environment = environment_of(place.folder)
    if mismatch := environment.mismatch(output.as_stored(plan, place.folder)):
        flag = " --recreate" if environment.unfit(plan) and environment.finished else ""
        say(f"warning: the environment at {environment.prefix} {mismatch}.")
        say(f"It stays as it is until `envsolve install{flag}`. --env NAME gives a second one.")


def _check(stale: list[str], as_json: bool) -> NoReturn:
    events.end_step()
    if stale:
        say(f"Stale: {', '.join(stale)}")
        say("Run `envsolve resolve` again.")
    else:
        say("The written files are up to date.")
    if as_json:
        print_json({"stale": stale})
    raise typer.Exit(1 if stale else 0)
