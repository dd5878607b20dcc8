"""The limits that hold in an environment: for setup, and for a later `pip install`."""

import re
from collections.abc import Iterable, Mapping

from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import limits_on
from envsolve.model.requirements import FAMILY, name_of, spec_of, violates, with_spec
from envsolve.model.versions import series
from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup

_CONSTRAINT = re.compile(r"[a-z\d-]+([<>=!~]=*[\w.*+!-]+,?)+")


class Constraints:
    """`stated` is what the plan asks for. Each `versions` is a set that it was resolved to."""

    def __init__(self, setup: Setup, stated: PipRequest) -> None:
        self._setup, self._stated = setup, stated
        self.file = setup.state / "constraints.txt"

    def firm(self, versions: Mapping[str, str]) -> list[str]:
        """torch as it is installed, the tools, and the plan's limits that did not give way."""
        have, recipe = self._setup.installed(), self._setup.recipe
        family = {name: f"{name}=={have[name]}" for name in FAMILY if name in have}
        limits = [line for line in self._stated.constraints if name_of(line) not in family]
        limits = [line for line in limits if not violates(line, versions)]
        return _as_constraints([*family.values(), *recipe.toolkit, *recipe.tools, *limits])

    def soft(self, versions: Mapping[str, str]) -> list[str]:
        """The known limits that these versions keep to."""
        lines = [*self._stated.soft, *limits_on(self._stated, versions)]
        return [line for line in lines if not violates(line, versions)]

    def own(self, versions: Mapping[str, str]) -> list[str]:
        """The repo's bounds and pins. A relaxed one holds to the minor release that it moved to."""
        bounds = [companion.requirement for companion in self._setup.recipe.packages.companions]
        for line in self._stated.requirements:
            if violates(line, versions):
                line = with_spec(line, series(versions[name_of(line)].partition("+")[0]))
            bounds.append(line)
        return _as_constraints(bounds)

    def read(self) -> list[str]:
        """Damaged lines are passed over. Each run of setup writes the file anew."""
        text = self.file.read_bytes().decode(errors="replace") if self.file.is_file() else ""
        return [line for line in text.splitlines() if _CONSTRAINT.fullmatch(line)]

    def write(self, versions: Mapping[str, str]) -> None:
        lines = {*self.firm(versions), *_as_constraints(self.soft(versions)), *self.own(versions)}
        data = "".join(f"{line}\n" for line in sorted(lines)).encode()
        if not self.file.is_file() or self.file.read_bytes() != data:
            write_atomic(self.file, data)


def _as_constraints(lines: Iterable[str]) -> list[str]:
    """Those that limit a version, without extras or markers."""
    return [name_of(line) + spec_of(line).replace(" ", "") for line in lines if spec_of(line)]
