"""`envsolve resolve`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json


@command
def resolve(
    repo: o.Repo = ".",
    gpu: o.Gpu = None,
    driver: o.Driver = None,
    platform: o.Platform = None,
    glibc: o.Glibc = None,
    python: o.Python = None,
    torch: o.Torch = None,
    cuda: o.Cuda = None,
    compiler: o.Compiler = None,
    prefer: o.Prefer = "faithful",
    strict: o.Strict = False,
    sources: o.Sources = None,
    as_of: o.AsOf = None,
    out: o.Out = None,
    why_not: Annotated[
        list[str] | None, typer.Option(help="Explain a rejected choice: torch==2.1. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Choose a toolchain for a repo and a GPU, and write the files that set it up."""
    from envsolve import api, flags, output, solver
    from envsolve.cli.summary import next_command, show

    questions = {text: flags.question(text) for text in why_not or ()}
    chosen = api.Flags(
        gpu=gpu or "auto",
        driver=driver,
        platform=platform,
        glibc=glibc,
        python=python,
        torch=torch,
        cuda=cuda,
        compiler=compiler,
        prefer=prefer,
        strict=strict,
        sources=sources,
        as_of=as_of,
    )
    request = api.request(repo, chosen, workdir=out / "source" if out else Path())
    plan = solver.solve(*request)
    folder = output.emit(plan, out)
    answers = {text: solver.why_not(*request, *asked) for text, asked in questions.items()}
    show(plan, answers, err=as_json)
    typer.echo(f"Next: {next_command(plan, folder)}", err=as_json)
    if as_json:
        report = msgspec.to_builtins(output.stored(plan, folder))
        print_json(report | ({"why_not": answers} if answers else {}))
