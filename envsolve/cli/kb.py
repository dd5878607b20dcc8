"""`envsolve kb`: showing, checking and updating the knowledge base."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict

from envsolve.cli.common import Json, command, print_json, print_result, say
from envsolve.cli.help import Command, Group
from envsolve.cli.options import switch, valued
from envsolve.model import events
from envsolve.model.errors import InputError

if TYPE_CHECKING:
    from envsolve.index.listings import PackageIndex
    from envsolve.packages.availability import Named
    from envsolve.packages.update import Difference, Entries

app = typer.Typer(cls=Group, no_args_is_help=True)

_INDEX = "The package index"
IndexUrl = Annotated[str, valued("URL", "Default: pip's or uv's, else PyPI.", _INDEX)]
Timeout = Annotated[float, valued("SECONDS", "How long to wait.", _INDEX, min=0.01)]

_OVERVIEW = ("torch", "cuda")


@app.callback()
def _root() -> None:
    """Show, check and update the knowledge base.

    Examples:
      envsolve kb show removals
      envsolve kb update
    """


@app.command(cls=Command)
@command
def show(
    table: Annotated[
        str, typer.Argument(metavar="[TABLE]", help="A table. Default: torch and cuda.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Print the compatibility tables. With --json, each entry comes with its source.

    Examples:
      envsolve kb show gpus
    """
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
    texts = ["\n".join(views.aligned(views.rows(kb, one))) for one in shown]
    print_result(["\n\n".join(texts)])
    if not name:
        say(f"\nMore, with `envsolve kb show TABLE`: {', '.join(tables)}.")


@app.command(cls=Command)
@command
def check(
    table: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TABLE]...", help="Look only for the packages that these tables name."
        ),
    ] = None,
    sources: Annotated[
        str | None, valued("LIST", "Ask only these, such as pypi,conda-forge.")
    ] = None,
    strict: Annotated[
        bool, switch("--strict", "Fail too for packages marked as unconfirmed.")
    ] = False,
    index_url: IndexUrl = "",
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """List where the knowledge base and the packages disagree, and those that do not exist.

    Examples:
      envsolve kb check --sources pypi,conda-forge
    """
    from envsolve.index.listings import PackageIndex
    from envsolve.kb import Knowledge
    from envsolve.kb.tables import folders
    from envsolve.model.request import source_set
    from envsolve.packages import availability
    from envsolve.packages.update import differences

    allowed, index = source_set(sources), PackageIndex.configured(index_url, timeout)
    named = set(availability.named(Knowledge().checked()))
    tables = sorted({package.table for package in named})
    if unknown := set(table or ()) - set(tables):
        message = f"there is no table {min(unknown)!r} that names packages"
        raise InputError(message, f"Choose from: {', '.join(tables)}.")
    found = _read_packages(index, folders()) if "pypi" in allowed and not table else {}
    changes = differences(found, folders())
    checked = sum(map(len, found.values()))
    named = {p for p in named if p.source in allowed and p.table in (table or tables)}
    events.step(f"Looking for {len(named)} packages that plans can name")
    report = availability.check(named, index)
    if as_json:
        print_json({"checked": checked, "differences": changes} | asdict(report))
    else:
        summary = (
            f"Checked {checked} entries against the packages: {len(changes)} differences. "
            f"Found {report.found} packages that plans name; {len(report.missing)} are missing."
        )
        print_result([*map(_absence, report.missing), *map(_line, changes), summary])
    if report.unreached:
        say(f"warning: not checked, as they cannot be read here: {', '.join(report.unreached)}")
    if changes:
        say("`envsolve kb update` takes the packages' side, unless a site overlay overrules it.")
    if changes or any(package.confirmed or strict for package in report.missing):
        raise typer.Exit(1)


@app.command(cls=Command)
@command
def update(
    out: Annotated[
        Path | None, valued("DIR", "Regenerate this knowledge folder, not your overlay.")
    ] = None,
    index_url: IndexUrl = "",
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Read new releases of CUDA and the frameworks into your overlay.

    Examples:
      envsolve kb update
    """
    from envsolve.index.listings import PackageIndex
    from envsolve.kb.tables import user_overlay
    from envsolve.model.files import data_dir
    from envsolve.packages.update import differences, write

    if out and not any(out.glob("**/cuda.toml")):
        raise InputError(
            f"{out} is not a knowledge folder: it has no cuda.toml",
            "Name the knowledge/ folder of an envsolve checkout, or leave out --out.",
        )
    folder, beneath = (out, ()) if out else (user_overlay(), (data_dir("knowledge"),))
    where = (*beneath, folder)
    found = _read_packages(PackageIndex.configured(index_url, timeout), where)
    before = differences(found, where)
    write(found, folder, beneath)
    overruled = differences(found, where)
    changes = [change for change in before if change not in overruled]
    if as_json:
        print_json({"folder": str(folder), "changes": changes, "overruled": overruled})
    else:
        summary = f"{len(changes)} changes in {folder}." if changes else "Already up to date."
        print_result([*map(_line, changes), summary])
    for change in overruled:
        say(f"warning: {change.table}.toml overrules the packages: {_line(change)}")


def _read_packages(index: "PackageIndex", where: tuple[Path, ...]) -> "Entries":
    from envsolve.kb import Knowledge
    from envsolve.packages.derive_torch import derive
    from envsolve.packages.update import beside_torch, entries
    from envsolve.packages.wheels import WheelReader

    events.step("Listing the releases of torch")
    reader = WheelReader(index)
    derived = derive(reader, Knowledge(where).torch_variants)
    found = entries(derived, where)
    kept = set(found["torch_builds"])
    for torch, cuda in dict.fromkeys((b.version, b.cuda) for b in derived.builds if b not in kept):
        say(f"warning: torch {torch} for CUDA {cuda} is left out: the index lacks that CUDA")
    events.step("Listing the releases of JAX, TensorFlow, and packages that pin their torch")
    return found | beside_torch(found, reader, where)


def _absence(package: "Named") -> str:
    needs = (package.platform, package.python and f"Python {package.python}")
    where = " for ".join(filter(None, (package.place or "PyPI", ", ".join(filter(None, needs)))))
    known = "" if package.confirmed else " (marked as unconfirmed)"
    return f"{package.table} {package.spec}: not on {where}{known}"


def _line(change: "Difference") -> str:
    from envsolve.kb.views import text

    subject = f"{change.table} {change.entry}"
    if not change.field:
        return f"{subject}: new"
    data, packages = (text(value) or "unset" for value in (change.data, change.packages))
    return f"{subject}: {change.field} is {data} in the data, {packages} in the packages"
