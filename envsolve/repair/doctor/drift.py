"""How a plan's environment has moved out of the plan's limits since it was set up."""

import shlex

from msgspec.structs import replace

from envsolve.model.plan import Plan
from envsolve.repair.doctor.verdict import Verdict
from envsolve.repair.findings import Finding
from envsolve.setup.consistency import Installed
from envsolve.setup.environment import Environment

_CAUSES = {"drift": "drift", "conflict": "conflicting-requirements"}


def with_drift(verdict: Verdict, plan: Plan, environment: Environment, flags: list[str]) -> Verdict:
    """Add the drift to a verdict. `flags` name this environment to `envsolve install`."""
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
