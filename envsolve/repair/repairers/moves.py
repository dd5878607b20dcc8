"""For a missing name or submodule, or an error: another release of a package that is there."""

import datetime
import re
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import methodcaller

from envsolve.index.archives import UNREADABLE
from envsolve.index.releases import Release, Releases, last_by
from envsolve.locking.relax import is_part_of
from envsolve.model.errors import EnvsolveError
from envsolve.model.request import Repair
from envsolve.model.specs import both
from envsolve.model.versions import admits
from envsolve.repair.repairers.code import Code, Need
from envsolve.repair.repairers.environment import TORCH_FAMILY, Environment
from envsolve.repair.repairers.nearest import nearest
from envsolve.repair.repairers.report import Problem
from envsolve.repair.repairers.uses import Uses

_MOST_SECONDS = 300
_FAR_OLDER = datetime.timedelta(days=730)
_FRAME = re.compile(r'File "(.*)", line (\d+)')


class Moves:
    def __init__(self, env: Environment, releases: Releases) -> None:
        self._env, self._releases = env, releases
        self._date = env.plan.request.as_of or env.plan.repo_date or env.plan.recipe.packages.as_of
        self._deadline = time.monotonic() + _MOST_SECONDS

    def repair(self, problem: Problem, needs: tuple[Need, ...]) -> Repair | None:
        """The least upsetting move. `needs` are all that the owner lacks, the problem's first."""
        return next(filter(None, self._candidates(problem, needs)), None)

    def _candidates(self, problem: Problem, needs: tuple[Need, ...]) -> Iterator[Repair | None]:
        env, owner, importer = self._env, problem.owner, problem.importer
        owned, imported = self._movable(owner), self._movable(importer) and importer != owner
        move_owner = cache(partial(self._owner, problem))
        move_importer = cache(partial(self._importer, problem, needs[0]))
        if owned:
            yield move_owner(needs, both(env.pinned(owner), env.required(owner)))
        if not problem.fatal:
            return
        if imported:
            yield move_importer(both(env.pinned(importer), env.required(importer)))
        if owned:  # the resolver may move what stands in the way
            yield move_owner(needs[:1], env.pinned(owner))
        if imported and not env.plan.request.strict:
            yield move_importer(env.required(importer))
        if owned and not env.plan.request.strict:
            yield move_owner(needs[:1], "")

    def _movable(self, name: str) -> bool:
        found = self._env.installed.get(name)
        return bool(found and found.from_index) and name not in TORCH_FAMILY

    def _owner(self, problem: Problem, needs: tuple[Need, ...], limit: str) -> Repair | None:
        name, installed = problem.owner, self._env.installed[problem.owner]
        here = installed.code()
        if here.has(needs[0], lazy=False):
            return None  # the files have it, so the release is not why it is missing
        # A release that has dropped a name may still list it, to word its error.
        lacking = {n: not here.has(n) for n in needs if not here.has(n, lazy=False)}

        def has_all(code: Code) -> bool:
            return all(code.has(need, lazy=lazy) for need, lazy in lacking.items())

        if not problem.fatal:  # a use that may never run counts only if it worked for the authors
            authors = last_by(self._releases.of(name), self._date)
            if not (authors and has_all(Code(self._releases.files(authors)))):
                return None
        if found := self._nearest(name, limit, has_all):
            why = f"{problem.user} needs {needs[0]}, which {name} {installed.version} lacks"
            return self._moved(name, found, f"{why} and {found.version} has")
        return None

    def _importer(self, problem: Problem, need: Need, limit: str) -> Repair | None:
        name, installed = problem.importer, self._env.installed[problem.importer]
        path = installed.path_of(problem.file)
        here = Uses(installed.code().text(path))
        if not here.depends_on(need, guarded=True):
            return None
        guarded = not here.depends_on(need, guarded=False)
        found = self._without(
            name,
            path,
            both(limit, self._toward(name, problem.owner)),
            lambda uses: uses.depends_on(need, guarded=guarded),
        )
        if found is None:
            return None
        why = f"{name} {installed.version} needs {need}, which is not there"
        return self._moved(name, found, f"{why}, and {found.version} does without it")

    def past_error(self, problem: Problem) -> Repair | None:
        """For an error that names nothing: a release without the statement that raised it."""
        env = self._env
        for file, line in reversed(_FRAME.findall(problem.traceback)):
            name = env.holder(file)
            if self._movable(name):
                path = env.installed[name].path_of(file)
                statement = Uses(env.installed[name].code().text(path)).statement_at(int(line))
                stated = env.pinned(name) if env.plan.request.strict else ""
                limit = both(stated, self._toward(name, "torch"))
                found = statement and self._without(
                    name, path, limit, methodcaller("has", statement)
                )
                if not found:
                    return None
                why = f"{path}:{line} fails with {problem.detail}, and {found.version} rewrote it"
                return self._moved(name, found, why)
        return None

    def catch_up(self, problem: Problem) -> Repair | None:
        """For an error where one package calls a far older one: a release of the caller's time."""
        env = self._env
        for file, line in reversed(_FRAME.findall(problem.traceback)):
            caller = env.holder(file)
            if not (date := self._released(caller)):
                continue
            installed = env.installed[caller]
            uses = Uses(installed.code().text(installed.path_of(file)))
            for name in filter(self._movable, map(env.provider, uses.modules_at(int(line)))):
                spec = both(env.firm(name), env.pinned(name) if env.plan.request.strict else "")
                allowed = [r for r in self._releases.of(name) if admits(spec, str(r.version))]
                found, old = last_by(allowed, date), env.installed[name].version
                is_old = (self._released(name) or date) < date - _FAR_OLDER
                if found and is_old and found.version > old:
                    why = f"{caller} {installed.version} calls {name} {old}, which is far older"
                    return self._moved(name, found, f"{why}, and fails with {problem.detail}")
        return None

    def to_wheel(self, problem: Problem) -> Repair | None:
        """An sdist may compile for a Python that it never knew, and then fail to load."""
        env = self._env
        tied = {companion.name for companion in env.plan.recipe.packages.companions}
        names = (env.holder(file) for file, _ in reversed(_FRAME.findall(problem.traceback)))
        for name in filter(self._movable, dict.fromkeys(names)):
            installed = env.installed[name]
            if name in tied or not installed.compiled_here:
                continue
            spec = both(env.firm(name), env.pinned(name) if env.plan.request.strict else "")
            for found in self._releases.of(name):
                is_later = found.version > installed.version and admits(spec, str(found.version))
                if is_later and found.is_wheel:
                    why = f"{name} {installed.version}, compiled here, fails with {problem.detail}"
                    return self._moved(name, found, f"{why}, and {found.version} has a wheel")
        return None

    def _without(
        self, name: str, path: str, limit: str, has_fault: Callable[[Uses], bool]
    ) -> Release | None:
        top = Need(path.partition("/")[0].removesuffix(".py"))
        return self._nearest(
            name, limit, lambda code: code.has(top) and not has_fault(Uses(code.text(path)))
        )

    def _toward(self, name: str, other: str) -> str:
        """The side of its installed release on which the time of the other's lies."""
        own, its = self._released(name), self._released(other) or self._released("torch")
        version = self._env.installed[name].version.public
        return f"{'<' if own > its else '>'}{version}" if own and its else ""

    def _released(self, name: str) -> datetime.date | None:
        installed = self._env.installed.get(name)
        if not (installed and installed.from_index):
            return None
        same = (r for r in self._releases.of(name) if r.version.public == installed.version.public)
        return next((release.date for release in same), None)

    def _nearest(self, name: str, limit: str, test: Callable[[Code], bool]) -> Release | None:
        def passes(release: Release) -> bool:
            if time.monotonic() > self._deadline:
                raise EnvsolveError(f"the search of releases was ended after {_MOST_SECONDS} s")
            try:
                return test(Code(self._releases.files(release)))
            except UNREADABLE:
                return False

        spec = both(limit, self._env.firm(name))
        allowed = [r for r in self._releases.of(name) if admits(spec, str(r.version))]
        found = nearest(allowed, self._env.installed[name].version, passes, self._date)
        return found if found and self._installs(name, Code(self._releases.files(found))) else None

    def _installs(self, name: str, code: Code) -> bool:
        """An index may have lost what an old release requires, as PyPI has the old jaxlib."""
        for need in self._env.needed_by(name, code):
            spec, have = str(need.specifier), self._env.installed.get(need.name)
            if need.url or (have and admits(spec, have.version.public)):
                continue
            if not (is_part_of(need.name, name) or self._env.plan.request.strict):
                spec = re.sub(r"^==([\d.]+)$", r">=\1", spec)  # setup passes over such a pin
            if not any(admits(spec, str(r.version)) for r in self._releases.of(need.name)):
                return False
        return self._env.keeps_torch(code)

    def _moved(self, name: str, release: Release, why: str) -> Repair:
        version = release.version
        if version < self._env.installed[name].version:
            return Repair(f"{name}<={version}", why)
        return Repair(f"{name}>={version},<{version.major}.{version.minor + 1}", why)
