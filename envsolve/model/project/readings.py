"""What `install` learnt by reading the source of a dependency, which `resolve` cannot fetch."""

from typing import Literal

from envsolve.model.values import Value


class Reading(Value, frozen=True, kw_only=True):
    name: str  # as the plan called it
    url: str = ""  # as the plan gave it; empty for a release from an index
    version: str = ""  # that release
    compiles: Literal["cuda", "c++", "none"] = "none"
    isolated: bool = False  # its build declares all that it needs, and torch is not among that
    requires: tuple[str, ...] = ()  # to build and to run, as PEP 508 lines
    conda: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()  # the versions of other packages that it asserts
    unbuilt: str = ""  # a commit that failed to build, where the authors named none
    note: str = ""  # what the user should know of the choice
