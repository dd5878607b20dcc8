"""The command line. Commands import their stage when they run, so that start-up stays short."""

import atexit
import gc
import io
import itertools
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer
import typer.core

from envsolve import __version__
from envsolve.cli import (
    cache,
    diagnose,
    doctor,
    environment,
    install,
    kb,
    lock,
    matrix,
    resolve,
    scan,
)
from envsolve.cli.common import print_json
from envsolve.model.errors import Terminated


class _Commands(typer.core.TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A mistake in the command line is a JSON object too, where one was asked for."""
        as_json = "--json" in itertools.takewhile(lambda word: word != "--", ctx.args)
        try:
            return super().invoke(ctx)
        except Exception as error:
            if as_json and hasattr(error, "format_message"):  # typer does not export its class
                print_json({"error": error.format_message(), "hint": "See --help."})
            raise


app = typer.Typer(
    cls=_Commands,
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
    environment.verify,
    environment.run,
    environment.status,
    environment.add,
    environment.clean,
    environment.kernel,
    cache.cache,
    diagnose.diagnose,
    doctor.doctor,
):
    # All that follows the first word of `run`'s command belongs to that command.
    settings = {"allow_interspersed_args": function is not environment.run}
    app.command(context_settings=settings)(function)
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


def _terminate(number: int, frame: object) -> NoReturn:
    raise Terminated


def main() -> None:
    # Most objects are modules and tables that live to the end: searching them for cycles, on the
    # way and again at exit, would take a fifth of the time of `resolve`.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may hold what the console cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    named = [
        c for c in app.registered_commands if c.callback and [c.callback.__name__] == sys.argv[1:2]
    ]
    if named:  # typer would otherwise read the flags of every command
        app.registered_commands, app.registered_groups = named, []
    app(prog_name="envsolve")
