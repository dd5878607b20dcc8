"""Loading a table of facts: the shipped file, then each overlay on top of it."""

import os
import re
from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import platformdirs
import tomli

from envsolve.model import migrations
from envsolve.model.errors import InputError
from envsolve.model.files import data_dir, decode

FORMAT = 1
_SUFFIXES = (".json", ".toml")

Contents = list[tuple[Path, bytes]]  # of a table's files


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One fact. An overlay's entry replaces the shipped entry with the same `key`."""

    source: Annotated[str, msgspec.Meta(min_length=1)]

    @property
    def key(self) -> object:
        """By default, the first field that the table declares."""
        return getattr(self, next(name for name in self.__struct_fields__ if name != "source"))


def keyed_by(*fields: str) -> property:
    """Return a `key` that is made of these fields."""
    return property(attrgetter(*fields))


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    entry: list[dict[str, object]] = []
    source: str = ""  # for each entry that names none


E = TypeVar("E", bound=Entry)


def user_overlay() -> Path:
    return platformdirs.user_data_path("envsolve", appauthor=False) / "knowledge"


def folders() -> tuple[Path, ...]:
    """Return the folders that hold tables. A later folder wins."""
    site = [Path(p) for p in os.environ.get("ENVSOLVE_KNOWLEDGE", "").split(os.pathsep) if p]
    for folder in site:
        if not folder.is_dir():
            raise InputError(
                f"ENVSOLVE_KNOWLEDGE names {folder}, which is not a folder",
                "Correct the variable, or unset it.",
            )
    return (data_dir("knowledge"), user_overlay(), *site)


def table(name: str, kind: type[E], where: tuple[Path, ...]) -> tuple[E, ...]:
    """Return the validated entries of `name`.json and `name`.toml in each folder, in order."""
    return _merged(_contents(name, kind, where), kind)


def _contents(name: str, kind: type[Entry], where: tuple[Path, ...]) -> Contents:
    folders = filter(os.path.isdir, where)
    paths = (table_file(folder, name + end, kind) for folder in folders for end in _SUFFIXES)
    return [(path, path.read_bytes()) for path in paths if os.path.isfile(path)]


def _is_shipped(path: Path) -> bool:
    return os.path.dirname(os.path.dirname(path)) == str(data_dir("knowledge"))


def _merged(contents: Contents, kind: type[E]) -> tuple[E, ...]:
    merged: dict[object, E] = {}
    for path, data in contents:
        merged.update(_read(path, data, kind))
    return tuple(merged.values())


def table_file(folder: Path, name: str, kind: type[Entry]) -> Path:
    """Return a table's path: in the folder of its subject, as it is shipped, or else at the top."""
    top = os.path.join(folder, name)
    subject = os.path.join(folder, subjects().get(os.path.splitext(name)[0], ""))
    return Path(subject, name) if os.path.isdir(subject) and not os.path.exists(top) else Path(top)


@cache
def subjects() -> dict[str, str]:
    """Return the folder of knowledge/ that ships each table."""
    return {path.stem: path.parent.name for path in data_dir("knowledge").glob("*/*.*")}


class Tables:
    """Tables that load on first use. `where` replaces the usual folders."""

    def __init__(self, where: tuple[Path, ...] | None = None) -> None:
        self.where = folders() if where is None else where
        self._contents: dict[str, Contents] = {}

    def fetch(self, declared: "Declared[Any]") -> None:
        """Read a table's files, and check an overlay's now. Shipped ones wait for their use."""
        contents = self._contents[declared.name] = _contents(
            declared.name, declared.kind, self.where
        )
        if not all(_is_shipped(path) for path, _ in contents):
            getattr(self, declared.attribute)

    def entries(self, name: str, kind: type[E]) -> tuple[E, ...]:
        if name in self._contents:
            return _merged(self._contents[name], kind)
        return table(name, kind, self.where)


class Declared(Generic[E]):
    """A table as an attribute of `Tables`, which its first use replaces with the entries."""

    def __init__(self, name: str, kind: type[E]) -> None:
        self.name, self.kind = name, kind

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute


class Table(Declared[E]):
    def __get__(self, tables: Tables, owner: type) -> tuple[E, ...]:
        vars(tables)[self.attribute] = entries = tables.entries(self.name, self.kind)
        return entries


class Keyed(Declared[E]):
    def __get__(self, tables: Tables, owner: type) -> dict[Any, E]:
        entries = {entry.key: entry for entry in tables.entries(self.name, self.kind)}
        vars(tables)[self.attribute] = entries
        return entries


def read_file(path: Path, kind: type[E]) -> Mapping[object, E]:
    """Return one file's entries by key; none if there is no such file."""
    return _read(path, path.read_bytes(), kind) if path.is_file() else {}


@cache
def _read(path: Path, data: bytes, kind: type[E]) -> dict[object, E]:
    hint = "Correct or remove that file; docs/knowledge.md describes the format."
    parse = msgspec.json.decode if path.suffix == ".json" else tomli.loads
    try:
        file = msgspec.convert(parse(decode(data)), _File)
    except (msgspec.MsgspecError, tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid knowledge: {error}", hint) from error
    if file.format != FORMAT:
        raise InputError(
            f"{path} has format {file.format}, and this envsolve reads format {FORMAT}",
            "Upgrade envsolve, or remove that file.",
        )
    keyed: dict[object, E] = {}
    rows = file.entry if _is_shipped(path) else map(migrations.knowledge_entry, file.entry)
    for number, row in enumerate(rows, 1):
        try:
            entry = msgspec.convert({"source": file.source} | row, kind)
        except msgspec.ValidationError as error:
            message = f"{path} is not valid knowledge: entry {number}: {error}"
            raise InputError(message, hint) from error
        if keyed.setdefault(entry.key, entry) is not entry:
            raise InputError(f"{path} has two entries for {entry.key}", hint)
    return keyed


@cache
def regex(pattern: str) -> re.Pattern[str]:
    """Compile a pattern of the knowledge when it is first used: most never are."""
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"the knowledge base has a bad pattern, {pattern!r}: {error}",
            "Correct that entry of your overlay; docs/knowledge.md describes the format.",
        ) from error
