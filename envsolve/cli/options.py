"""The arguments and flags that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Repo = Annotated[
    str, typer.Argument(help="A folder, a requirements or environment file, an sdist or a git URL.")
]
Gpu = Annotated[
    list[str] | None,
    typer.Option(help='auto (the default), a name such as "RTX 3090", sm_86 or 8.6. Repeatable.'),
]


def _at_home(path: Path | None) -> Path | None:
    """A shell leaves the ~ of `--out=~/o` as it is."""
    return path and Path(os.path.expanduser(path))


_PLAN = "The folder that resolve wrote, or any folder of its repo."
Out = Annotated[
    Path | None, typer.Option(callback=_at_home, help="Where to write. Default: REPO/.envsolve.")
]
PlanFolder = Annotated[Path, typer.Argument(callback=_at_home, help=_PLAN)]
PlanOption = Annotated[Path, typer.Option("--out", callback=_at_home, help=_PLAN)]
Env = Annotated[
    str | None, typer.Option("--env", help="A named plan and environment, beside the default.")
]
Prefix = Annotated[
    Path | None,
    typer.Option(callback=_at_home, help="The environment. Default: the last one, or OUT/env."),
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Drop the stored plan's flags and date.")]


def _text(help: str) -> Any:
    return Annotated[str | None, typer.Option(help=help)]


def _texts(help: str) -> Any:
    return Annotated[list[str] | None, typer.Option(help=f"{help} Repeatable.")]


def _switch(name: str, help: str) -> Any:
    return Annotated[bool | None, typer.Option(f"--{name}/--no-{name}", help=help)]


_REQUEST = {
    "gpu": Gpu,
    "driver": _text("The NVIDIA driver's version: 535.104."),
    "platform": _text("linux-64, linux-aarch64 or win-64."),
    "glibc": _text("The target's glibc, if not this machine's."),
    "python": _text("Only this Python: 3.10, '>=3.9'."),
    "torch": _text("Only this torch: 2.1, 2.1.2, '<2.6'."),
    "cuda": _text("Only this CUDA toolkit: 12.1."),
    "compiler": _text("Only this gcc or MSVC: 11, 19.29."),
    "prefer": _text("faithful (nearest to the authors', the default) or latest."),
    "strict": _switch("strict", "Refuse rather than relax the repo's pins."),
    "sources": _text(
        "Where packages may come from: pypi,conda-forge,pytorch,nvidia,system,vendor."
    ),
    "as_of": _text("Take this as the repo's date: 2023-10-31."),
    "entry": _texts("A script that must start, in place of those that the docs run."),
    "extra": _texts("Also install this optional package, extra or build."),
    "skip": _texts("Leave out this package or path."),
    "trust_checkpoints": _switch("trust-checkpoints", "Let torch.load unpickle anything."),
}


def with_request(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of a request. It receives those that were typed, as `flags`."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        typed = {name: arguments.pop(name) for name in _REQUEST}
        function(flags={n: v for n, v in typed.items() if v not in (None, [])}, **arguments)

    _, target, *own = inspect.signature(function).parameters.values()
    shared = [target.replace(name=n, annotation=a, default=None) for n, a in _REQUEST.items()]
    vars(run)["__signature__"] = inspect.Signature([target, *shared, *own])
    run.__annotations__ = {p.name: p.annotation for p in (target, *shared, *own)}
    return run
