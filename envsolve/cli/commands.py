"""The list of commands, and running one."""

import atexit
import contextlib
import importlib
import io
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from envsolve import __version__
from envsolve.cli.help import Command, Group
from envsolve.model.errors import Terminated

# Each command's group in --help, and its module.
_COMMANDS = {
    "install": ("Set up", "install"),
    "resolve": ("Set up", "resolve"),
    "lock": ("Set up", "lock"),
    "run": ("Use the environment", "environment"),
    "add": ("Use the environment", "adding"),
    "remove": ("Use the environment", "adding"),
    "kernel": ("Use the environment", "environment"),
    "try": ("Check", "trial"),
    "status": ("Check", "environment"),
    "verify": ("Check", "environment"),
    "diagnose": ("Check", "diagnose"),
    "doctor": ("Check", "diagnose"),
    "clean": ("Free space", "environment"),
    "cache": ("Free space", "cache"),
    "scan": ("Look up", "scan"),
    "matrix": ("Look up", "matrix"),
    "kb": ("Look up", "kb"),
}


def application(word: str = "") -> typer.Typer:
    """Return the program: with every command, or with `word` alone if that is one."""
    app = typer.Typer(
        cls=Group,
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [word] if word in _COMMANDS else _COMMANDS:
        group, home = _COMMANDS[name]
        module = importlib.import_module(f"envsolve.cli.{home}")
        if name == "kb":
            app.add_typer(module.app, name=name, rich_help_panel=group)
            continue
        # All that follows the first word of `run`'s command belongs to that command.
        settings = {"allow_interspersed_args": name not in ("run", "try")}
        function = getattr(module, "try_" if name == "try" else name)
        app.command(name, cls=Command, context_settings=settings, rich_help_panel=group)(function)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"envsolve {__version__}")
        raise typer.Exit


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


def run(words: list[str]) -> None:
    """Run a command line as the whole work of this process."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _terminate)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a path may hold what the console cannot show
            encoding = "utf-8" if sys.platform == "win32" else None  # in a file, as setup.ps1 does
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    codes: list[object] = []
    atexit.register(_leave, codes)  # it runs once threads and later exit handlers are done
    app = application("".join(words[:1]))
    try:
        app(prog_name="envsolve", windows_expand_args=False)  # `run`'s arguments stay as typed
    except SystemExit as ending:
        codes.append(ending.code)
        raise


def _leave(codes: list[object]) -> None:
    """End the process without freeing each module, table and syntax tree first."""
    if codes and isinstance(codes[0], int):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # Python's exit words it
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])
