"""A built environment, and the limits that a change to it must keep."""

import contextlib
import importlib.metadata
import io
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envsolve.kb import layout
from envsolve.model.plan import Plan
from envsolve.model.specs import both
from envsolve.model.versions import admits
from envsolve.repair.repairers.code import Code, Need

TORCH_FAMILY = ("torch", "torchvision", "torchaudio")


def requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    """With normalised names. Old metadata holds lines that are not valid."""
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            requirement.name = canonicalize_name(requirement.name)
            yield requirement


class Installed(NamedTuple):
    version: Version
    distribution: importlib.metadata.Distribution
    site: Path

    @property
    def from_index(self) -> bool:
        return self.distribution.read_text("direct_url.json") is None

    @property
    def compiled_here(self) -> bool:
        """PyPI takes no wheel with a plain Linux tag."""
        return "-linux_" in (self.distribution.read_text("WHEEL") or "")

    @property
    def requires(self) -> list[Requirement]:
        return list(requirements(self.distribution.requires or ()))

    def path_of(self, file: str) -> str:
        """A file's path inside site-packages; empty for one outside."""
        path, site = Path(file).resolve(), self.site.resolve()
        return path.relative_to(site).as_posix() if path.is_relative_to(site) else ""

    def code(self) -> Code:
        paths = (path.as_posix() for path in self.distribution.files or ())
        return Code({path: partial(io.FileIO, self.site / path) for path in paths})


class Environment:
    def __init__(self, plan: Plan, prefix: Path) -> None:
        self.plan = plan
        self.installed: dict[str, Installed] = {}
        for site in (*prefix.glob("lib/python3*/site-packages"), *prefix.glob("Lib/site-packages")):
            for found in importlib.metadata.distributions(path=[str(site)]):
                with contextlib.suppress(InvalidVersion, KeyError, TypeError):
                    entry = Installed(Version(found.version), found, site)
                    self.installed.setdefault(canonicalize_name(found.metadata["Name"]), entry)

    def holder(self, file: str) -> str:
        """The distribution that installed a file."""
        for name, installed in self.installed.items():
            path, record = installed.path_of(file), installed.distribution.read_text("RECORD")
            if path and f"\n{path}," in f"\n{record}":
                return name
        return ""

    def provider(self, module: str) -> str:
        """The installed distribution that holds a module."""
        holders = (name for name, found in self.installed.items() if found.code().has(Need(module)))
        return next(holders, "")

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        """Whether it holds on the plan's Python and platform, with that extra."""
        python, machine = self.plan.python, layout.MACHINES.get(self.plan.platform)
        markers = {
            "python_version": python,
            "python_full_version": f"{python}.99",
            "sys_platform": "linux" if machine else "win32",
            "platform_system": "Linux" if machine else "Windows",
            "extra": extra,
        }
        return not requirement.marker or requirement.marker.evaluate(markers)

    def _spec(self, name: str, given: Iterable[Requirement]) -> str:
        return both(*(str(r.specifier) for r in given if r.name == name and self.applies(r)))

    def firm(self, name: str) -> str:
        """The plan's limits, and what earlier repairs showed. Nothing may break these."""
        packages, request = self.plan.recipe.packages, self.plan.request
        limits = [line for line in packages.constraints if line not in packages.soft]
        limits += [*self.plan.recipe.tools, *request.added]
        clauses = self._spec(name, self.repaired).split(",")
        # A repair that moves up also stays near; a later one may move further.
        floor = [clause for clause in clauses if clause.startswith(">=")]
        planned = self._spec(name, requirements(limits)).split(",")
        return both(*(clause for clause in planned if clause not in clauses), *(floor or clauses))

    def pinned(self, name: str) -> str:
        """What the repo states."""
        packages = self.plan.recipe.packages
        if any(r.name == name for r in self.repaired):
            return ""
        lines = (*packages.requirements, *(c.requirement for c in packages.companions))
        return self._spec(name, requirements(lines))

    def required(self, name: str) -> str:
        """What the other installed distributions declare, where it is met today."""
        version = str(self.installed[name].version)
        met = (r for r in self._all_declared if r.name == name and r.specifier.contains(version))
        return self._spec(name, met)

    @cached_property
    def repaired(self) -> list[Requirement]:
        return list(requirements(r.requirement for r in self.plan.request.repairs if not r.conda))

    @cached_property
    def planned(self) -> set[str]:
        packages = self.plan.recipe.packages
        named = (r.name for r in (*requirements(packages.requirements), *self.repaired))
        return {*named, *(companion.name for companion in packages.companions)}

    @cached_property
    def _all_declared(self) -> list[Requirement]:
        return [r for installed in self.installed.values() for r in installed.requires]

    def needed_by(self, name: str, code: Code) -> list[Requirement]:
        """What a release of that package requires, with the extras that the plan asks of it."""
        planned = requirements(self.plan.recipe.packages.requirements)
        extras = {"", *(extra for r in planned if r.name == name for extra in r.extras)}
        return [r for r in requirements(code.requires()) if any(self.applies(r, e) for e in extras)]

    def keeps_torch(self, code: Code) -> bool:
        """Whether a release accepts the torch that is installed."""
        needs = list(requirements(code.requires()))
        return all(
            admits(self._spec(name, needs), self.installed[name].version.public)
            for name in TORCH_FAMILY
            if name in self.installed
        )
