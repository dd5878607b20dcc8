"""Whose a failure of the start check is: which package's, or which of the user's flags."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.model.failures import Failure
from envsolve.model.project.reach import LeftOut
from envsolve.model.requirements import name_of
from envsolve.setup.consistency import Installed
from envsolve.setup.context import Setup
from envsolve.setup.starts import StartResult

FLAGS = ("skip", "sources", "no-build", "only")  # causes that are the user's own choice


def uninstalled(setup: Setup) -> list[str]:
    """The requirements that are absent, where no index is allowed."""
    packages = setup.recipe.packages
    names = {*map(name_of, packages.requirements), *(c.name for c in packages.companions)}
    return sorted(names.difference(setup.installed())) if setup.recipe.offline else []


class Causes:
    def __init__(self, setup: Setup, present: Installed, left_out: Sequence[LeftOut]) -> None:
        self._setup, self._plan = setup, setup.plan
        self._present, self._left_out = present, left_out

    def added_to(self, result: StartResult) -> StartResult:
        """With the cause of each failure, and without the mild ones that the plan foretold."""
        failures = [self._attributed(failure, result.entry) for failure in result.problems]
        kept = [found for found in failures if found.fatal or not self._is_expected(found)]
        return replace(result, problems=tuple(kept))

    def _attributed(self, found: Failure, entry: str) -> Failure:
        """With the distributions at both ends of the import, and the flag that caused it."""
        file, repo, present = Path(found.file), self._setup.repo, self._present
        owner = present.provider(found.module) if found.module else ""
        found = replace(found, entry=entry, importer=present.owner(found.file), owner=owner)
        if owner:
            found = replace(found, version=present.distributions[owner].version)
        if repo in file.parents and not found.importer and self._setup.prefix not in file.parents:
            found = replace(found, file=os.path.relpath(file, repo).replace(os.sep, "/"))
        return replace(found, excused=self._flag_behind(found))

    def _is_expected(self, found: Failure) -> bool:
        """Whether the plan has already said that this module would be absent."""
        names = {*found.module.split("."), found.name}
        return any(names.intersection(item.modules) for item in self._left_out)

    def _flag_behind(self, found: Failure) -> str:
        planned = any(package.name == found.owner for package in self._plan.packages)
        if planned or found.kind not in ("missing-module", "missing-name"):
            return found.excused
        chosen = [item for item in self._left_out if item.cause in FLAGS]
        name = f".{found.module}.{found.name}.".lower()
        for item in chosen:
            like_it = item.name.rpartition("/")[2].replace("-", "_")
            if any(f".{module.lower()}." in name for module in (*item.modules, like_it)):
                return item.cause
        if found.kind == "missing-name" and found.owner:
            return ""
        # What was never fetched or built may not have told the names of its modules.
        unnamed: list[str] = [item.cause for item in chosen if _is_unnamed(item)]
        if self._is_own(found) or found.owner:
            unnamed = [cause for cause in unnamed if cause != "sources"]
        elif self._plan.recipe.offline and (found.importer or uninstalled(self._setup)):
            unnamed.append("sources")
        return unnamed[0] if unnamed else ""

    def _is_own(self, found: Failure) -> bool:
        """Whether it is a module in one of the repo's packages, or one that a build should give."""
        paths = {build.path for build in self._plan.builds}
        modules = [name for install in self._plan.recipe.installs for name in install.modules]
        for item in self._plan.left_out:
            if item.name in paths:
                modules += item.modules
        tops = {name.partition(".")[0] for name in modules}
        return not found.owner and ("." in found.module or found.module in tops)


def _is_unnamed(item: LeftOut) -> bool:
    return item.cause in ("no-build", "only") or (item.required and not item.modules)
