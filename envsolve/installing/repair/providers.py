"""For a missing module: the distribution that provides it, where there is evidence for one."""

import contextlib
import datetime
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envsolve import scanning
from envsolve.installing.repair import linked
from envsolve.installing.repair.code import Need
from envsolve.installing.repair.environment import Environment, requirements
from envsolve.installing.repair.releases import UNREADABLE, Release, Releases, last_by
from envsolve.installing.repair.report import Problem
from envsolve.installing.repair.uses import Uses
from envsolve.kb import Knowledge
from envsolve.kb.schema.naming import Distribution
from envsolve.request import Repair
from envsolve.scanning.dependencies.names import Names, letters
from envsolve.scanning.tree import Tree
from envsolve.specs import both
from envsolve.versions import admits

_MOST_CANDIDATES = 25
_SETTLED = datetime.timedelta(days=365)


class Providers:
    def __init__(self, env: Environment, releases: Releases) -> None:
        self._env, self._releases, self._names = env, releases, Names()

    def known(self, module: str) -> Distribution | None:
        parts = module.split(".")
        prefixes = (".".join(parts[:depth]) for depth in range(len(parts), 0, -1))
        return next(filter(None, map(self._names.by_module.get, prefixes)), None)

    def repair(self, problem: Problem, uses: Uses) -> Repair | None:
        env, module = self._env, problem.module
        start = f"{problem.user} imports {module}"
        if importer := env.installed.get(problem.importer):
            if found := self._holding(module, importer.requires):
                return Repair(found, f"{start}, and lists {found} in its metadata")
        elif self._is_in_repo(module) and not self.known(module):
            return None  # the repo's own code is not on the path, or was not built
        if known := self.known(module):
            if not self._is_new(known.name) or (known.heavy and not problem.fatal):
                return None
            line = f"{known.name} @ {known.url}" if known.url else known.conda or known.name
            return Repair(line, f"{start}, which {known.name} provides", conda=bool(known.conda))
        if found := self._holding(module, self._mentioned):
            return Repair(found, f"{start}, which {found} holds, and the repo names that package")
        others = (r for other in env.installed.values() for r in other.requires)
        if found := self._holding(module, (r for r in others if _is_alike(r.name, module))):
            return Repair(found, f"{start}, which {found} holds, and another package names that")
        if not problem.fatal:
            return None
        return self._namesake(problem, uses) or linked.repair(env.plan, module, start)

    def _is_new(self, name: str) -> bool:
        taken = map(self._names.family, (*self._env.installed, *self._env.planned))
        return self._names.family(name) not in taken

    def _holding(self, module: str, named: Iterable[Requirement]) -> str:
        """The first of these whose files hold the module. Likely names are read first."""
        new = {r.name: r for r in reversed(list(named)) if not r.url and self._is_new(r.name)}
        order = sorted(new, key=lambda name: (not _is_alike(name, module), len(name), name))
        for name in order[:_MOST_CANDIDATES]:
            with contextlib.suppress(*UNREADABLE):
                spec = str(new[name].specifier)
                release = self._release(name, spec, self._env.plan.recipe.packages.as_of)
                if release and self._releases.read(release).has(Need(module)):
                    return name + spec
        return ""

    def _release(self, name: str, spec: str, date: datetime.date | None) -> Release | None:
        """The one that would be installed: the last by that date, or else the last of all."""
        spec = both(spec, self._env.firm(name))
        allowed = [r for r in self._releases.of(name) if admits(spec, str(r.version))]
        return last_by(allowed, date) or next(reversed(allowed), None)

    def _namesake(self, problem: Problem, uses: Uses) -> Repair | None:
        """Anyone may register a name. So the package must have had several releases before the
        repo was written, and have defined then every name that the importer takes from it."""
        top, needs = problem.module.partition(".")[0], uses.names_in(problem.module)
        name = canonicalize_name(top)
        generic = any(top.lower() in entry.names for entry in Knowledge().local_modules)
        if not needs or generic or self._names.has_role(name, "stdlib") or not self._is_new(name):
            return None
        date = self._env.plan.repo_date or datetime.date.today() - _SETTLED
        with contextlib.suppress(*UNREADABLE):
            earlier = [r for r in self._releases.of(name) if r.date and r.date <= date]
            if earlier[1:] and all(map(self._releases.read(earlier[-1]).has, needs)):
                used = ", ".join(sorted(map(str, needs))[:3])
                why = f"{problem.user} uses {used}, which {name} defined before {date}"
                return Repair(name, f"{why}, in {earlier[-1].version}")
        return None

    @cached_property
    def _mentioned(self) -> list[Requirement]:
        """The repo's optional packages among them, which the plan leaves out."""
        named = scanning.scan(self._env.plan.repo).needs.requirements
        stated = (r for r in named if r.found != "imported" and not r.url)
        return list(requirements(r.name + r.spec for r in stated))

    def _is_in_repo(self, module: str) -> bool:
        return letters(module.partition(".")[0]) in self._repo_names

    @cached_property
    def _repo_names(self) -> set[str]:
        return {letters(name) for name in self._repo_parts()}

    def _repo_parts(self) -> Iterator[str]:
        root = Path(self._env.plan.repo)
        yield root.name
        for path in Tree(root).files:
            yield from PurePosixPath(path).parts[:-1]
            yield from [PurePosixPath(path).stem] * path.endswith((".py", ".pyx", ".cpp", ".cu"))


def _is_alike(name: str, module: str) -> bool:
    return letters(module.partition(".")[0]) in letters(name)
