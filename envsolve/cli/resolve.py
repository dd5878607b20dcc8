"""`envsolve resolve`."""

import json
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, say
from envsolve.cli.lock import report
from envsolve.errors import InputError
from envsolve.request import Flags, Request, question


@o.with_request
@command
def resolve(
    flags: Flags,
    repo: o.Repo = ".",
    out: o.Out = None,
    why_not: Annotated[
        list[str] | None, typer.Option(help="Explain a rejected choice: torch==2.1. Repeatable.")
    ] = None,
    lock: Annotated[bool, typer.Option("--lock", help="Run `envsolve lock` too.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if the written files are stale.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Choose a toolchain for a repo and a GPU, and write the files that set it up."""
    from envsolve import api, output, solver
    from envsolve.cli.summary import next_command, show

    questions = {text: question(text) for text in why_not or ()}
    workdir = out / "source" if out else Path()
    if check:
        _check(_stale(repo, flags, out, workdir), as_json)
    inputs = api.gather(repo, Request().updated(flags), workdir)
    plan = api.plan_for(inputs)
    folder = output.emit(plan, out)
    answers = {text: solver.why_not(*inputs, *asked) for text, asked in questions.items()}
    show(plan, answers, err=as_json)
    if lock:
        from envsolve import locking

        report(locking.lock(folder))
    typer.echo(f"Next: {next_command(plan, folder)}", err=as_json)
    if as_json:
        written = json.loads((folder / output.PLAN_FILE).read_bytes())
        print_json(written | ({"why_not": answers} if answers else {}))


def _stale(repo: str, flags: Flags, out: Path | None, workdir: Path) -> list[str]:
    """With no flags, those of the written plan are taken."""
    from envsolve import api, output, scanning

    project = scanning.scan(repo, workdir=workdir)
    try:
        old = output.read_plan(out or Path(project.root, ".envsolve"))
    except InputError:
        return output.stale(api.resolve(project, **flags), out)
    request = Request().updated(flags) if flags else old.request
    if not flags and old.named_file and not project.named_file:
        project = scanning.scan(api.source_of(old))
    # Committing the files is enough to move the repo's date, and that does not make them stale.
    project = msgspec.structs.replace(project, date=old.repo_date)
    return output.stale(api.plan_for(api.gather(project, request)), out)


def _check(stale: list[str], as_json: bool) -> NoReturn:
    if stale:
        say(f"Stale: {', '.join(stale)}")
        say("Run `envsolve resolve` again; the head of each file gives its flags.")
    else:
        say("The written files are up to date.")
    if as_json:
        print_json({"stale": stale})
    raise typer.Exit(1 if stale else 0)
