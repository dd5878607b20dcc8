"""Whether a hazard breaks the build with a toolchain. Pure: the solver calls it very often."""

from collections.abc import Iterable

from envsolve.kb.schema.sources import HazardRule, Rules
from envsolve.model.project import Hazard, Span
from envsolve.model.values import Toolchain
from envsolve.model.versions import admits, parse
from envsolve.probe.gpu_code import runs, sm_of


def breaks_build(hazard: Hazard, toolchain: Toolchain, rules: Rules) -> bool:
    """Tell whether the build fails, or yields code that the GPUs cannot run."""
    rule = rules[hazard.rule]
    if not toolchain.platform.startswith(hazard.platform) or not _covers(rule, toolchain):
        return False
    if not hazard.archs and not all(_within(spans, toolchain) for spans in hazard.spans):
        return False
    match hazard.kind:
        case "hardcoded-arch":
            return _wrong_archs(hazard, toolchain, rules)
        case "cxx-standard" if not rule.cuda:
            return standard_of(hazard.symbol) < toolchain.cxx_min
        case "needs-gpu-at-build":
            return not toolchain.gpu_visible
        case "exact-cuda-match":
            return toolchain.cuda != toolchain.torch_cuda
    return True


def explain(hazard: Hazard, rules: Rules) -> str:
    """Return one plain sentence on what is wrong."""
    return rules[hazard.rule].message.replace("{symbol}", hazard.symbol)


def chosen_archs(hazard: Hazard, toolchain: Toolchain) -> list[str]:
    """Return the hard-coded architectures that the script passes with this toolchain."""
    if not hazard.spans:
        return list(hazard.archs)
    return [a for a, s in zip(hazard.archs, hazard.spans, strict=True) if _within(s, toolchain)]


def accepted(arch: str, hazard: Hazard, toolchain: Toolchain, rules: Rules) -> bool:
    """Tell whether nvcc, and torch too where the list goes through it, knows the architecture."""
    if hazard.rule == "arch-list" and arch.removesuffix("+PTX") not in toolchain.torch_archs:
        return False
    return nvcc_knows(arch, toolchain, rules)


def nvcc_knows(arch: str, toolchain: Toolchain, rules: Rules) -> bool:
    """Tell whether nvcc knows the number and any letter: `9.0a` came a release after `9.0`."""
    too_old = rules.get(f"arch-suffix-{arch.removesuffix('+PTX')[-1]}")
    return sm_of(arch) in toolchain.cuda_sms and not (too_old and _covers(too_old, toolchain))


def _within(spans: Iterable[Span], toolchain: Toolchain) -> bool:
    for span in spans:
        version = toolchain.torch if span.name == "torch" else toolchain.cuda
        if not version or (span.first and parse(version) < parse(span.first)):
            return False
        if span.stop and parse(version) >= parse(span.stop):
            return False
    return True


def _covers(rule: HazardRule, toolchain: Toolchain) -> bool:
    versions = (
        (rule.torch, toolchain.torch),
        (rule.cuda, toolchain.cuda),
        (rule.gcc, toolchain.gcc),
        (rule.python, toolchain.python),
    )
    if rule.msvc and not (toolchain.msvc and any(admits(s, toolchain.msvc) for s in rule.msvc)):
        return False
    return (
        toolchain.platform.startswith(rule.platform)
        and all(not spec or (version and admits(spec, version)) for spec, version in versions)
        and (not rule.min_sm or any(sm >= rule.min_sm for sm in toolchain.sms))
    )


def _wrong_archs(hazard: Hazard, toolchain: Toolchain, rules: Rules) -> bool:
    if not hazard.archs:  # the planned list is lost, and what takes its place is not known
        return True
    archs = chosen_archs(hazard, toolchain)
    if not archs or not toolchain.cuda:
        return False
    if not all(accepted(arch, hazard, toolchain, rules) for arch in archs):
        return True
    adds = rules[hazard.rule].torch_adds_archs
    if adds and admits(adds, toolchain.torch):
        return False
    # PTX needs a driver as new as the toolkit, so it counts only where the authors chose it alone.
    ptx = hazard.rule == "arch-ptx"
    return not all(
        any(runs(arch, sm, ptx=ptx, isolated=toolchain.isolated) for arch in archs)
        for sm in toolchain.sms
    )


def standard_of(flag: str) -> int:
    """Return 14 for `-std=c++14`. Drafts count as what they became, and C++98 as 3."""
    drafts = {"98": 3, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23}
    return drafts.get(flag[-2:]) or int(flag[-2:])
