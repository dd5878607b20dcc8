"""The flags that describe the machine and the wanted toolchain, shared by several commands."""

from pathlib import Path
from typing import Annotated

import typer

Repo = Annotated[
    str, typer.Argument(help="A folder, a requirements or environment file, an sdist or a git URL.")
]
Gpu = Annotated[
    list[str] | None,
    typer.Option(help='auto (the default), a name such as "RTX 3090", sm_86 or 8.6. Repeatable.'),
]
Driver = Annotated[str | None, typer.Option(help="The NVIDIA driver's version: 535.104.")]
Platform = Annotated[str | None, typer.Option(help="linux-64, linux-aarch64 or win-64.")]
Glibc = Annotated[str | None, typer.Option(help="The target's glibc, if not this machine's.")]
Python = Annotated[str | None, typer.Option(help="Only this Python: 3.10, '>=3.9'.")]
Torch = Annotated[str | None, typer.Option(help="Only this torch: 2.1, 2.1.2, '<2.6'.")]
Cuda = Annotated[str | None, typer.Option(help="Only this CUDA toolkit: 12.1.")]
Compiler = Annotated[str | None, typer.Option(help="Only this gcc or MSVC: 11, 19.29.")]
Prefer = Annotated[str, typer.Option(help="faithful (nearest to the authors') or latest.")]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse rather than bend the repo's pins.")]
Sources = Annotated[
    str | None,
    typer.Option(
        help="Where packages may come from: pypi,conda-forge,pytorch,nvidia,system,vendor."
    ),
]
AsOf = Annotated[str | None, typer.Option(help="Take this as the repo's date: 2023-10-31.")]
Out = Annotated[Path | None, typer.Option(help="Where to write. Default: REPO/.envsolve.")]
PlanFolder = Annotated[Path, typer.Argument(help="The folder that resolve wrote, or its repo.")]
