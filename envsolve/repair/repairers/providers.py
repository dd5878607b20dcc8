"""For a missing module: the distribution that provides it, where there is evidence for one."""

import contextlib
import datetime
import shlex
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement

from envsolve import scanning
from envsolve.index.archives import UNREADABLE
from envsolve.index.releases import Release, Releases, last_by
from envsolve.kb import Knowledge
from envsolve.kb.schema.naming import KnownDistribution
from envsolve.model.request import Repair
from envsolve.model.specs import both
from envsolve.model.versions import admits
from envsolve.repair.diagnosis import Finding
from envsolve.repair.repairers import linked
from envsolve.repair.repairers.code import Code, Need
from envsolve.repair.repairers.environment import Environment, requirements
from envsolve.repair.repairers.report import Problem
from envsolve.scanning.dependencies.layout import Layout, folder_of
from envsolve.scanning.dependencies.names import Names, letters
from envsolve.scanning.ignored import Ignored
from envsolve.scanning.tree import Tree

_MOST_CANDIDATES = 25
_IF_MEANT = " If it is what the authors meant, run: "
_SOURCES = (".py", ".pyx", ".cpp", ".cu")


class Providers:
    def __init__(self, env: Environment, releases: Releases) -> None:
        self._env, self._releases, self._names = env, releases, Names()

    def known(self, module: str) -> KnownDistribution | None:
        parts = module.split(".")
        prefixes = (".".join(parts[:depth]) for depth in range(len(parts), 0, -1))
        return next(filter(None, map(self._names.by_module.get, prefixes)), None)

    def repair(self, problem: Problem) -> Repair | None:
        """On the word of the importer's metadata, of the table of import names, or of the repo."""
        env, module = self._env, problem.module
        start = f"{problem.user} imports {module}"
        importer = env.installed.get(problem.importer)
        if importer and (found := self._holding(module, importer.requires)):
            return Repair(found, f"{start}, and lists {found} in its metadata")
        if self.may_be_own(problem):
            return None
        if known := self.known(module):
            if not self._is_new(known.name) or (known.heavy and not problem.fatal):
                return None
            return Repair(_line(known), f"{start}, which {known.name} provides", bool(known.conda))
        if found := self._holding(module, self._mentioned):
            return Repair(found, f"{start}, which {found} holds, and the repo names that package")
        return None

    def may_be_own(self, problem: Problem) -> str:
        """Why the module may be the repo's own: left out, not fetched, built or on the path."""
        top = problem.module.partition(".")[0]
        if problem.importer in self._env.installed or problem.owner:
            return ""
        if line := Ignored(self._tree).line_for(top):
            return f"{line} leaves it out"
        layout = Layout(self._tree)
        places = [*layout.submodules, *(clone.path for clone in self._env.plan.recipe.clones)]
        if self.known(problem.module):  # `utils/wandb.py` does not hide the published package
            packages = (f for f in layout.folders if f"{f}/__init__.py" in self._tree)
            places += (f for f in packages if f"{folder_of(f)}/__init__.py" not in self._tree)
        else:
            places += [self._tree.root.name, *layout.folders]
            places += (path for path in self._tree.files if path.endswith(_SOURCES))
        alike = (path for path in places if letters(PurePosixPath(path).stem) == letters(top))
        return next((f"the repo has {path}" for path in sorted(alike)), "")

    def suggestion(self, problem: Problem) -> str:
        """What a name alone points to. Anyone may register a name, so the user decides."""
        module, own = problem.module, self.may_be_own(problem)
        top = module.partition(".")[0]
        is_generic = any(top.lower() in entry.names for entry in Knowledge().local_modules)
        if is_generic or self._names.has_role(top.lower(), "stdlib"):
            return ""
        others = (r for other in self._env.installed.values() for r in other.requires)
        alike = [*(r for r in others if _is_alike(r.name, module)), *requirements([top])]
        if known := self.known(module):
            line, why = _line(known) if own else "", "A published package has its name"
        elif line := self._holding(module, alike):
            why = "A package on the index has its name"
        else:
            line, why = linked.holder(self._env.plan, module)
        if not line:
            return ""
        doubt = f"it may be the authors' own, as {own}" if own else "that may be a stranger's code"
        return suggestion(f"{problem.user} imports {module}. {why}, but {doubt}", line)

    def is_vouched_for(self, name: str) -> bool:
        """Whether the table of names, the repo or an installed package's metadata has it."""
        others = (r for other in self._env.installed.values() for r in other.requires)
        return self._names.knows(name) or any(r.name == name for r in (*others, *self._mentioned))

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
                if release and Code(self._releases.files(release)).has(Need(module)):
                    return name + spec
        return ""

    def _release(self, name: str, spec: str, date: datetime.date | None) -> Release | None:
        """The one that would be installed: the last by that date, or else the last of all."""
        spec = both(spec, self._env.firm(name))
        allowed = [r for r in self._releases.of(name) if admits(spec, str(r.version))]
        return last_by(allowed, date) or next(reversed(allowed), None)

    @cached_property
    def _mentioned(self) -> list[Requirement]:
        """The repo's optional packages among them, which the plan leaves out."""
        named = scanning.scan(self._env.plan.repo).needs.requirements
        stated = (r for r in named if r.found != "imported" and not r.url)
        return list(requirements(r.name + r.spec for r in stated))

    @cached_property
    def _tree(self) -> Tree:
        return Tree(Path(self._env.plan.repo))


def suggestion(why: str, requirement: str) -> str:
    command = f"envsolve add {shlex.quote(requirement)}"
    return f"{why}. It was not installed.{_IF_MEANT}{command}"


def as_finding(told: str) -> Finding | None:
    """The suggestion in a line that `install` has shown, if it holds one."""
    summary, found, command = told.removeprefix("warning: ").partition(_IF_MEANT)
    return Finding(cause="missing-module", summary=summary, fix=command) if found else None


def _line(known: KnownDistribution) -> str:
    return f"{known.name} @ {known.url}" if known.url else known.conda or known.name


def _is_alike(name: str, module: str) -> bool:
    return letters(module.partition(".")[0]) in letters(name)
