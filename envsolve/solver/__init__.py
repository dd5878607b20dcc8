"""Choosing the toolchain. Nothing here touches the disk, the network or another process."""

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model.errors import NoSolution
from envsolve.model.plan import Compiler, Framework, Patch, Plan, Toolkit, Torch
from envsolve.model.project import Project
from envsolve.model.request import Request
from envsolve.model.target import Target
from envsolve.model.versions import named_versions, parse
from envsolve.solver import conflict, explain, parts, recipe
from envsolve.solver.frameworks import lines
from envsolve.solver.rules import RULES, companions
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, Problem


def solve(project: Project, target: Target, request: Request, kb: Knowledge) -> Plan:
    """Return the best plan that obeys every rule. Raises NoSolution, with why, if none does."""
    old = dict(project.reach.python_2)
    if old and old.keys() >= set(project.reach.entries):
        raise NoSolution(
            (f"{next(iter(old.values()))} is Python 2, and envsolve plans only for Python 3",),
            (
                "convert the repo, as with `2to3 -w .`, and check each `/` between whole numbers",
                "pass --entry with a script that is Python 3",
            ),
        )
    problem = Problem(project, target, request, kb)
    return _plan(problem, _best(problem))


def why_not(
    project: Project, target: Target, request: Request, kb: Knowledge, name: str, spec: str
) -> tuple[str, ...]:
    """Say why the plan does not have `name` (python, torch, cuda or compiler) inside `spec`."""
    problem = Problem(project, target, request, kb)
    return explain.why_not(problem, _best(problem), name, spec)


def _best(p: Problem) -> Candidate:
    best, request = Search(p).best(), p.request
    if best is None and not (request.strict or request.torch or request.python or request.cuda):
        # The machine itself rules a companion out. That is a refusal only if an entry needs it.
        best = Search(p, [rule for rule in RULES if rule.check is not companions]).best()
    if best is None:
        raise NoSolution(
            conflict.clashing_facts(p), (*conflict.ways_out(p), *parts.builds_to_skip(p))
        )
    stated, newest = p.stated("torch"), max(p.kb.torches, key=parse)
    if (
        stated
        and best.build.version
        and not request.torch
        and not any(stated.admits(version) for version in p.kb.torches)
        and all(parse(version) >= parse(newest) for version in named_versions(stated.spec))
    ):
        raise NoSolution(
            (
                f"{stated.evidence} asks for torch{stated.spec}",
                f"the knowledge base ends at torch {newest}; `envsolve kb update` adds newer ones",
            ),
            (f"pass --torch {best.build.version}: that gives {conflict.describe(p, best)}",),
        )
    return best


def _frameworks(p: Problem, c: Candidate) -> tuple[Framework, ...]:
    found = [lines.framework(pick) for pick in p.stack(c).picks]
    if c.build.version:
        found.append(Framework("torch", c.build.version, c.build.cuda))
    return tuple(sorted(found, key=lambda framework: p.wanted.index(framework.name)))


def _plan(p: Problem, c: Candidate) -> Plan:
    toolchain = p.toolchain(c)
    patched = tuple(
        hazard
        for hazard in p.project.builds.hazards
        if hazard.active and hazard.remedy == "patch" and p.breaks_build(hazard, toolchain)
    )
    chosen = p.packages.choose(
        toolchain,
        as_of=p.date if p.request.prefer == "faithful" else p.request.as_of,
        pins=recipe.pins_for(p, c),
        picks=[pick for pick in p.stack(c).picks if pick.goal in p.frameworks.planned],
    )
    probe = p.probe(c)
    steps = recipe.recipe_for(p, c, chosen.packages, patched)
    steps = replace(steps, starts=p.project.reach.starts, python_path=p.project.needs.python_path)
    why, env = explain.reasons(p, c), recipe.variables(p, c)
    warnings = (*explain.warnings(p, c, chosen.packages.conda), *chosen.warnings)
    torch = Torch(c.build.version, c.build.cuda, c.build.origin) if c.build.version else None
    return Plan(
        platform=p.target.platform,
        gpus=p.target.gpus,
        python=c.python.version,
        torch=torch,
        frameworks=_frameworks(p, c),
        toolkit=Toolkit(c.toolkit.version, c.toolkit.origin) if c.toolkit else None,
        compiler=Compiler(c.compiler.release.name, c.compiler.label) if c.compiler else None,
        arch_list=toolchain.archs,
        min_driver=p.min_driver(c),
        env=env,
        patches=tuple(dict.fromkeys(Patch(hazard.kind, hazard.file) for hazard in patched)),
        deviations=(*explain.deviations(p, c), *chosen.deviations),
        reasons=tuple(f"{part}: {reason}" for part, reason in why.items()),
        why=why,
        entries=p.project.reach.entries,
        builds=parts.builds(p.project, steps),
        packages=parts.packages(steps),
        left_out=parts.left_out(p, steps, env, chosen.left_out),
        warnings=tuple(dict.fromkeys(warnings)),
        computed=p.project.needs.computed,
        evidence="proven" if probe and probe.built else "inferred",
        request=p.request,
        flags=tuple(p.request.words()),
        sources=tuple(sorted(p.request.sources)),
        digest=steps.digest(),
        repo=p.project.root,
        named_file=p.project.named_file,
        repo_date=p.project.date,
        repo_date_basis=p.project.date_basis,
        # What was only read from this machine would make the plan differ on the next.
        toolchain=replace(toolchain, glibc=p.request.glibc, driver=p.request.driver),
        recipe=steps,
    )
