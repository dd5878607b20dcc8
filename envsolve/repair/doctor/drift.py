"""How a plan's environment has moved out of the plan's limits since it was set up."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from envsolve.model.plan import Plan
from envsolve.repair.doctor.verdict import Verdict
from envsolve.repair.findings import Finding
from envsolve.setup.consistency import Installed

_CAUSES = {"drift": "drift", "conflict": "conflicting-requirements"}


def with_drift(verdict: Verdict, plan: Plan, prefix: Path, flags: list[str]) -> Verdict:
    """`flags` are those that name this environment to `envsolve install`."""
    sites = [*prefix.glob("lib/python3*/site-packages"), *prefix.glob("Lib/site-packages")]
    problems = Installed(plan, sites, prefix / "envsolve").failures()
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
        environment={"prefix": str(prefix), **verdict.environment},
    )
