"""The command line. Commands import their stage when they run, so that start-up stays short."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from envsolve import __version__
from envsolve.cli import (
    adding,
    cache,
    diagnose,
    environment,
    install,
    kb,
    lock,
    matrix,
    resolve,
    scan,
    trial,
)
from envsolve.cli.help import Command, Group
from envsolve.model.errors import Terminated

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Set up": (install.install, resolve.resolve, lock.lock),
    "Use the environment": (
        environment.run,
        adding.add,
        adding.remove,
        environment.kernel,
    ),
    "Check": (
        trial.try_,
        environment.status,
        environment.verify,
        diagnose.diagnose,
        diagnose.doctor,
    ),
    "Free space": (environment.clean, cache.cache),
    "Look up": (scan.scan, matrix.matrix),
}
for group, functions in _COMMANDS.items():
    for function in functions:
        # All that follows the first word of `run`'s command belongs to that command.
        settings = {"allow_interspersed_args": function not in (environment.run, trial.try_)}
        name = function.__name__.rstrip("_")
        app.command(name, cls=Command, context_settings=settings, rich_help_panel=group)(function)
app.add_typer(kb.app, name="kb", rich_help_panel="Look up")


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
    """Set up a paper's repo for your GPU, and try its training command.

    Examples:
      envsolve install --gpu "RTX 4090"
      envsolve run python train.py
      envsolve install --help
    """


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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a path may hold what the console cannot show
            encoding = "utf-8" if sys.platform == "win32" else None  # in a file, as setup.ps1 does
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    for command in app.registered_commands:
        if [command.name] == sys.argv[1:2]:
            # Typer would otherwise read the flags of every command.
            app.registered_commands, app.registered_groups = [command], []
    app(prog_name="envsolve", windows_expand_args=False)  # the arguments of `run` stay as typed
