"""`envsolve cache`."""

import math
from typing import Annotated, Literal

import typer

from envsolve.cli.common import Json, command, print_json, size


@command
def cache(
    action: Annotated[Literal["list", "prune", "clear"], typer.Argument()] = "list",
    older_than: Annotated[
        float, typer.Option(min=0, help="prune: remove what was not used for so many days.")
    ] = 30,
    max_size: Annotated[
        float | None, typer.Option(min=0, help="prune: then keep at most so many GB.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List or prune the compiled objects and the fetched sources that all repos share."""
    from envsolve.setup import cache

    limit = 0 if action == "clear" else math.inf if max_size is None else max_size * 1e9
    freed = 0 if action == "list" else cache.prune(0 if action == "clear" else older_than, limit)
    parts = cache.parts()
    if as_json:
        print_json({"parts": parts, "bytes": sum(part.bytes for part in parts), "freed": freed})
        return
    for part in parts:
        typer.echo(f"{part.name:8} {part.entries:6} {size(part.bytes):>10}  {part.path}")
    if action != "list":
        typer.echo(f"Freed {size(freed)}.")
