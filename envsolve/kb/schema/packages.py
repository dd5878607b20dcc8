"""The shape of the package tables in knowledge/."""

import datetime
from typing import Annotated

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.kb.schema.toolchain import When
from envsolve.kb.tables import Entry, Table, Tables, keyed_by
from envsolve.model.values import Platform

Number = Annotated[str, msgspec.Meta(pattern=r"^(\d+(\.\d+)*(\.?(rc|post)\d+)?)?$")]


class KnownLimit(Entry, frozen=True, kw_only=True):
    """A limit on a package that no metadata on the index tells the resolver in time."""

    package: str
    spec: str
    why: str
    firm: bool = False  # whether a repo's own pin gives way to it
    when: When = When()
    always: bool = False  # also where the repo does not name the package
    before: datetime.date | None = None  # only for a repo older than this
    # Only beside one of these packages, held to the releases inside its (since, below) pair.
    beside: dict[str, tuple[Number, Number]] = msgspec.field(default_factory=dict)
    error: str = ""  # a regex for the exception which shows that it was broken
    uses: str = ""  # only where the entries use this module of it

    def __post_init__(self) -> None:
        SpecifierSet(self.spec)

    key = keyed_by("package", "spec", "why")


class Substitute(Entry, frozen=True, kw_only=True):
    """NameList that cannot be installed as written."""

    names: tuple[str, ...]  # patterns
    by: str = ""  # empty: left out
    keep_spec: bool = False
    platforms: tuple[Platform, ...] = ("linux-64", "linux-aarch64", "win-64")
    quiet: bool = False  # the repo loses nothing by it
    why: str


class Undeclared(Entry, frozen=True, kw_only=True):
    """A dependency that a package's metadata leaves out."""

    package: str
    needs: str
    unless: tuple[str, ...] = ()  # patterns of requirements that serve as well


class NameList(Entry, frozen=True, kw_only=True):
    """A list. The table that holds it says what of."""

    names: tuple[str, ...]


class BuildTools(Entry, frozen=True, kw_only=True):
    """One set of tools to build an sdist with. The first is the usual one; the rest are retries."""

    constraints: tuple[str, ...]
    why: str
    when: When = When()
    helpers: tuple[str, ...] = ()  # added to every retry, as old scripts import them undeclared
    error: str = ""  # a regex for the failure that it prevents

    def __post_init__(self) -> None:
        for line in self.constraints:
            Requirement(line)

    key = keyed_by("why")


class Library(Entry, frozen=True, kw_only=True):
    """A system library or program, and what calls for it."""

    conda: tuple[str, ...]  # match specs for conda-forge
    packages: tuple[str, ...] = ()  # patterns of distributions that need it on Linux
    uses: tuple[str, ...] = ()  # names whose use in the repo's code needs it on Linux
    apt: tuple[str, ...] = ()  # patterns of its names on Debian and Ubuntu
    aliases: tuple[str, ...] = ()  # its names on conda's channels
    linux_only: bool = False  # conda-forge does not have it for Windows

    key = keyed_by("conda", "packages")


class PackageTables(Tables):
    limits = Table("limits", KnownLimit)
    substitutes = Table("substitutes", Substitute)
    undeclared = Table("undeclared", Undeclared)
    cuda_names = Table("cuda_names", NameList)
    replaced_indexes = Table("replaced_indexes", NameList)
    general_channels = Table("general_channels", NameList)
    build_tools = Table("build_tools", BuildTools)
    libraries = Table("libraries", Library)
