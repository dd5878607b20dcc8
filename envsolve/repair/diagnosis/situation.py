"""The smallest change to a toolchain after which it obeys the solver's rules."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Part
from envsolve.model.plan import Gpu
from envsolve.model.project import Builds, Evidence, Extension, Hazard, Project, Statement
from envsolve.model.request import Request
from envsolve.model.target import Target
from envsolve.model.versions import admits, minor
from envsolve.solver import rules
from envsolve.solver.rules import RULES, Rule, Stage
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, Problem

Parts = Mapping[Part, str]
PARTS: tuple[Part, ...] = get_args(Part)  # the most costly to replace comes first
_STAGES: dict[Part, Stage] = {
    "python": "python",
    "torch": "torch",
    "torch_cuda": "torch",
    "cuda": "toolkit",
    "compiler": "compiler",
}
_GPU_RULES = (rules.torch_kernels, rules.toolkit_targets, rules.torch_knows_arch)
_ANY_EXTENSION = Project(root="", builds=Builds(extensions=(Extension(kind="setup", file=""),)))


class Move(NamedTuple):
    candidate: Candidate
    changed: tuple[Part, ...]


def version_of(part: Part, c: Candidate) -> str:
    """Return a part's version; nothing for a tool that the build does not need."""
    return {
        "python": c.python.version,
        "torch": c.build.version,
        "torch_cuda": c.build.cuda,
        "cuda": c.toolkit.version if c.toolkit else "",
        "compiler": c.compiler.version if c.compiler else "",
    }[part]


class Situation:
    """A toolchain that someone has, as far as it is known, and what it is to build.

    `target` lists the tools that are installed, those of `have` among them. `near` guesses at
    parts that are not known.
    """

    def __init__(
        self,
        project: Project | None,
        target: Target,
        have: Parts,
        kb: Knowledge,
        *,
        near: Parts | None = None,
        request: Request | None = None,
    ) -> None:
        self.project = project
        self.have = {part: version for part, version in have.items() if version}
        self.knows_gpu = bool(target.gpus)
        self.problem = Problem(
            _stating(project or _ANY_EXTENSION, {**(near or {}), **self.have}),
            target if target.gpus else replace(target, gpus=(_any_gpu(kb),)),
            request or Request(),
            kb,
        )
        if "pytorch" in self.problem.request.sources:  # conda would not replace a torch of pip's
            own = self.have.get("torch_cuda")
            builds = self.problem.builds
            self.problem.builds = [b for b in builds if b.origin != "conda-forge" or b.cuda == own]
        # Tools can be added from a conda environment beside the user's own.
        waived = (rules.one_environment, *(() if self.knows_gpu else _GPU_RULES))
        self.rules = [rule for rule in RULES if rule.check not in waived]

    def nearest(self, constraint: Parts | None = None, *, unpatched: bool = False) -> Move | None:
        """Return a toolchain inside `constraint` that keeps what it can, costliest first."""
        constraint = constraint or {}
        chosen = [*self.rules, *(_inside(part, spec) for part, spec in constraint.items())]
        if unpatched:
            chosen.append(Rule("unpatched", "compiler", _needs_patch))
        if not Search(self.problem, chosen).exists():
            return None
        changed = []
        for part in PARTS:
            options = [self._keeps(part)] if part in self.have else []
            options += [_installed(part)] if part in ("cuda", "compiler") else []
            kept = next((o for o in options if Search(self.problem, [*chosen, o]).exists()), None)
            chosen += [kept] if kept else []
            moves = kept is not options[0] if part in self.have else part in constraint
            if moves:
                changed.append(part)
        best = Search(self.problem, chosen).best()
        assert best
        return Move(best, tuple(part for part in changed if version_of(part, best)))

    def breaking(self, c: Candidate) -> list[Hazard]:
        """Return the repo's hazards that break its build with this toolchain."""
        p, toolchain = self.problem, self.problem.toolchain(c)
        return [h for h in p.project.builds.hazards if h.active and p.breaks_build(h, toolchain)]

    def _keeps(self, part: Part) -> Rule:
        same, here = _inside(part, f"=={self.have[part]}.*"), _installed(part)
        return same._replace(check=lambda p, c: same.check(p, c) or here.check(p, c))


def _inside(part: Part, spec: str) -> Rule:
    def check(_: Problem, c: Candidate) -> str | None:
        version = version_of(part, c)
        return None if not version or admits(spec, version) else f"{part} must be {spec}"

    return Rule(part, _STAGES[part], check)


def _installed(part: Part) -> Rule:
    def check(_: Problem, c: Candidate) -> str | None:
        tool = c.toolkit if part == "cuda" else c.compiler if part == "compiler" else None
        return f"{part} is not installed" if tool and not tool.installed else None

    return Rule(part, _STAGES[part], check)


def _needs_patch(p: Problem, c: Candidate) -> str | None:
    toolchain = p.toolchain(c)
    return next((h.file for h in p.hazards if p.breaks_build(h, toolchain)), None)


def _stating(project: Project, versions: Parts) -> Project:
    """Have the project state the user's versions first, so that the solver stays near them."""
    cuda = versions.get("torch_cuda") or versions.get("cuda")
    stated = {"python": versions.get("python"), "torch": versions.get("torch"), "cuda": cuda}
    statements = [
        Statement(name=name, spec=f"=={minor(v)}.*", strength="tested", evidence=Evidence("", 0))
        for name in ("python", "torch", "cuda")
        if (v := stated[name])
    ]
    uses_torch = project.needs.uses_torch or "torch" in versions
    statements += project.needs.statements
    needs = replace(project.needs, statements=tuple(statements), uses_torch=uses_torch)
    return replace(project, needs=needs)


def _any_gpu(knowledge: Knowledge) -> Gpu:
    """Return the GPU that most toolkits know, for the rules that are checked for each GPU."""
    sms = [sm for release in knowledge.cudas.values() for sm in release.sms]
    sm = max(knowledge.architectures, key=sms.count)
    return Gpu(f"sm_{sm}", sm)
