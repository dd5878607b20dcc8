"""Reading the machine and the repo, and solving for them."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from envsolve import host, solver
from envsolve.kb import Knowledge
from envsolve.model.plan import Plan
from envsolve.model.project import Project
from envsolve.model.request import Request
from envsolve.model.target import Target
from envsolve.model.values import without_positions
from envsolve.model.versions import minor
from envsolve.output.patches import make_patches
from envsolve.probe.files import fingerprint
from envsolve.scanning import scan, select
from envsolve.scanning.builds.jit import reread_jit
from envsolve.scanning.source import locate
from envsolve.solver.compat import with_compat

Repo = Project | str | os.PathLike[str]


class SolverInputs(NamedTuple):
    """Everything that the solver is given, in the order that it takes it."""

    project: Project
    target: Target
    request: Request
    kb: Knowledge


def gather(repo: Repo, request: Request) -> SolverInputs:
    """Read the machine and scan the repo."""
    kb = Knowledge().checked()
    target = host.probe(kb, request)
    if isinstance(repo, Project):
        request = request.within(Path(repo.root))
        project = select(repo, request)
    else:
        root, named = locate(repo, None)
        request = request.within(root)
        project = scan(root / named, entry=request.entry, extra=request.extra, skip=request.skip)
    request = replace(request, gpu=host.gpu_flags(kb, request.gpu), platform=target.platform)
    return SolverInputs(project, target, request, kb)


def source_of(plan: Plan) -> Path:
    """Return the folder or file that gave a plan, for solving it again."""
    return Path(plan.repo, plan.named_file)


def needs_of(project: Project) -> str:
    """Return a digest of what a repo needs, wherever it lies and whenever it is read."""
    bare = replace(project, root="", date=None, date_basis="", changed_uses=())
    fields = msgspec.to_builtins(bare, order="deterministic")
    del fields["changed_uses"]  # they ask nothing of the environment
    return fingerprint(without_positions(fields))


def plan_for(inputs: SolverInputs) -> Plan:
    """Solve; then read JIT arguments again where they depend on a patch or on the toolchain."""
    plan = with_compat(solver.solve(*inputs), inputs.project, inputs.kb)
    plan = replace(plan, scanned=needs_of(inputs.project))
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
