"""A torch that pip does not install: which of its family are there, and what they require."""

import contextlib
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.host.installed import describe
from envsolve.locking.conda import Record
from envsolve.model.requirements import FAMILY, name_of


class Supplied(NamedTuple):
    """The lock leaves `names` out, and keeps other packages within `limits`."""

    names: Sequence[str] = ()
    limits: Sequence[str] = ()


def by_conda(records: Iterable[Record]) -> Supplied:
    family = [record for record in records if record.name in ("pytorch", *FAMILY)]
    lines = (name + spec for record in family for name, spec in record.dependencies.items())
    return Supplied(["torch", *(record.name for record in family)], _limits(lines))


def by_system(python: str) -> Supplied:
    """Ask an installed Python. Another machine's is taken to have the whole family."""
    if (described := describe(python)) is None:
        return Supplied(FAMILY)
    names, lines = ["torch"], []
    for name in FAMILY:
        for found in metadata.distributions(name=name, path=described.search):
            names.append(name)
            lines += found.requires or []
    return Supplied(names, _limits(lines))


def _limits(lines: Iterable[str]) -> list[str]:
    """Return the lines that always hold and that pip can read. conda's may name a build."""
    limits = set()
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            if requirement.specifier and not requirement.marker and name_of(line) not in FAMILY:
                limits.add(f"{name_of(line)}{requirement.specifier}")
    return sorted(limits)
