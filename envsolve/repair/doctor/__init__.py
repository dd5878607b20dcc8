"""What is wrong with an environment, and the smallest change that repairs it."""

import contextlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from envsolve import output, scanning
from envsolve.kb import Knowledge
from envsolve.model.plan import Plan
from envsolve.output import plans
from envsolve.repair.doctor.machine import read_machine
from envsolve.repair.doctor.verdict import Verdict, judge
from envsolve.repair.findings import Finding
from envsolve.setup.consistency import Installed
from envsolve.setup.entering import entered
from envsolve.setup.environment import Environment, environment_of

_CAUSES = {"drift": "drift", "conflict": "conflicting-requirements"}


def of_shell(repo: str | None, gpus: list[str]) -> Verdict:
    kb = Knowledge().checked()
    project = None if repo is None else scanning.scan(repo)
    with _entering(_without_envsolve()):
        return judge(read_machine(kb, gpus), project, kb)


def of_plan(place: Path, gpus: list[str], env: str | None, prefix: Path | None) -> Verdict | None:
    """Judge the plan's environment. Returns None if none was named, and the place has none."""
    is_named = bool(env or prefix)
    if not (is_named or (place.is_dir() and plans.find_plan(plans.nearest(place)))):
        return None
    folder = plans.plan_folder(place, env)
    found = environment_of(folder, prefix)
    if not (is_named or found.real.is_dir()):
        return None
    kb, plan = Knowledge().checked(), output.read_plan(folder)
    with _entering(entered(plan, folder, found)):
        machine = read_machine(kb, gpus or [f"sm_{gpu.sm}" for gpu in plan.gpus])
    verdict = judge(machine, scanning.scan(plan.repo), kb)
    flags = [*(["--env", env] if env else []), *(["--prefix", str(prefix)] if prefix else [])]
    return _drifted(verdict, plan, found, flags)


def _drifted(verdict: Verdict, plan: Plan, environment: Environment, flags: list[str]) -> Verdict:
    """Add how the packages have left the plan's limits. `flags` name the environment."""
    problems = Installed(plan, environment.sites, environment.state).failures()
    fix = shlex.join(["envsolve", "install", plan.repo, *flags])
    found = [
        Finding(cause=_CAUSES[problem.kind], summary=problem.detail, fix=fix)
        for problem in problems
        if problem.fatal
    ]
    return replace(
        verdict,
        ok=verdict.ok and not found,
        findings=(*found, *verdict.findings),
        notes=(*verdict.notes, *(p.detail for p in problems if not p.fatal)),
        environment={"prefix": str(environment.prefix), **verdict.environment},
    )


@contextlib.contextmanager
def _entering(variables: Mapping[str, str]) -> Iterator[None]:
    """Replace this process's variables, for the length of the block."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _without_envsolve() -> dict[str, str]:
    """Return the variables without envsolve's own folder, which uvx puts first on PATH."""
    variables, own = dict(os.environ), os.path.dirname(sys.executable)
    is_activated = sys.prefix in (variables.get("VIRTUAL_ENV"), variables.get("CONDA_PREFIX"))
    has_framework = any(map(importlib.util.find_spec, ("torch", "jax", "tensorflow")))
    if sys.prefix != sys.base_prefix and not (is_activated or has_framework):
        variables["PATH"] = os.pathsep.join(f for f in os.get_exec_path() if f != own)
    return variables
