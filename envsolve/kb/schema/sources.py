"""What to look for in a repo's code: what breaks its build, and what later releases removed."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from packaging.version import Version

from envsolve.kb.tables import Entry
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


class ReleaseChange(Entry, frozen=True, kw_only=True):
    """What one release did to some names of one module, and how to find a use of them."""

    package: str
    version: str
    date: datetime.date
    module: str
    names: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    advice: str = ""
    pattern: str = ""
    words: tuple[str, ...] = ()
    given: str = ""
    unless: str = ""
    error: str = ""
    what: str = ""

    def __post_init__(self) -> None:
        Version(self.version)

    @property
    def key(self) -> str:
        return f"{self.module}.{next(iter(self.names))} {self.version}"

    @property
    def spellings(self) -> dict[str, str]:
        """Each name by the word that code writes for it: `StepLR` for `StepLR.__init__`."""
        names = reversed(self.names)  # of two that are spelt alike, the first
        return {_spelling(name): name for name in names}


def _spelling(name: str) -> str:
    owner, _, last = name.rpartition(".")
    is_special = owner and last.startswith("__") and last.endswith("__")
    return owner.rpartition(".")[2] if is_special else last


class Behaviour(ReleaseChange, frozen=True, kw_only=True):
    """What names did before one release. The head of behaviours.toml explains."""

    kind: Literal["line", "result", "object", "setting"] = "line"
    begun: str = ""
    layers: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (msgspec copies it)
    values: dict[str, object] = {}  # noqa: RUF012 (msgspec copies it)
    brought: tuple[str, ...] = ()
    in_doubt: bool = False

    @property
    def call_pattern(self) -> str:
        return self.pattern or rf"\b(?:{'|'.join(self.spellings)})\("


class Removal(ReleaseChange, frozen=True, kw_only=True):
    """Names that one release removed from one module. The head of removals.toml explains."""

    kind: Literal["names", "module", "stub", "call", "before", "after"] = "names"
    fatal: bool = False
    needs: tuple[str, ...] = ()
    keywords: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    only_if_used: bool = False
    unsafe: bool = False
    shown_to_probes: bool = False

    @property
    def call_pattern(self) -> str:
        """What a use looks like in source text, where its dotted name does not show it."""
        if self.pattern or not self.keywords:
            return self.pattern
        return rf"(?:{'|'.join(self.spellings)})\("
