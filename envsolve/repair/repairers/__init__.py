"""From what the start check found to the packages that would repair it."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.index.archives import UNREADABLE
from envsolve.index.releases import Releases
from envsolve.model.files import decode
from envsolve.model.plan import Plan
from envsolve.model.request import Repair
from envsolve.model.specs import both, overlap
from envsolve.model.versions import admits
from envsolve.repair import diagnosis
from envsolve.repair.repairers import report
from envsolve.repair.repairers.code import Need
from envsolve.repair.repairers.environment import TORCH_FAMILY, Environment, requirements
from envsolve.repair.repairers.moves import Moves
from envsolve.repair.repairers.providers import Providers, suggestion
from envsolve.repair.repairers.report import Problem
from envsolve.repair.repairers.uses import Uses

_IN_CODE = re.compile(r"(Attribute|Key|Name|Runtime|Syntax|Type|Value)Error:")
_NAMES_A_PACKAGE = "names-its-package"  # the signature of an error that says what to install
_COMMAND = re.compile(r"""(?:[`'"]|: )pip3? install [\w-]+(?:[`'"]|$)""")  # not "pip install it"
_NO_MODULE = re.compile(r"No module named '([\w.]+)")
_KEYWORD = re.compile(r"TypeError: .* got an unexpected keyword argument '(\w+)'")


def for_setup(
    plan: Plan, prefix: Path, findings: Iterable[diagnosis.Finding], tell: Callable[[str], None]
) -> list[Repair]:
    """New repairs for the start check in `prefix` or, if setup never got there, for its log."""
    if plan.recipe.offline:
        return []
    env, problems = Environment(plan, prefix), report.problems(prefix, plan.digest)
    search = _Search(env, Releases(plan), tell)
    found = _for_start(problems, search, tell) if problems else search.for_findings(findings)
    tried = {repair.requirement for repair in plan.request.repairs}
    return [repair for repair in found if repair.requirement not in tried]


def _for_start(
    problems: Sequence[Problem], search: "_Search", tell: Callable[[str], None]
) -> Iterable[Repair]:
    problems = [search.with_owner(problem) for problem in problems]
    found: dict[str, Repair] = {}
    seen = set()
    for problem in problems:
        key = (problem.module, problem.name, problem.requirement, problem.module or problem.detail)
        # What a package does once it has moved is for the next check to show.
        if key in seen or {problem.owner, problem.importer} & found.keys():
            continue
        seen.add(key)
        try:
            for repair in search.repairs(problem, problems):
                found.setdefault(name_of(repair), repair)
        except UNREADABLE as error:
            tell(f"warning: not repaired: {problem.detail}: {error}")
    return found.values()


def name_of(repair: Repair) -> str:
    name = re.split(r"[^\w.-]", repair.requirement)[0]
    return f"conda {name}" if repair.conda else name


class _Search:
    def __init__(self, env: Environment, releases: Releases, tell: Callable[[str], None]) -> None:
        self._env, self._releases, self._tell = env, releases, tell
        self._moves, self._providers = Moves(env, releases), Providers(env, releases)

    def with_owner(self, problem: Problem) -> Problem:
        """A release may have dropped a whole module, as setuptools did pkg_resources."""
        known = self._providers.known(problem.module) if not problem.owner else None
        is_there = known and known.name in self._env.installed
        return replace(problem, owner=known.name) if known and is_there else problem

    def repairs(self, problem: Problem, others: Sequence[Problem]) -> list[Repair]:
        found = None
        if problem.kind == "missing-module":
            found = self._providers.repair(problem)
            if not (found or problem.owner):
                if problem.fatal and (text := self._providers.suggestion(problem)):
                    self._tell(f"warning: {text}")
                if self._providers.may_be_own(problem):
                    return []
        if problem.kind in ("missing-module", "missing-name") and not found:
            alike = (p for p in others if p.owner == problem.owner and p.module and p.fatal)
            needs = [Need(p.module, p.name) for p in (problem, *alike)]
            # A module may outlive its names as an empty shell.
            needs += () if problem.name else sorted(self._uses(problem).names_in(problem.module))
            found = self._moves.repair(problem, tuple(dict.fromkeys(needs)))
        elif problem.kind == "conflict" and problem.fatal:
            found = self._conflict(problem)
        elif problem.kind == "error":
            found = self._keyword(problem) or self._asserted(problem)
        if found or not problem.fatal:
            return [found] if found else []
        log = io.BytesIO((problem.traceback or problem.detail).encode(errors="replace"))
        findings = diagnosis.diagnose(log).findings[:1]
        known = list(self.for_findings(findings))
        if known or any(finding.cause == "python-mismatch" for finding in findings):
            return known  # another Python is a limit on the toolchain, which `retry` sets
        is_in_code = problem.kind == "error" and _IN_CODE.match(problem.detail)
        if is_in_code:
            found = self._moves.catch_up(problem) or self._moves.past_error(problem)
        found = found or self._moves.to_wheel(problem)
        return [found] if found else []

    def for_findings(self, findings: Iterable[diagnosis.Finding]) -> Iterator[Repair]:
        """The packages that a log's causes call for, as far as the plan can take them."""
        env, plan = self._env, self._env.plan
        for found in findings:
            for line in found.conda if plan.recipe.manager == "conda" else ():
                if line not in plan.recipe.conda:
                    yield Repair(line, found.summary, conda=True)
            for r in requirements(found.requirements):
                spec, have = str(r.specifier), env.installed.get(r.name)
                stated = env.pinned(r.name) if plan.request.strict else ""
                if (have and admits(spec, str(have.version))) or r.name in TORCH_FAMILY:
                    continue
                if doubt := self._doubt(found, r.name):
                    self._tell(f"warning: {suggestion(doubt, str(r))}")
                elif overlap(spec, env.firm(r.name), stated):
                    yield Repair(str(r), found.summary)

    def _doubt(self, found: diagnosis.Finding, name: str) -> str:
        """Why the package that a log names may not be the one that the code needs."""
        in_prose = found.signature == _NAMES_A_PACKAGE and not _COMMAND.search(found.text)
        if in_prose and not self._providers.is_vouched_for(name):
            return f"An error says to install {name}, and nothing else names that package"
        missing = _NO_MODULE.search(found.text)
        problem = Problem(kind="missing-module", module=missing[1] if missing else "")
        if missing and (own := self._providers.may_be_own(problem)):
            return f"{missing[1]} is missing, and may be the authors' own, as {own}"
        return ""

    def _uses(self, problem: Problem) -> Uses:
        path = Path(self._env.plan.repo, problem.file)
        return Uses(decode(path.read_bytes()) if path.is_file() else "")

    def _conflict(self, problem: Problem) -> Repair | None:
        env = self._env
        for r in requirements([problem.requirement]):
            stated = env.pinned(r.name) if env.plan.request.strict else ""
            others = env.required(r.name) if r.name in env.installed else ""
            spec = both(str(r.specifier), env.firm(r.name), stated, others)
            releases = [] if r.name in TORCH_FAMILY else self._releases.of(r.name)
            if any(admits(spec, str(release.version)) for release in releases):
                return Repair(f"{r.name}{r.specifier}", f"{problem.user} requires it")
        return None

    def _keyword(self, problem: Problem) -> Repair | None:
        keyword = _KEYWORD.search(problem.traceback or problem.detail)
        need = keyword and self._uses(problem).call_with(keyword[1], problem.line)
        owner = self._env.provider(need.module) if need else ""
        return self._moves.repair(replace(problem, owner=owner), (need,)) if need else None

    def _asserted(self, problem: Problem) -> Repair | None:
        """Code that asserts a version requires it, as a line of metadata would."""
        asserted = self._uses(problem).version_asserted(problem.line)
        if asserted and problem.fatal and (name := self._env.provider(asserted[0])):
            return self._conflict(replace(problem, requirement=name + asserted[1]))
        return None
