"""The packages of a plan."""

import datetime

from envsolve.model.plan.companions import Companion
from envsolve.model.project import Index
from envsolve.model.values import Value


class Deviation(Value, frozen=True):
    name: str
    stated: str
    chosen: str
    why: str


class Limit(Value, frozen=True):
    """A known limit that holds for the resolved set, however its package got there."""

    constraint: str
    beside: tuple[str, ...] = ()  # only with one of these in the set: "datasets<2.14.6"


class Packages(Value, frozen=True, kw_only=True):
    """Everything that pip installs besides torch, torchvision and torchaudio."""

    requirements: tuple[str, ...] = ()  # PEP 508 lines
    constraints: tuple[str, ...] = ()  # limits that install nothing
    soft: tuple[str, ...] = ()  # those of `constraints` that give way to a requirement
    build_constraints: tuple[str, ...] = ()  # for source packages that are built in isolation
    companions: tuple[Companion, ...] = ()  # in the order of installing
    conda: tuple[str, ...] = ()  # match specs for conda-forge
    indexes: tuple[Index, ...] = ()
    as_of: datetime.date | None = None  # later uploads are left out
    undated: tuple[str, ...] = ()  # packages that `as_of` does not hold back
    # The rest is knowledge about the set, not what the repo asks for, and is not in the digest.
    dates: tuple[tuple[str, datetime.date], ...] = ()  # packages that need a later date
    binary: tuple[str, ...] = ()  # compiled packages, taken only as wheels
    family: tuple[str, ...] = ()  # torchvision and torchaudio, should a dependency need them
    limits: tuple[Limit, ...] = ()
    optional: tuple[str, ...] = ()  # requirements that the scripts do not use: they fail no setup
    build_retries: tuple[tuple[str, ...], ...] = ()  # in turn, in place of `build_constraints`
    build_helpers: tuple[str, ...] = ()  # added to a build that is retried
