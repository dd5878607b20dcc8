"""`envsolve kb`: showing, checking and updating the knowledge base."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envsolve.cli.common import Json, command, print_json, say
from envsolve.errors import InputError

if TYPE_CHECKING:
    from envsolve.kb.update import Difference, Tables

app = typer.Typer(help="Show, check and update the knowledge base.", no_args_is_help=True)

IndexUrl = Annotated[
    str, typer.Option(help="The package index to read. Default: pip's or uv's, else PyPI.")
]
Timeout = Annotated[float, typer.Option(min=0.01, help="Seconds to wait for the index to answer.")]

_OVERVIEW = ("torch", "cuda")
_PROGRESS_STEP = 20


@app.command()
@command
def show(
    table: Annotated[str, typer.Argument(help="A table. Default: torch and cuda.")] = "",
    as_json: Json = False,
) -> None:
    """Print the compatibility tables. With --json, each entry comes with its source."""
    from envsolve.kb import Knowledge, views

    kb = Knowledge().checked()
    tables = views.tables(kb)
    name = table.strip().lower().replace("-", "_")
    if name and name not in tables:
        raise InputError(f"there is no table {table!r}", f"Choose from: {', '.join(tables)}.")
    if as_json:
        print_json({name: tables[name]} if name else tables)
        return
    shown = [name] if name else _OVERVIEW
    typer.echo("\n\n".join("\n".join(views.aligned(views.rows(kb, n))) for n in shown))
    if not name:
        say(f"\nMore, with `envsolve kb show TABLE`: {', '.join(tables)}.")


@app.command()
@command
def check(index_url: IndexUrl = "", timeout: Timeout = 30, as_json: Json = False) -> None:
    """List where the knowledge base and the packages disagree. Exits 1 if they do."""
    from envsolve.kb.tables import folders
    from envsolve.kb.update import differences

    found = _read_packages(index_url, timeout, folders())
    changes = differences(found, folders())
    checked = sum(map(len, found.values()))
    if as_json:
        print_json({"checked": checked, "differences": changes})
    else:
        _list(
            changes, f"Checked {checked} entries against the packages: {len(changes)} differences."
        )
    if changes:
        say("`envsolve kb update` takes the packages' side, unless a site overlay overrules it.")
        raise typer.Exit(1)


@app.command()
@command
def update(
    out: Annotated[
        Path | None,
        typer.Option(help="Regenerate this knowledge folder (for maintainers), not your overlay."),
    ] = None,
    index_url: IndexUrl = "",
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Read new torch and CUDA releases from their packages into your overlay."""
    from envsolve.files import data_dir
    from envsolve.kb.tables import user_overlay
    from envsolve.kb.update import differences, write

    if out and not any(out.glob("**/cuda.toml")):
        raise InputError(
            f"{out} is not a knowledge folder: it has no cuda.toml",
            "Name the knowledge/ folder of an envsolve checkout, or leave out --out.",
        )
    folder, beneath = (out, ()) if out else (user_overlay(), (data_dir("knowledge"),))
    where = (*beneath, folder)
    found = _read_packages(index_url, timeout, where)
    before = differences(found, where)
    write(found, folder, beneath)
    overruled = differences(found, where)
    changes = [change for change in before if change not in overruled]
    if as_json:
        print_json({"folder": str(folder), "changes": changes, "overruled": overruled})
    else:
        _list(changes, f"{len(changes)} changes in {folder}." if changes else "Already up to date.")
    for change in overruled:
        say(f"warning: {change.table}.toml overrules the packages: {_line(change)}")


def _read_packages(index_url: str, timeout: float, where: tuple[Path, ...]) -> "Tables":
    import platformdirs

    from envsolve.kb import Knowledge, mirror
    from envsolve.kb.derive import derive
    from envsolve.kb.index import Index
    from envsolve.kb.update import entries

    cache = platformdirs.user_cache_path("envsolve", appauthor=False) / "wheels"
    index = Index(mirror.index_url(index_url), cache, timeout, cert=mirror.pip_setting("cert"))
    derived = derive(index, Knowledge(where).torch_variants, _progress)
    found = entries(derived, where)
    kept = set(found["torch_builds"])
    for torch, cuda in dict.fromkeys((b.version, b.cuda) for b in derived.builds if b not in kept):
        say(f"warning: torch {torch} for CUDA {cuda} is left out: the index lacks that CUDA")
    return found


def _progress(what: str, done: int, total: int) -> None:
    if done in (1, total) or done % _PROGRESS_STEP == 0:
        say(f"Reading {what} wheels: {done} of {total}")


def _list(changes: Sequence["Difference"], summary: str) -> None:
    typer.echo("\n".join([*map(_line, changes), summary]))


def _line(change: "Difference") -> str:
    from envsolve.kb.views import text

    subject = f"{change.table} {change.entry}"
    if not change.field:
        return f"{subject}: new"
    data, packages = (text(value) or "unset" for value in (change.data, change.packages))
    return f"{subject}: {change.field} is {data} in the data, {packages} in the packages"
