"""What a distribution is called in an import, in conda and in a git URL."""

from typing import Annotated, Literal

import msgspec

from envsolve.kb.tables import Entry

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*\Z")]


Role = Literal["toolchain", "system", "tool", "windows", "macos", "stdlib"]


class KnownDistribution(Entry, frozen=True, kw_only=True):
    name: Name
    modules: tuple[str, ...] = ()  # by default its name, with `_` for `-`
    also: tuple[str, ...] = ()  # patterns of other distributions that hold the same modules
    url: Annotated[str, msgspec.Meta(pattern=r"^(git\+https://[\w./#=@-]+)?\Z")] = ""  # not on PyPI
    conda: str = ""  # its name on conda-forge, where PyPI has none that installs
    heavy: bool = False  # compiled or huge: an import in a side script does not demand it
    # Text in a repo's code that shows this package, though .gitignore has a folder of its name.
    known_by: tuple[str, ...] = ()


class Alias(Entry, frozen=True, kw_only=True):
    """Other names for a distribution, or names that are no distribution at all."""

    name: Name | None = None
    old: tuple[str, ...] = ()  # on PyPI
    conda: tuple[str, ...] = ()
    git: tuple[str, ...] = ()  # repo names
    role: Role | None = None
    patterns: tuple[str, ...] = ()  # the names that have that role

    @property
    def key(self) -> object:
        return self.name or (self.role, self.patterns)
