"""The exact version of each package of a plan, as `resolve` solved it or `install` found it."""

import re

from envsolve.model.values import Value

_PIN = re.compile(r"\w[\w.+-]*(\[[\w.,-]*\])?(==?[\w.!+-]+(=[\w.+-]+)?| @ \S+)?")


class Pins(Value, frozen=True, kw_only=True):
    """Those of an earlier plan are only preferred."""

    digest: str = ""  # of the plan that `pip` and `later` are for
    pip: tuple[str, ...] = ()  # `name==version`, or `name @ URL`
    unfit: tuple[str, ...] = ()  # the names among them that pip cannot install as published
    later: tuple[str, ...] = ()  # what only setup can build
    conda_for: tuple[str, ...] = ()  # the match specs that `conda` is for
    conda: tuple[str, ...] = ()  # `name=version=build`
    mirrored: bool = False  # pylock.toml names a mirror, so git is to leave it out

    def __post_init__(self) -> None:
        """They go into files and their names, and a cloned repo may bring any."""
        for line in (*self.pip, *self.later, *self.conda):
            if not line.isprintable() or not _PIN.fullmatch(line):
                raise ValueError(f"{line!r} is not a pin")
