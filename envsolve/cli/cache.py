"""`envsolve cache`."""

import math
from typing import Annotated, Literal

import typer

from envsolve.cli.common import Json, command, print_json, print_result, size
from envsolve.cli.options import valued
from envsolve.model import events


@command
def cache(
    action: Annotated[
        Literal["list", "prune", "clear"],
        typer.Argument(metavar="[ACTION]", help="list, prune or clear."),
    ] = "list",
    older_than: Annotated[
        float, valued("DAYS", "Remove what was unused so long.", "Pruning", min=0)
    ] = 30,
    max_size: Annotated[
        float | None, valued("GB", "Then keep at most so much.", "Pruning", min=0)
    ] = None,
    as_json: Json = False,
) -> None:
    """List or prune the objects, bytecode and sources that all repos share.

    Examples:
      envsolve cache
      envsolve cache prune --max-size 5
    """
    from envsolve.setup import cache

    events.quiet_step("Going through the cache")
    freed = 0
    if action == "clear":
        freed = cache.prune(0, 0)
    elif action == "prune":
        freed = cache.prune(older_than, math.inf if max_size is None else max_size * 1e9)
    parts = cache.parts()
    if as_json:
        print_json({"parts": parts, "bytes": sum(part.bytes for part in parts), "freed": freed})
        return
    lines = [
        f"{part.name:8} {part.entries:6} {size(part.bytes):>10}  {part.path}" for part in parts
    ]
    if action != "list":
        lines.append(f"Freed {size(freed)}.")
    print_result(lines)
