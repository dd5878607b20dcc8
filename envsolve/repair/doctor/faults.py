"""Holding a toolchain against the solver's rules and the repo's code, and naming each fault."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.hazards import accepted, chosen_archs, explain, nvcc_knows
from envsolve.kb.schema.toolchain import TorchBuild
from envsolve.model.project import Hazard
from envsolve.model.target import InstalledCompiler
from envsolve.model.versions import admits, parse
from envsolve.probe.gpu_code import arch_name, runs, sm_of
from envsolve.repair.diagnosis.situation import Situation
from envsolve.repair.doctor.machine import ActiveMachine
from envsolve.solver import rules
from envsolve.solver.space import Candidate, CompilerChoice, Problem, PythonChoice, ToolkitChoice

_CAUSES: dict[rules.Check, str] = {
    rules.python_source: "python-headers-missing",
    rules.torch_kernels: "no-kernel-image",
    rules.torch_knows_arch: "arch-unknown-to-torch",
    rules.driver: "driver-too-old",
    rules.glibc: "glibc-too-old",
    rules.toolkit_matches_torch: "cuda-torch-mismatch",
    rules.library_headers: "cuda-headers-missing",
    rules.compiler_accepts_nvcc: "msvc-stl-mismatch",
    rules.companions: "companion-mismatch",
    rules.torch_headers: "torch-too-old",
}
# The rules that read nothing of torch, and the one that reads only what torch says of itself.
_OF_TOOLS = (rules.toolkit_targets, rules.nvcc_accepts_compiler, rules.compiler_accepts_nvcc)
_OF_CXX = (rules.torch_accepts_compiler, rules.cxx_standard)
# The repo's hazards are reported one by one, with those that a patch repairs; so are frameworks.
_ELSEWHERE = (
    rules.sources_compile,
    *(rules.framework_exists, rules.framework_fits, rules.framework_libraries),
)
ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
_HAZARD_CAUSES = {
    "host-math": "msvc-host-math",
    "exact-cuda-match": "cuda-torch-mismatch",
    "needs-gpu-at-build": "no-gpu-at-build",
    "submodule": "third-party-headers-missing",
}
_NUMBERED = re.compile(r"\d\d?\.\d[af]?(\+PTX)?")
_NAMED = re.compile(r"(?!sm|compute)[A-Z][A-Za-z+]+")  # torch also takes "Ampere"


class Fault(NamedTuple):
    cause: str
    summary: str


def candidate(machine: ActiveMachine, p: Problem, compiler: InstalledCompiler | None) -> Candidate:
    """Return the machine as the solver would list it, less tools that the knowledge lacks."""
    python, toolkit = machine.python, machine.toolkit
    torch = python.torch if python else None
    build = next((b for b in p.builds if b.origin == "system"), None) or TorchBuild(
        source="unknown",
        version=torch.version if torch else "0",
        cuda=torch.cuda if torch else "",
        origin="pypi",
        platform=p.target.platform,
        pythons=(),
        sms=(),
    )
    base = Candidate(build, PythonChoice(python.version if python else "", python))
    needs = p.compiles(base) if is_known(base) else p.own_code
    nvcc = None
    if toolkit and toolkit.version in p.kb.cudas and needs == "cuda":
        nvcc = ToolkitChoice(toolkit.version, "system", installed=toolkit)
    cxx = _choice(compiler, p) if compiler and needs != "none" else None
    return Candidate(build, base.python, nvcc, cxx)


def is_known(c: Candidate) -> bool:
    """Tell whether its torch is a CUDA build of a release that the knowledge base has."""
    return c.build.origin == "system"


def _choice(compiler: InstalledCompiler, p: Problem) -> CompilerChoice:
    """Return the solver's choice for a compiler; for one outside its table, the nearest."""
    listed = [choice for choice in p.compilers if not choice.installed]
    nearest = listed[-1 if parse(compiler.version) > parse(listed[0].version) else 0]
    own = (choice for choice in p.compilers if choice.installed == compiler)
    return next(own, CompilerChoice(compiler.version, nearest.release, compiler))


def objections(
    situation: Situation, c: Candidate, explains: Mapping[str, str], *, cxx_only: bool = False
) -> Iterator[Fault]:
    p = situation.problem
    for rule in situation.rules:
        check = rule.check
        if check in _ELSEWHERE or (cxx_only and check not in _OF_CXX):
            continue
        applies = is_known(c) or check in _OF_TOOLS
        applies = applies or (check is rules.toolkit_matches_torch and bool(c.build.cuda))
        if check is rules.torch_kernels and not c.build.sms:
            applies = False
        if applies and (fact := check(p, c)):
            yield Fault(_CAUSES.get(check) or _cause(rule, p, c, explains), fact)


