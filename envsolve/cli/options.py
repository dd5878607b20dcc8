"""The arguments and flags that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

# The groups of --help.
MACHINE = "The machine (default: this one)"
VERSIONS = "Versions"
CONTENTS = "What to set up"
PLACES = "Which plan and environment"


def switch(flag: str, help: str, group: str | None = None) -> Any:
    return typer.Option(flag, rich_help_panel=group, help=help)


def valued(metavar: str, help: str, group: str | None = None, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, rich_help_panel=group, help=help, **settings)


REPO_HELP = "A folder, a requirements or environment file, an sdist or a git URL."
Repo = Annotated[str, typer.Argument(metavar="[REPO]", help=REPO_HELP)]


def _at_home(path: Path | None) -> Path | None:
    """Expand the ~ of `--out=~/o`, which a shell leaves as it is."""
    return path and Path(os.path.expanduser(path))


def _folder(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="DIR", rich_help_panel=PLACES, callback=_at_home, help=help)


_PLAN = "The folder that resolve wrote, or any folder of its repo."
Out = Annotated[Path | None, _folder("--out", "Where to write. Default: REPO/.envsolve.")]
PlanFolder = Annotated[Path, typer.Argument(metavar="[OUT]", callback=_at_home, help=_PLAN)]
PlanOption = Annotated[Path, _folder("--out", _PLAN)]
Prefix = Annotated[
    Path | None, _folder("--prefix", "The environment. Default: the last one, or OUT/env.")
]
_GPU = 'auto, a name such as "RTX 3090", sm_86 or 8.6. Repeatable.'
Gpu = Annotated[list[str] | None, valued("NAME", _GPU, MACHINE)]
Env = Annotated[
    str | None, valued("NAME", "A named plan and environment, beside the default.", PLACES)
]
Fresh = Annotated[bool, switch("--fresh", "Drop the stored plan's flags and date.", PLACES)]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the whole log.")]


def _text(group: str, metavar: str, help: str) -> Any:
    return Annotated[str | None, valued(metavar, help, group)]


def _texts(group: str, metavar: str, help: str) -> Any:
    return Annotated[list[str] | None, valued(metavar, f"{help} Repeatable.", group)]


def _on_or_off(group: str, help: str) -> Any:
    return Annotated[bool | None, typer.Option(rich_help_panel=group, help=help)]


_REQUEST = {
    "gpu": Gpu,
    "driver": _text(MACHINE, "VERSION", "The NVIDIA driver: 535.104."),
    "platform": _text(MACHINE, "NAME", "linux-64, linux-aarch64 or win-64."),
    "glibc": _text(MACHINE, "VERSION", "The C library: 2.28."),
    "python": _text(VERSIONS, "VERSION", "Only this Python: 3.10, '>=3.9'."),
    "torch": _text(VERSIONS, "VERSION", "Only this torch: 2.1, 2.1.2, '<2.6'."),
    "cuda": _text(VERSIONS, "VERSION", "Only this CUDA toolkit: 12.1."),
    "compiler": _text(VERSIONS, "VERSION", "Only this gcc or MSVC: 11, 19.29."),
    "prefer": _text(
        VERSIONS, "ORDER", "faithful (nearest to the authors', the default) or latest."
    ),
    "strict": _on_or_off(VERSIONS, "Refuse rather than relax the repo's pins."),
    "sources": _text(
        CONTENTS,
        "LIST",
        "Where packages may come from: pypi, conda-forge, pytorch, nvidia, system, vendor. "
        "Join them with commas. Default: all.",
    ),
    "as_of": _text(VERSIONS, "DATE", "Take this as the repo's date: 2023-10-31."),
    "entry": _texts(CONTENTS, "PATH", "A script that must start, in place of the docs' own."),
    "extra": _texts(CONTENTS, "NAME", "Also install this optional package, extra or build."),
    "skip": _texts(CONTENTS, "NAME", "Leave out this package or path."),
    "with_": Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="SPEC",
            rich_help_panel=CONTENTS,
            help="Also a package, or another repo's folder or URL. Repeatable.",
        ),
    ],
    "trust_checkpoints": _on_or_off(CONTENTS, "Let torch.load unpickle anything."),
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
