"""The packages of a plan."""

import datetime

from envsolve.plan.companions import Companion
from envsolve.project import Index
from envsolve.values import Value


class Deviation(Value, frozen=True):
    name: str
    stated: str
    chosen: str
    why: str


class Packages(Value, frozen=True, kw_only=True):
    """Everything that pip installs besides torch, torchvision and torchaudio."""

    requirements: tuple[str, ...] = ()  # PEP 508 lines
    constraints: tuple[str, ...] = ()  # limits that install nothing
    soft: tuple[str, ...] = ()  # those of `constraints` that are only a precaution
    build_constraints: tuple[str, ...] = ()  # for source packages that are built in isolation
    companions: tuple[Companion, ...] = ()  # in the order of installing
    conda: tuple[str, ...] = ()  # match specs for conda-forge
    indexes: tuple[Index, ...] = ()
    as_of: datetime.date | None = None  # later uploads are left out
    undated: tuple[str, ...] = ()  # packages that `as_of` does not hold back
