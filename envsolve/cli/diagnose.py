"""`envsolve diagnose`."""

import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envsolve.cli.common import Json, command, print_json
from envsolve.model.errors import InputError

if TYPE_CHECKING:
    from envsolve.repair.diagnosis import Finding


@command
def diagnose(
    log: Annotated[str, typer.Argument(help="The output of a failed build; - is stdin.")],
    repo: Annotated[
        str | None, typer.Option(help="The repo that was built, so that the fix suits it.")
    ] = None,
    gpu: Annotated[
        list[str] | None,
        typer.Option(help='The GPU, if the log does not show it: auto, "RTX 3090" or sm_86.'),
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the root cause in the log of a failed build, and a fix."""
    from envsolve import host, scanning
    from envsolve.kb import Knowledge
    from envsolve.repair import diagnosis

    if log == "-" and sys.stdin.isatty():
        raise InputError("nothing is piped in", "Try: pip install . 2>&1 | envsolve diagnose -")
    gpus = host.probe(Knowledge(), gpu, platform="linux-64").gpus if gpu else ()
    project = None if repo is None else scanning.scan(repo)
    found = diagnosis.diagnose(sys.stdin.buffer if log == "-" else Path(log), project, gpus)
    if as_json:
        print_json(found)
        return
    lines = list(worded(found.findings, "Root cause")) or ["No known cause is in this log."]
    if found.first_error and not found.findings:
        lines += [f"Its first error is at line {found.first_error.line}:"]
        lines += [f"  {found.first_error.text}"]
    if found.versions:
        lines += ["", "Read from the log: " + ", ".join(map(" ".join, found.versions.items()))]
    echo(lines)


def worded(findings: Sequence["Finding"], first: str) -> Iterator[str]:
    for number, finding in enumerate(findings):
        yield from ("", f"Also: {finding.cause}") if number else (f"{first}: {finding.cause}",)
        if finding.line:
            yield f"  line {finding.line}: {finding.text}"
        yield f"  {finding.summary}"
        # A fix that several findings share is shown once, after the last of them.
        if all(later.fix != finding.fix for later in findings[number + 1 : number + 2]):
            yield from ("Fix:", textwrap.indent(finding.fix, "  "))


def echo(lines: Sequence[str]) -> None:
    """A log may hold characters that the console's code page lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo("\n".join(lines).encode(encoding, "replace").decode(encoding))
