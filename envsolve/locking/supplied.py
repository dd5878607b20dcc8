"""A torch that pip does not install: which of its family are there, and what they require."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envsolve.locking.conda import Record
from envsolve.locking.tools import run
from envsolve.model.requirements import FAMILY, name_of

_PRINT_METADATA = f"""
import glob, os, sys
for folder in filter(None, sys.path):
    for name in {FAMILY}:
        for info in glob.glob(os.path.join(glob.escape(folder), name + "-*-info")):
            print("Has:", name)
            for file in glob.glob(os.path.join(glob.escape(info), "METADATA")):
                print(open(file, encoding="utf-8").read().partition("\\n\\n")[0])
"""


class Supplied(NamedTuple):
    """The lock leaves `names` out, and keeps other packages within `limits`."""

    names: Sequence[str] = ()
    limits: Sequence[str] = ()


def by_conda(records: Iterable[Record]) -> Supplied:
    family = [record for record in records if record.name in ("pytorch", *FAMILY)]
    lines = (name + spec for record in family for name, spec in record.dependencies.items())
    return Supplied(["torch", *(record.name for record in family)], _limits(lines))


def by_system(python: str, scratch: Path) -> Supplied:
    """Ask an installed Python. Another machine's is taken to have the whole family."""
    if not os.access(python, os.X_OK):
        return Supplied(FAMILY)
    names, lines = ["torch"], []
    for line in run([python, "-c", _PRINT_METADATA], scratch).stdout.splitlines():
        field, _, value = line.partition(": ")
        if field == "Has":
            names.append(value)
        elif field == "Requires-Dist":
            lines.append(value)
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
