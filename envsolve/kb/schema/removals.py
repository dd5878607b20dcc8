"""What releases of Python and of common packages took away from the code that used them."""

import datetime
import re
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from packaging.version import Version

from envsolve.kb.tables import Entry, Table, Tables


class Removal(Entry, frozen=True, kw_only=True):
    """Names that one release removed from one module. The head of removals.toml explains."""

    package: str
    version: str
    date: datetime.date
    module: str
    names: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    kind: Literal["names", "module", "stub", "call"] = "names"
    advice: str = ""
    keywords: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    pattern: str = ""
    words: tuple[str, ...] = ()
    given: str = ""
    unless: str = ""
    error: str = ""
    what: str = ""
    only_if_used: bool = False
    only_if_written: Literal["", "before", "unknown"] = ""
    brought: tuple[str, ...] = ()
    unsafe: bool = False
    shown_to_probes: bool = False

    def __post_init__(self) -> None:
        Version(self.version)

    @property
    def key(self) -> str:
        return f"{self.module}.{next(iter(self.names))} {self.version}"

    @property
    def spellings(self) -> dict[str, str]:
        """Each name by the word that code writes for it: `StepLR` for `StepLR.__init__`."""
        names = reversed(self.names)  # of two that are spelt alike, the first
        return {re.sub(r"\.__\w+__$", "", name).rpartition(".")[2]: name for name in names}

    @property
    def call_pattern(self) -> str:
        """What a use looks like in source text, where its dotted name does not show it."""
        if self.pattern or not self.keywords:
            return self.pattern
        return rf"(?:{'|'.join(self.spellings)})\("


class RemovalTables(Tables):
    removals = Table("removals", Removal)

    @cached_property
    def removals_by_name(self) -> dict[str, tuple[Removal, str]]:
        """By full dotted name, with the key in the entry's `names`, or none for a whole module."""
        found = {r.module: (r, "") for r in self.removals if r.kind == "module"}
        for removal in (r for r in self.removals if r.kind != "call"):
            found |= {f"{removal.module}.{n}": (removal, n) for n in removal.names if n != "*"}
        return found
