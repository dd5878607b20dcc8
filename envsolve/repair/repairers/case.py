"""What repairers work from: an attempt, its packages, and the limits that a change must keep."""

import io
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from envsolve import scanning
from envsolve.index.listings import Release
from envsolve.index.releases import Releases
from envsolve.kb.schema.naming import KnownDistribution
from envsolve.model.failures import Failure
from envsolve.model.files import decode
from envsolve.model.requirements import FAMILY, name_of, spec_for, violates
from envsolve.model.versions import admits, both, sort_key
from envsolve.repair.attempts import Attempt
from envsolve.repair.diagnosis import diagnose
from envsolve.repair.findings import Finding
from envsolve.repair.repairers.code import Code, installed_code
from envsolve.repair.repairers.uses import Uses
from envsolve.scanning.dependencies.names import Names
from envsolve.scanning.tree import Tree


def user_of(failure: Failure) -> str:
    """Return the package, or the repo's line, that wanted what is missing."""
    return failure.importer or f"{failure.file}:{failure.line}"


class Case:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.plan = attempt, attempt.plan
        self.installed = attempt.installed()
        self.distributions = self.installed.distributions
        self.releases, self.names = Releases(self.plan), Names()
        self.finding = cache(self._diagnose)
        self.seconds_searched = 0.0
        distinct: dict[tuple[str, ...], Failure] = {}
        for one in attempt.failures:  # several entries may stop for one reason
            key = (one.module or one.detail, one.name, one.requirement)
            distinct.setdefault(key, self._with_owner(one))
        self.failures = list(distinct.values())

    def _with_owner(self, failure: Failure) -> Failure:
        """Name the owner of a module that a release dropped, as setuptools did pkg_resources."""
        known = self.known(failure.module)
        if known and known.name in self.distributions and not failure.owner:
            return replace(failure, owner=known.name)
        return failure

    def _diagnose(self, failure: Failure) -> Finding | None:
        if failure.kind == "diagnosed":
            return next(found for found in self.attempt.findings if found.cause == failure.name)
        if failure.kind in ("stopped", "unbuilt"):
            return None
        text = (failure.traceback or failure.detail).encode(errors="replace")
        return next(iter(diagnose(io.BytesIO(text)).findings), None)

    def known(self, module: str) -> KnownDistribution | None:
        """Look a module, or the nearest package above it, up in the table of import names."""
        while module and module not in self.names.by_module:
            module = module.rpartition(".")[0]
        return self.names.by_module.get(module)

    def version(self, name: str) -> Version:
        return sort_key(self.distributions[name].version)

    def is_from_index(self, name: str) -> bool:
        found = self.distributions.get(name)
        return found is not None and not (found.info / "direct_url.json").exists()

    def is_movable(self, name: str) -> bool:
        return self.is_from_index(name) and name not in FAMILY

    def code(self, name: str) -> Code:
        return installed_code(self.distributions[name].info)

    def path_in(self, name: str, file: str) -> str:
        """Return a file's path inside the site-packages of a package; nothing for one outside."""
        path, site = Path(file).resolve(), self.distributions[name].info.parent
        return path.relative_to(site).as_posix() if path.is_relative_to(site) else ""

    def uses(self, file: str) -> Uses:
        """Read a file that is in the repo, or is given by its full path."""
        path = Path(self.plan.repo, file)
        return Uses(decode(path.read_bytes()) if path.is_file() else "")

    def allowed(self, name: str, spec: str) -> list[Release]:
        """Return the releases inside `spec` and the firm limits, oldest first."""
        spec = both(spec, self.firm(name))
        return [release for release in self.releases.of(name) if admits(spec, str(release.version))]

    def firm(self, name: str) -> str:
        """Return the spec that nothing may break: the plan's limits, and earlier repairs."""
        packages, request = self.plan.recipe.packages, self.plan.request
        lines = [line for line in packages.constraints if line not in packages.soft]
        planned = self._spec(name, [*lines, *self.plan.recipe.tools, *request.added]).split(",")
        repaired = self._spec(name, self._repairs).split(",")
        # A repair that moves up also stays near; a later one may move further.
        floor = [clause for clause in repaired if clause.startswith(">=")]
        others = [clause for clause in planned if clause not in repaired]
        return both(*others, *(floor or repaired), self.pinned(name) if request.strict else "")

    def pinned(self, name: str) -> str:
        """Return the spec that the repo states."""
        return "" if name in map(name_of, self._repairs) else self._spec(name, self._planned)

    def required(self, name: str) -> str:
        """Return the spec that the other packages declare, as far as it is met today."""
        versions = {name: self.distributions[name].version} if name in self.distributions else {}
        lines = self.installed.applying(line for line in self.declared if name_of(line) == name)
        return spec_for(name, (line for line in lines if versions and not violates(line, versions)))

    def is_absent(self, name: str) -> bool:
        """Tell whether neither it nor a variant of it is installed or planned."""
        taken = [*self.distributions, *map(name_of, (*self._planned, *self._repairs))]
        return self.names.family(name) not in map(self.names.family, taken)

    def _spec(self, name: str, lines: Iterable[str]) -> str:
        return spec_for(name, self.installed.applying(x for x in lines if name_of(x) == name))

    @cached_property
    def _repairs(self) -> list[str]:
        return [repair.requirement for repair in self.plan.request.repairs if not repair.conda]

    @cached_property
    def _planned(self) -> list[str]:
        packages = self.plan.recipe.packages
        return [*packages.requirements, *(one.requirement for one in packages.companions)]

    @cached_property
    def declared(self) -> list[str]:
        """The requirements of all installed packages, with those of their extras."""
        return [line for found in self.distributions.values() for line in found.requires]

    @cached_property
    def mentioned(self) -> list[str]:
        """The requirements that the repo states, with the optional ones."""
        needs = scanning.scan(self.plan.repo).needs.requirements
        return [one.name + one.spec for one in needs if one.found != "imported" and not one.url]

    @cached_property
    def tree(self) -> Tree:
        return Tree(Path(self.plan.repo))
