"""What a failed build teaches about its plan, so that `install` can solve again and retry."""

from collections.abc import Iterable
from typing import NamedTuple

from envsolve.api import Flags
from envsolve.diagnosis import cures
from envsolve.diagnosis.findings import Finding
from envsolve.diagnosis.mending import Parts, Situation
from envsolve.diagnosis.signatures import load_signatures
from envsolve.plan import Plan
from envsolve.solver.space import Facts
from envsolve.target import Options, Target
from envsolve.versions import admits


class Remedy(NamedTuple):
    flags: Flags  # limits to add to the plan's own
    env: dict[str, str]
    why: str


def remedy(findings: Iterable[Finding], plan: Plan, jobs: int) -> Remedy | None:
    """The first cure that the plan does not have already, and that its GPUs and sources allow."""
    signatures, facts, tools = load_signatures(), Facts(), plan.toolchain
    planned: Parts = {
        "python": tools.python,
        "torch": tools.torch,
        "torch_cuda": tools.torch_cuda,
        "cuda": tools.cuda,
        "compiler": tools.gcc or tools.msvc,
    }
    versions = {str(part): v for part, v in planned.items()} | {
        "gcc": tools.gcc,
        "msvc": tools.msvc,
    }
    target = Target(platform=plan.platform, gpus=plan.gpus)
    # What is installed is not known here, so a plan that may use it is not held to its sources.
    options = Options() if "system" in plan.sources else Options(sources=frozenset(plan.sources))
    situation = Situation(None, target, {}, facts, options=options)
    for found in findings:
        if found.cause == "out-of-memory" and jobs > 1:
            why = f"the compiler ran out of memory with {jobs} jobs, so {jobs // 2} will run"
            return Remedy({}, {"MAX_JOBS": str(jobs // 2)}, why)
        seen = found.details | {name: version for name, version in versions.items() if version}
        for cure in cures.cures(signatures[found.signature], cures.values(seen, facts.knowledge)):
            new: Parts = {
                part: spec
                for part, spec in cure.items()
                if part != "torch_cuda" and planned[part] and not admits(spec, planned[part])
            }
            if new and situation.mend(cure):
                limits = ", ".join(part + spec for part, spec in new.items())
                why = f"{found.cause} at line {found.line} of the log, so it needs {limits}"
                return Remedy(_flags(new), {}, why)
    return None


def _flags(specs: Parts) -> Flags:
    flags = Flags()
    for part in ("python", "torch", "cuda", "compiler"):
        if part in specs:
            flags[part] = specs[part]
    return flags
