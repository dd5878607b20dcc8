"""`envsolve matrix`."""

import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from envsolve.cli import options as o
from envsolve.cli.common import Json, command, print_json, print_result
from envsolve.model import events
from envsolve.model.request import Flags, Request
from envsolve.model.versions import parse, shown
from envsolve.setup.terminal import width_of

if TYPE_CHECKING:
    from envsolve.api.matrix import Row
    from envsolve.model.plan import Framework

_ROOM_FOR_WHY = 30


@o.with_request
@command
def matrix(
    flags: Flags,
    repo: o.Repo = ".",
    markdown: Annotated[bool, o.switch("--markdown", "Print it for a README.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a repo needs on each GPU generation: as stated, moved, patched or impossible.

    Examples:
      envsolve matrix --gpu V100 --gpu H100
      envsolve matrix --markdown
    """
    from envsolve.api.matrix import matrix as rows_for
    from envsolve.kb.views import aligned

    events.quiet_step("Reading the repo, and planning for each GPU")
    rows = rows_for(repo, Request().updated(flags))
    events.end_step()
    head = _head(rows)
    if as_json:
        print_json({"rows": rows})
    elif markdown:
        owned = rows if flags.get("gpu") else [row for row in rows if row.cards]
        typer.echo("\n".join(map(_markdown, (head, ("---",) * len(head), *_merged(owned)))))
    else:
        table = [dict(zip(head, line, strict=True)) for line in _lines(rows)]
        lines = aligned(table)
        width = width_of(sys.stdout)
        is_narrow = width is not None and width < len(lines[0]) + _ROOM_FOR_WHY
        print_result(map(_paragraph, table) if is_narrow else lines)


def _paragraph(row: dict[str, str]) -> str:
    """Return a row for a terminal that is too narrow for the table."""
    lines = [f"{row['GPU']}: {row['Outcome']}"]
    parts = [f"{name} {row[name]}" for name in list(row)[2:-1] if row[name]]
    lines += [f"  {text}" for text in (", ".join(parts), row["Why"]) if text]
    return "\n".join(lines)


def _lines(rows: "Sequence[Row]") -> Iterator[tuple[str, ...]]:
    """Yield a line for each run of GPUs that are of one family and get the same plan."""
    for (family, cells), alike in itertools.groupby(rows, lambda r: (r.family, _cells(r))):
        yield (f"{family} ({', '.join(row.gpu for row in alike)})", *cells)


def _merged(rows: "Sequence[Row]") -> Iterator[tuple[str, ...]]:
    """Yield a line for each plan, with all its cards and a driver that serves them all."""
    alike: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        alike.setdefault(_cells(replace(row, min_driver=None)), []).append(row)
    for group in alike.values():
        cards = ", ".join(card for row in group for card in row.cards or (row.gpu,))
        yield (cards, *_cells(max(group, key=lambda row: parse(row.min_driver or "0"))))


def _cells(row: "Row") -> tuple[str, ...]:
    why = [f"{d.name} {shown(d.stated)} -> {d.chosen}" for d in row.deviations]
    why += dict.fromkeys(patch.kind for patch in row.patches)
    return (
        row.status,
        row.python or "",
        ", ".join(_build(row, framework) for framework in row.frameworks),
        row.toolkit.version if row.toolkit else "",
        f"{row.compiler.name} {row.compiler.version}" if row.compiler else "",
        row.min_driver or "",
        " ".join("; ".join((*why, *row.conflict)).split()),
    )


def _head(rows: "Sequence[Row]") -> tuple[str, ...]:
    names = {framework.name for row in rows for framework in row.frameworks}
    title = "Frameworks" if len(names) > 1 else next(iter(names), "torch")
    return ("GPU", "Outcome", "Python", title, "nvcc", "Compiler", "Driver", "Why")


def _build(row: "Row", framework: "Framework") -> str:
    name = f"{framework.name} " if row.frameworks[1:] else ""
    return f"{name}{framework.version} ({f'CUDA {framework.cuda}' if framework.cuda else 'CPU'})"


def _markdown(line: tuple[str, ...]) -> str:
    """Return a table's row, with markup escaped. An underscore inside a word is not markup."""
    cells = (re.sub(r"[\\`*<\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", c) for c in line)
    return f"| {' | '.join(cells)} |"