def _cause(rule: rules.Rule, p: Problem, c: Candidate, explains: Mapping[str, str]) -> str:
    """Name the cause for a rule that can object from either side."""
    cuda = p.kb.cudas[c.toolkit.version] if c.toolkit else None
    if rule.check is rules.toolkit_targets and cuda:
        lacking = (sm for sm in p.sms if not any(p.runs_on(code, sm) for code in cuda.sms))
        return _arch_cause(next(lacking), cuda.version, p.kb)
    if rule.check is rules.known_breaks:
        cases = [p.conditions(c) | {"sm": str(sm)} for sm in p.sms]
        holding = (b.id for b in p.kb.breaks if any(b.when.holds(**case) for case in cases))
        return next((explains.get(name, name) for name in holding), "known-break")
    if rule.check is rules.cxx_standard and not rule.check(p, replace(c, toolkit=None)):
        return "nvcc-too-old"
    if rule.stage == "compiler" and c.compiler:
        name, version = c.compiler.release.name, parse(c.compiler.version)
        accepted = (
            parse(other.version)
            for other in p.compilers
            if not rule.check(p, Candidate(c.build, c.python, c.toolkit, other))
        )
        return f"{name}-too-{'new' if any(other < version for other in accepted) else 'old'}"
    return rule.name.replace("_", "-")


def _arch_cause(sm: int, cuda: str, knowledge: Knowledge) -> str:
    """Name the cause why an nvcc does not compile for an architecture."""
    having = [parse(release.version) for release in knowledge.cudas.values() if sm in release.sms]
    dropped = max(having) < parse(cuda) if having else sm < min(knowledge.cudas[cuda].sms)
    return "arch-dropped-by-nvcc" if dropped else "arch-too-new-for-nvcc"


def arch_fault(machine: ActiveMachine, situation: Situation, c: Candidate) -> Fault | None:
    """Check that torch, nvcc and the GPUs take the architectures that torch compiles for."""
    p, toolchain = situation.problem, situation.problem.toolchain(c)
    rules, setting = p.kb.hazards, machine.variables.get(ARCH_LIST, "")
    detects = setting == "native" and not admits(rules["arch-list-native"].torch, toolchain.torch)
    archs = re.split("[; ]", setting) if setting and not detects else []
    who = f"{ARCH_LIST} holds"
    if "" in archs:
        return Fault("arch-unknown-to-torch", f"{who} a spare `;` or space, which torch refuses")
    if not archs and machine.target.gpu_visible and c.build.sms:
        # torch compiles for each GPU's own architecture, but for none beyond its own kernels.
        archs = [arch_name(min(sm, max(c.build.sms))) for sm in p.sms]
        who = f"with {ARCH_LIST} {setting or 'unset'}, torch compiles for"
    for arch in (arch for arch in archs if not _NAMED.fullmatch(arch)):
        if not _NUMBERED.fullmatch(arch) or arch.removesuffix("+PTX") not in toolchain.torch_archs:
            fact = f"{who} {arch}, which torch {toolchain.torch} does not know"
            return Fault("arch-unknown-to-torch", fact)
        if not nvcc_knows(arch, toolchain, rules):
            fact = f"{who} {arch}, which nvcc {toolchain.cuda} cannot compile for"
            return Fault(_arch_cause(sm_of(arch), toolchain.cuda, p.kb), fact)
    if situation.knows_gpu and archs and all(map(_NUMBERED.fullmatch, archs)):
        for sm in p.sms:
            if not any(runs(a, sm, ptx="PTX" in a, isolated=toolchain.isolated) for a in archs):
                return Fault("no-kernel-image", f"{who} nothing that runs on {p.gpu(sm)}")
    return None


def hazard_faults(
    machine: ActiveMachine, situation: Situation, c: Candidate
) -> Iterator[tuple[Hazard, Fault]]:
    p = situation.problem
    for hazard in situation.breaking(c):
        cause = _HAZARD_CAUSES.get(hazard.kind, hazard.kind)
        if hazard.kind == "hardcoded-arch":
            cause = _hardcoded_cause(hazard, situation, c)
        # A path that a script hard-codes may well be the right one on this machine.
        harmless = hazard.kind == "hardcoded-toolchain" or (
            hazard.remedy == "setup" and hazard.symbol in machine.variables
        )
        if cause and not harmless:
            why = explain(hazard, p.kb.hazards)
            yield hazard, Fault(cause, f"{hazard.file}:{hazard.line}: {why}")


def _hardcoded_cause(hazard: Hazard, situation: Situation, c: Candidate) -> str:
    p, toolchain = situation.problem, situation.problem.toolchain(c)
    for arch in chosen_archs(hazard, toolchain):
        if toolchain.cuda and not nvcc_knows(arch, toolchain, p.kb.hazards):
            return _arch_cause(sm_of(arch), toolchain.cuda, p.kb)
        if toolchain.cuda and not accepted(arch, hazard, toolchain, p.kb.hazards):
            return "arch-unknown-to-torch"
    return "no-kernel-image" if situation.knows_gpu else ""
