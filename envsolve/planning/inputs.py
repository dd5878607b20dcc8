"""Reading the machine and the repo, and solving for them."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from envsolve import host, solver
from envsolve.kb import Knowledge
from envsolve.model import specs
from envsolve.model.errors import InputError
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Companion, Packages
from envsolve.model.project import Evidence, Needs, Project, Statement
from envsolve.model.request import Request
from envsolve.model.requirements import FAMILY, name_of
from envsolve.model.target import Target
from envsolve.model.values import without_positions
from envsolve.model.versions import minor
from envsolve.output.patches import make_patches
from envsolve.planning import joining, together
from envsolve.probe.files import fingerprint
from envsolve.scanning import scan, select
from envsolve.scanning.builds.jit import reread_jit
from envsolve.scanning.source import locate
from envsolve.solver.compat import with_compat
from envsolve.solver.packages.requirements import applies, parse_line, to_line

Repo = Project | str | os.PathLike[str]


class SolverInputs(NamedTuple):
    """Everything that the solver is given, in the order that it takes it."""

    project: Project
    target: Target
    request: Request
    kb: Knowledge


def gather(repo: Repo, request: Request, workdir: Path | None = None) -> SolverInputs:
    """Read the machine and scan the repos. Those of `--with URL` are cloned into `workdir`."""
    kb = Knowledge().checked()
    target = host.probe(kb, request)
    root, named = (Path(repo.root), "") if isinstance(repo, Project) else locate(repo, None)
    request = request.within(root).adding(request.added, request.editable)
    if isinstance(repo, Project):
        project = select(repo, request)
    elif request.with_ and not (named or request.entry or specs.holds_a_repo(root)):
        asked = tuple(parse_line(x) for x in request.with_packages if name_of(x) != "torch")
        project = Project(root=str(root), needs=Needs(requirements=asked))
    else:
        project = scan(root / named, entry=request.entry, extra=request.extra, skip=request.skip)
    others = (_other(root, place, workdir) for place in request.other_repos)
    project = joining.joined([_with_torch(project, request), *others])
    request = replace(request, gpu=host.gpu_flags(kb, request.gpu), platform=target.platform)
    return SolverInputs(project, target, request, kb)


def _other(root: Path, place: str, workdir: Path | None) -> Project:
    project = scan(place if specs.is_url(place) else root / place, workdir=workdir)
    if project.root == str(root):
        raise InputError(f"--with {place} is in the repo's own folder", "Name another repo.")
    if not specs.holds_a_repo(Path(project.root)) and not project.reach.files:
        raise InputError(f"--with {place} holds no repo", "Name a paper's folder, or its git URL.")
    return project


def _with_torch(project: Project, request: Request) -> Project:
    """Put what the user asks of torch and its family before what the repo states."""
    needs = project.needs
    for need in map(parse_line, request.added):
        evidence = Evidence("your request", 1)
        if need.name == "torch" and need.spec:
            own = Statement(name="torch", spec=need.spec, strength="enforced", evidence=evidence)
            needs = replace(needs, statements=(own, *needs.statements))
        elif need.name in FAMILY[1:] and need.spec:
            needs = replace(
                needs, requirements=(replace(need, evidence=evidence), *needs.requirements)
            )
    return project if needs is project.needs else replace(project, needs=needs)


def source_of(plan: Plan) -> Path:
    """Return the folder or file that gave a plan, for solving it again."""
    return Path(plan.repo, plan.named_file)


def needs_of(project: Project) -> str:
    """Return a digest of what a repo needs, wherever it lies and whenever it is read."""
    if isinstance(project, joining.Joint):
        return fingerprint(list(map(needs_of, project.parts)))
    bare = replace(project, root="", date=None, date_basis="", changed_uses=())
    fields = msgspec.to_builtins(bare, order="deterministic")
    del fields["changed_uses"]  # they ask nothing of the environment
    return fingerprint(without_positions(fields))


def with_packages(plan: Plan, packages: Packages) -> Plan:
    recipe = replace(plan.recipe, packages=packages)
    return replace(plan, recipe=recipe, digest=recipe.digest())


def _with_lock(plan: Plan, project: Project) -> Plan:
    """Add the pins of the authors' lock, and the overrides that it was solved with."""
    holds = partial(applies, platform=plan.platform, python=plan.python)
    moved = {deviation.name for deviation in plan.deviations}
    kept = (one for one in project.locked if holds(one.marker) and one.name not in moved)
    pins = (f"{one.name}=={one.version}" for one in kept)
    overrides = (n for n in project.needs.overrides if holds(n.marker) and n.name not in moved)
    packages = replace(
        plan.recipe.packages,
        locked=tuple(sorted(pins)) if plan.request.prefer == "faithful" else (),
        overrides=tuple(sorted(to_line(need) for need in overrides if not need.url)),
    )
    return plan if packages == plan.recipe.packages else with_packages(plan, packages)


