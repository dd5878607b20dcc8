"""What every command shares: `--json`, and the wording of errors."""

import functools
import json
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, ParamSpec

import msgspec
import typer

from envsolve.model import events
from envsolve.model.errors import EnvsolveError, NoSolution
from envsolve.setup.progress import Progress
from envsolve.setup.terminal import fitted

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else on stderr.")]

P = ParamSpec("P")


def print_json(value: object) -> None:
    events.end_step()
    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def print_result(lines: Iterable[str], *, err: bool = False) -> None:
    """End the step that is under way, and print what came of it."""
    events.end_step()
    typer.echo(fitted("\n".join(lines), sys.stderr if err else sys.stdout), err=err)


def say(text: str) -> None:
    """Print a remark or a warning, which never go to stdout."""
    typer.echo(fitted(text, sys.stderr), err=True)


def size(count: int) -> str:
    for scale, unit in ((1e9, "GB"), (1e6, "MB")):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count / 1e3:.1f} kB"


def command(function: Callable[P, None]) -> Callable[P, None]:
    """Show a command's events, and turn its errors into a message and an exit code.

    The command names its flags `as_json` and `verbose`.
    """

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        as_json = bool(kwargs.get("as_json"))
        try:
            with Progress(verbose=bool(kwargs.get("verbose"))).shown():
                function(*args, **kwargs)
        except KeyboardInterrupt:
            stopped = EnvsolveError("interrupted", "Run the same command again to go on.")
            _fail(stopped, 130, as_json)
        except BrokenPipeError:
            raise
        except OSError as error:
            hint = "Check that the path exists, that you may use it and that the disk has room."
            _fail(EnvsolveError(str(error), hint), 2, as_json)
        except EnvsolveError as error:
            _fail(error, error.exit_code, as_json)

    return run


def _fail(error: EnvsolveError, code: int, as_json: bool) -> None:
    report: dict[str, object]
    if isinstance(error, NoSolution):
        report = {"conflict": error.conflict, "ways_out": error.ways_out}
        lines = ["No toolchain fits, because:", *(f"  - {fact}" for fact in error.conflict)]
        if error.ways_out:
            lines += ["", "Ways out:", *(f"  - {way}" for way in error.ways_out)]
    else:
        report = {"error": str(error), "hint": error.hint}
        lines = [f"error: {error}"]
    if error.hint:
        lines.append(error.hint)
    say("\n".join(lines))
    if as_json:
        print_json(report)
    raise typer.Exit(code)
