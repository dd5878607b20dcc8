"""The command line. Commands import their stage when they run, so that start-up stays short."""

import atexit
import gc
from typing import Annotated

import typer

from envsolve import __version__
from envsolve.cli import diagnose, doctor, install, kb, lock, matrix, resolve, scan

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for function in (
    resolve.resolve,
    scan.scan,
    matrix.matrix,
    lock.lock,
    install.install,
    install.verify,
    install.run,
    diagnose.diagnose,
    doctor.doctor,
):
    app.command()(function)
app.add_typer(kb.app, name="kb")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"envsolve {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Pick a Python, torch, CUDA toolkit and compiler with which a repo's extension builds."""


def main() -> None:
    # Most objects are modules and tables that live to the end: searching them for cycles, on the
    # way and again at exit, would take a fifth of the time of `resolve`.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    app(prog_name="envsolve")
