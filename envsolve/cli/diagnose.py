"""`envsolve diagnose` and `envsolve doctor`, which report findings alike."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json
from envsolve.model import events
from envsolve.model.errors import InputError
from envsolve.setup.terminal import fitted, width_of, wrapped

if TYPE_CHECKING:
    from envsolve.repair.findings import Finding

_UNSHOWN = "What the log may not show"


@command
def diagnose(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A file, or - for stdin.")],
    repo: Annotated[
        str | None, o.valued("DIR", "The repo that was built, so that the fix suits it.", _UNSHOWN)
    ] = None,
    gpu: Annotated[
        list[str] | None, o.valued("NAME", 'auto, "RTX 3090" or sm_86.', _UNSHOWN)
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the root cause in the log of a failed build or run, and a fix.

    Examples:
      envsolve diagnose build.log --repo .
      python train.py 2>&1 | envsolve diagnose -
    """
    from envsolve import host, scanning
    from envsolve.kb import Knowledge
    from envsolve.model.request import Request
    from envsolve.repair import diagnosis

    if log == "-" and sys.stdin.isatty():
        raise InputError("nothing is piped in", "Try: pip install . 2>&1 | envsolve diagnose -")
    events.quiet_step("Reading the log")
    gpus = host.probe(Knowledge(), Request(gpu=tuple(gpu), platform="linux-64")).gpus if gpu else ()
    project = None if repo is None else scanning.scan(repo)
    found = diagnosis.diagnose(sys.stdin.buffer if log == "-" else Path(log), project, gpus)
    if as_json:
        print_json(found)
        return
    lines = list(_worded(found.findings, "Root cause")) or ["No known cause is in this log."]
    if found.first_error and not found.findings:
        lines.append(f"Its first error is at line {found.first_error.line}:")
        lines.append(fitted(f"  {found.first_error.text}", sys.stdout))
    if found.versions:
        versions = ", ".join(map(" ".join, found.versions.items()))
        lines += ["", fitted(f"Read from the log: {versions}", sys.stdout)]
    _echo(lines)


@command
def doctor(
    repo: Annotated[
        str | None, typer.Argument(metavar="[REPO]", help="A repo that it must be able to build.")
    ] = None,
    gpu: o.Gpu = None,
    env: o.Env = None,
    prefix: o.Prefix = None,
    active: Annotated[
        bool, o.switch("--active", "Look at this shell's environment, not the repo's.", o.PLACES)
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what is wrong with the repo's environment or, if it has none, with the active one.

    Examples:
      envsolve doctor
      envsolve doctor --active --gpu H100
    """
    from envsolve.repair.doctor import of_plan, of_shell

    events.quiet_step("Reading the environment and the repo")
    planned = None if active else of_plan(Path(repo or "."), gpu or [], env, prefix)
    verdict = planned or of_shell(repo, gpu or [])
    if as_json:
        print_json(verdict)
    else:
        lines = [f"{part:9} {value}" for part, value in verdict.environment.items()]
        lines += [f"note: {note}" for note in verdict.notes]
        faults = list(_worded(verdict.findings, "Fault")) or ["Nothing is wrong."]
        _echo([fitted("\n".join(lines), sys.stdout), "", *faults])
    raise typer.Exit(0 if verdict.ok else 1)


def _worded(findings: Sequence["Finding"], first: str) -> Iterator[str]:
    for number, finding in enumerate(findings):
        yield f"\nAlso: {finding.cause}" if number else f"{first}: {finding.cause}"
        if finding.line:
            yield fitted(f"  line {finding.line}: {finding.text}", sys.stdout)
        yield fitted(f"  {finding.summary}", sys.stdout)
        # A fix that several findings share is shown once, after the last of them.
        if all(later.fix != finding.fix for later in findings[number + 1 : number + 2]):
            yield "Fix:"
            yield from map(_fix_line, finding.fix.splitlines())


def _fix_line(line: str) -> str:
    """Indent a line of a fix. Only a comment is wrapped, so that the fix can still be pasted."""
    width = width_of(sys.stdout)
    if width and line.startswith("#"):
        return wrapped(f"  {line}", width, "  #   ")
    return f"  {line}"


def _echo(lines: Sequence[str]) -> None:
    """Print lines that may hold characters which the console's code page lacks."""
    events.end_step()
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo("\n".join(lines).encode(encoding, "replace").decode(encoding))
