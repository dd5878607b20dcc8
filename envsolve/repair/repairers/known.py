"""Repairers for a failure that says what it needs, by itself or through its diagnosis."""

import re
from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.model.failures import Failure, ToolchainLimit
from envsolve.model.request import Repair, Request
from envsolve.model.requirements import FAMILY, name_of, spec_of
from envsolve.model.target import Target
from envsolve.model.versions import both, overlap, rules_out
from envsolve.repair.changes import toolchain_versions
from envsolve.repair.diagnosis import constraints
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.situation import Situation
from envsolve.repair.findings import Finding
from envsolve.repair.repairers import providers
from envsolve.repair.repairers.case import Case, user_of

_NAMES_A_PACKAGE = "names-its-package"  # the signature of an error that says what to install
_COMMAND = re.compile(r"""(?:[`'"]|: )pip3? install [\w-]+(?:[`'"]|$)""")  # not "pip install it"
_NO_MODULE = re.compile(r"No module named '([\w.]+)")


def meet_requirement(failure: Failure, case: Case) -> Iterator[Repair]:
    """Yield the requirement that a package declares, or that an `assert` of a version implies."""
    lines = [failure.requirement] if failure.kind == "conflict" else []
    if failure.kind == "error" and (asserted := case.uses(failure.file).asserted(failure.line)):
        module, version = asserted
        lines.append(case.installed.provider(module) + version)
    for line in case.installed.applying(lines):
        name = name_of(line)
        spec = both(spec_of(line), case.required(name))
        if failure.fatal and name not in FAMILY and case.allowed(name, spec):
            yield Repair(line, f"{user_of(failure)} requires it")


def follow_diagnosis(failure: Failure, case: Case) -> Iterator[Repair]:
    """Yield the packages that the failure's known cause calls for."""
    finding, recipe = _root_cause(failure, case), case.plan.recipe
    if finding is None:
        return
    for line in finding.conda:
        if recipe.manager == "conda" and line not in recipe.conda:
            yield Repair(line, finding.summary, conda=True)
    for line in _unmet(finding, case):
        name = name_of(line)
        if _doubt(finding, name, case) or not overlap(spec_of(line), case.firm(name)):
            continue
        # The error that blames a release may be the one that the package's absence gives too.
        if spec_of(line) and failure.kind != "diagnosed" and name not in case.distributions:
            yield Repair(line, f"{user_of(failure)} needs {name}, which is not installed")
        else:
            yield Repair(line, finding.summary)


def suggest(failure: Failure, case: Case) -> Iterator[Finding]:
    """Yield the packages that an error names, and that may not be what the code needs."""
    if finding := _root_cause(failure, case):
        for line in _unmet(finding, case):
            if doubt := _doubt(finding, name_of(line), case):
                yield providers.suggestion(doubt, line)


def _root_cause(failure: Failure, case: Case) -> Finding | None:
    """Diagnose a fatal failure. A log's later findings mostly follow from its first."""
    is_secondary = failure.kind == "diagnosed" and failure != case.failures[0]
    return case.finding(failure) if failure.fatal and not is_secondary else None


def _unmet(finding: Finding, case: Case) -> Iterator[str]:
    for line in finding.requirements:
        for plain in case.installed.applying([line]):
            have = case.distributions.get(name_of(plain))
            is_met = have and not rules_out(spec_of(plain), have.version)
            if not is_met and name_of(plain) not in FAMILY:
                yield line if " @ " in line or "[" in line else plain


def _doubt(finding: Finding, name: str, case: Case) -> str:
    """Return why the package that an error names may not be the one that the code needs."""
    if finding.signature == _NAMES_A_PACKAGE and not _COMMAND.search(finding.text):
        is_named = case.names.knows(name) or name in map(name_of, case.declared + case.mentioned)
        if not is_named:
            return f"An error says to install {name}, and nothing else names that package"
    missing = _NO_MODULE.search(finding.text)
    if missing and (own := providers.may_be_own(missing[1], case)):
        return f"{missing[1]} is missing, and may be the authors' own, as {own}"
    return ""


def limit_toolchain(failure: Failure, case: Case) -> Iterator[ToolchainLimit]:
    """Yield the limits of a log's cause that the plan lacks, and its GPUs and sources allow."""
    finding = case.finding(failure) if failure.kind == "diagnosed" else None
    signature = load_signatures().get(finding.signature) if finding else None
    if not (finding and signature):
        return
    plan, tools, kb = case.plan, case.plan.toolchain, Knowledge().checked()
    planned = toolchain_versions(plan)
    versions = planned | {"torch_cuda": tools.torch_cuda, "gcc": tools.gcc, "msvc": tools.msvc}
    seen = finding.details | {name: version for name, version in versions.items() if version}
    # What is installed is not known here, so a plan that may use it is not held to its sources.
    request = Request() if "system" in plan.sources else Request(sources=frozenset(plan.sources))
    target = Target(platform=plan.platform, gpus=plan.gpus)
    situation = Situation(None, target, {}, kb, request=request)
    for constraint in constraints.of(signature, constraints.values(seen, kb)):
        unmet = [(p, spec) for p, spec in constraint.items() if rules_out(spec, planned.get(p, ""))]
        if unmet and situation.nearest(constraint):
            why = f"line {finding.line} of the log shows {finding.cause}"
            yield ToolchainLimit(tuple(unmet), why)
