"""What a command loads before it starts, and how its process ends."""

import subprocess
import sys

import pytest


def python(code, *words):
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("envsolve.cli, envsolve.setup.running", {"typing", "re", "enum", "pathlib"}),
        ("envsolve.output", {"envsolve.scanning", "envsolve.solver", "jinja2"}),
    ],
)
def test_it_loads_little(module, unneeded):
    code = (
        f"import sys; before = set(sys.modules); import {module}; print(*{{*sys.modules}} - before)"
    )
    loaded = set(python(code).stdout.split())
    assert "envsolve" in loaded and not loaded & unneeded


def test_exit_handlers_and_threads_end_before_the_process_does():
    code = """
import atexit, threading, typer
from envsolve.cli import main
def echo(text):
    atexit.register(print, "handler", end="")
    threading.Timer(0.01, print, ["thread"]).start()
    raise typer.Exit(5)
typer.echo = echo
main()"""
    done = python(code, "--version")
    assert (done.returncode, done.stdout) == (5, "thread\nhandler")
