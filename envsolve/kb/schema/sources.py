"""The tables that say what to look for in a repo's build scripts and native code."""

from collections.abc import Mapping
from typing import Literal

from envsolve.kb.tables import Entry, Keyed, Table, Tables
from envsolve.model.project import HazardKind
from envsolve.model.versions import specifier


class HazardRule(Entry, frozen=True, kw_only=True):
    """One way in which a build breaks. The head of hazards.toml explains each field."""

    id: str
    kind: HazardKind
    message: str
    torch: str = ""
    cuda: str = ""
    gcc: str = ""
    python: str = ""
    msvc: tuple[str, ...] = ()
    torch_adds_archs: str = ""
    min_sm: int = 0
    platform: Literal["", "linux", "win"] = ""
    language: Literal["native", "python", "cython"] = "native"
    header: str = ""
    pattern: str = ""
    device_only: bool = False
    words: tuple[str, ...] = ()
    given: str = ""
    macro: str = ""
    unless_own: bool = False
    once: bool = False
    after: str = ""
    unless: str = ""
    replacement: str | None = None
    includes: tuple[str, ...] = ()
    helper: str = ""
    first_line: str = ""

    def __post_init__(self) -> None:
        ranges = (self.torch, self.cuda, self.gcc, self.python, self.torch_adds_archs)
        for spec in (*ranges, *self.msvc):
            specifier(spec)


Rules = Mapping[str, HazardRule]


class Header(Entry, frozen=True, kw_only=True):
    """Headers that come from a conda-forge package, or that only newer torch has."""

    pattern: str
    package: str = ""
    torch: str = ""


class BuildImport(Entry, frozen=True, kw_only=True):
    module: str
    package: str
    brings: tuple[str, ...] = ()  # what it needs only once a build has begun


class SwitchName(Entry, frozen=True, kw_only=True):
    """How authors name the switches that have one role. See knowledge/sources/switches.toml."""

    role: Literal["always", "opt-in", "architecture", "never"]
    pattern: str


class SourceTables(Tables):
    hazards = Keyed("hazards", HazardRule)
    headers = Table("headers", Header)
    build_imports = Table("build_imports", BuildImport)
    switches = Table("switches", SwitchName)
