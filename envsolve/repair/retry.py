"""What a failed setup teaches about its plan, so that `install` can solve again and retry."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model.plan import Plan
from envsolve.model.request import Repair, Request
from envsolve.model.target import Target
from envsolve.model.versions import admits
from envsolve.repair import repairers as repair
from envsolve.repair.diagnosis import constraints
from envsolve.repair.diagnosis.findings import Finding
from envsolve.repair.diagnosis.repair import Parts, Situation
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.repairers import unbuilt

_OF_THE_MACHINE = ("out-of-memory", "disk-full", "network")  # no other release would fare better


class Retry(NamedTuple):
    limits: dict[str, str]  # specs to add to the request's own
    env: dict[str, str]
    why: str
    repairs: tuple[Repair, ...] = ()

    def applied_to(self, request: Request) -> Request:
        """A repair takes the place of an earlier one of the same package."""
        repairs = {repair.name_of(r): r for r in (*request.repairs, *self.repairs)}
        return replace(request.narrowed(self.limits), repairs=tuple(repairs.values()))


def after(
    plan: Plan, prefix: Path, findings: Sequence[Finding], jobs: int, tell: Callable[[str], None]
) -> Retry | None:
    """What to change after a run of setup. `findings` are those of its log, if it failed."""
    repairs = repair.for_setup(plan, prefix, findings[:1], tell)
    if not repairs and (change := next_try(findings, plan, jobs)):
        return change
    if not repairs and not any(found.cause in _OF_THE_MACHINE for found in findings):
        repairs = list(unbuilt.repairs(plan, prefix))
    why = "; ".join(f"with {r.requirement}, as {r.why}" for r in repairs)
    return Retry({}, {}, why, tuple(repairs)) if repairs else None


def next_try(findings: Iterable[Finding], plan: Plan, jobs: int) -> Retry | None:
    """The first constraint that the plan lacks, and that its GPUs and sources allow."""
    signatures, kb, tools = load_signatures(), Knowledge().checked(), plan.toolchain
    planned: Parts = {
        "python": tools.python,
        "torch": tools.torch,
        "torch_cuda": tools.torch_cuda,
        "cuda": tools.cuda,
        "compiler": tools.gcc or tools.msvc,
    }
    versions = {"gcc": tools.gcc, "msvc": tools.msvc, **{str(p): v for p, v in planned.items()}}
    target = Target(platform=plan.platform, gpus=plan.gpus)
    # What is installed is not known here, so a plan that may use it is not held to its sources.
    request = Request() if "system" in plan.sources else Request(sources=frozenset(plan.sources))
    situation = Situation(None, target, {}, kb, request=request)
    for found in findings:
        if found.cause == "out-of-memory" and jobs > 1:
            why = f"the compiler ran out of memory with {jobs} jobs, so {jobs // 2} will run"
            return Retry({}, {"MAX_JOBS": str(jobs // 2)}, why)
        seen = found.details | {name: version for name, version in versions.items() if version}
        known, entry = constraints.values(seen, kb), signatures.get(found.signature)
        for constraint in constraints.of(entry, known) if entry else ():
            new: Parts = {
                part: spec
                for part, spec in constraint.items()
                if part != "torch_cuda" and planned[part] and not admits(spec, planned[part])
            }
            if new and situation.repair(constraint):
                limits = ", ".join(part + spec for part, spec in new.items())
                why = f"{found.cause} at line {found.line} of the log, so it needs {limits}"
                return Retry({str(part): spec for part, spec in new.items()}, {}, why)
    return None