def _with_editables(plan: Plan) -> Plan:
    def linked(one: Companion) -> Companion:
        install = one.install and replace(one.install, editable=True)
        return replace(one, install=install, editable=not install)

    packages = plan.recipe.packages
    companions = (linked(c) if c.name in plan.request.editable else c for c in packages.companions)
    return with_packages(plan, replace(packages, companions=tuple(companions)))


def plan_for(inputs: SolverInputs) -> Plan:
    project = inputs.project
    plan = _together(inputs, project) if isinstance(project, joining.Joint) else _alone(inputs)
    plan = _with_editables(plan) if plan.request.editable else plan
    return replace(_with_lock(plan, project), scanned=needs_of(project))


def _together(inputs: SolverInputs, joint: joining.Joint) -> Plan:
    """Choose the versions for all repos at once; then each one's builds and patches for those."""
    request = inputs.request
    requests = [request, *(replace(request, entry=(), extra=(), skip=()) for _ in joint.parts[1:])]
    each = [
        inputs._replace(project=p, request=r) for p, r in zip(joint.parts, requests, strict=True)
    ]
    joining.check_clashes(joint, [solver.solve(*one) for one in each], request)
    shared = solver.solve(*inputs)
    held = (one._replace(request=one.request.narrowed(limits_of(shared))) for one in each)
    return together.plan(joint, shared, list(map(_alone, held)))


def limits_of(plan: Plan) -> dict[str, str]:
    """Return the specs that hold a plan's toolchain, from the part that matters most."""
    limits = {"torch": f"=={plan.torch.version}"} if plan.torch else {}
    limits["python"] = f"=={plan.python}.*"
    if plan.toolkit:
        limits["cuda"] = f"=={plan.toolkit.version}.*"
    if plan.compiler:
        limits["compiler"] = f"=={plan.compiler.version}.*"
    return limits


def _alone(inputs: SolverInputs) -> Plan:
    """Solve; then read JIT arguments again where they depend on a patch or on the toolchain."""
    plan = with_compat(solver.solve(*inputs), inputs.project, inputs.kb)
    in_python = [hazard for hazard in plan.recipe.patched if hazard.file.endswith(".py")]
    jit = [e for e in inputs.project.builds.extensions if e.built and e.is_jit]
    if not any(in_python or not extension.jit for extension in jit):
        return plan
    patches = make_patches(Path(plan.repo), in_python, plan.toolchain, inputs.kb.hazards)
    planned: dict[str, object] = {}
    if torch := plan.torch:
        planned = {"torch": minor(torch.version), "cuda": torch.cuda, "torch_cuda": torch.cuda}
    if plan.toolkit:
        planned["cuda"] = plan.toolkit.version
    if len({gpu.sm for gpu in plan.gpus}) == 1:
        planned["sm"] = divmod(plan.gpus[0].sm, 10)
    calls, files, warnings = reread_jit(
        inputs.project, {p.path: p.result for p in patches}, planned
    )
    recipe = replace(plan.recipe, jit=calls, jit_files=files)
    return replace(plan, recipe=recipe, warnings=(*plan.warnings, *warnings))
