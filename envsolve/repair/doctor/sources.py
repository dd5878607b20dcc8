"""What the build needs of the toolchain: architectures, and the repo's own code."""

import re
from collections.abc import Iterator

from envsolve.kb.hazards import accepted, chosen_archs, explain, nvcc_knows
from envsolve.model.project import Hazard
from envsolve.model.versions import admits
from envsolve.probe.gpu_code import arch_name, runs, sm_of
from envsolve.repair.diagnosis.situation import Situation
from envsolve.repair.doctor.faults import Fault, arch_cause
from envsolve.repair.doctor.machine import ActiveMachine
from envsolve.solver.space import Candidate

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
_CAUSES = {
    "host-math": "msvc-host-math",
    "exact-cuda-match": "cuda-torch-mismatch",
    "needs-gpu-at-build": "no-gpu-at-build",
    "submodule": "third-party-headers-missing",
}
_NUMBERED = re.compile(r"\d\d?\.\d[af]?(\+PTX)?")
_NAMED = re.compile(r"(?!sm|compute)[A-Z][A-Za-z+]+")  # torch also takes "Ampere"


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
            return Fault(arch_cause(sm_of(arch), toolchain.cuda, p.kb), fact)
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
        cause = _CAUSES.get(hazard.kind, hazard.kind)
        if hazard.kind == "hardcoded-arch":
            cause = _arch_cause(hazard, situation, c)
        # A path that a script hard-codes may well be the right one on this machine.
        harmless = hazard.kind == "hardcoded-toolchain" or (
            hazard.remedy == "setup" and hazard.symbol in machine.variables
        )
        if cause and not harmless:
            why = explain(hazard, p.kb.hazards)
            yield hazard, Fault(cause, f"{hazard.file}:{hazard.line}: {why}")


def _arch_cause(hazard: Hazard, situation: Situation, c: Candidate) -> str:
    p, toolchain = situation.problem, situation.problem.toolchain(c)
    for arch in chosen_archs(hazard, toolchain):
        if toolchain.cuda and not nvcc_knows(arch, toolchain, p.kb.hazards):
            return arch_cause(sm_of(arch), toolchain.cuda, p.kb)
        if toolchain.cuda and not accepted(arch, hazard, toolchain, p.kb.hazards):
            return "arch-unknown-to-torch"
    return "no-kernel-image" if situation.knows_gpu else ""
