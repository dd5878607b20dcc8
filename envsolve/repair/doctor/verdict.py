"""Judging a described machine. Nothing here reads the real one."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from packaging.version import InvalidVersion

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Part
from envsolve.kb.schema.toolchain import Pin
from envsolve.model.project import Project
from envsolve.model.target import InstalledCompiler
from envsolve.model.values import Value
from envsolve.model.versions import admits, parse
from envsolve.repair.diagnosis.commands import Commands, one_of
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.situation import Parts, Situation
from envsolve.repair.doctor import faults, frameworks
from envsolve.repair.doctor.faults import Fault
from envsolve.repair.doctor.machine import ActiveMachine
from envsolve.repair.findings import Finding

_FETCH = "git submodule update --init --recursive"
_UNKNOWN = "is not in the knowledge base, so it was checked only in part; see `envsolve kb update`"


class Verdict(Value, frozen=True, kw_only=True):
    ok: bool
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]  # what does not stop a build, and what could not be checked
    environment: dict[str, str]


def judge(machine: ActiveMachine, project: Project | None, kb: Knowledge) -> Verdict:
    """Judge whether the machine can build the project or, with none, any CUDA extension."""
    checks = _Checks(machine, project or frameworks.stand_in(machine), kb)
    findings = tuple(frameworks.findings(machine, checks.problem, checks.commands))
    findings += (*checks.toolchain(), *checks.repo(), *checks.packages(), *checks.settings())
    return Verdict(
        ok=not findings, findings=findings, notes=tuple(checks.notes()), environment=_shown(machine)
    )


class _Checks:
    def __init__(self, machine: ActiveMachine, project: Project | None, kb: Knowledge) -> None:
        self.machine, self.toolkit, self.variables = machine, machine.toolkit, machine.variables
        self.torch = machine.python.torch if machine.python else None
        self.explains = {
            name: entry.cause for entry in load_signatures().values() for name in entry.explains
        }
        compiler = machine.nvcc_compiler or machine.compiler
        self.situation = self._situation(project, kb, compiler)
        self.problem = self.situation.problem
        if "torch" not in self.problem.wanted:
            self.torch = None
        self.candidate = faults.candidate(machine, self.problem, compiler)
        self.known = faults.is_known(self.candidate)
        self.needs = self.problem.compiles(self.candidate) if self.known else self.problem.own_code
        self.commands = Commands(self.situation, conda=machine.conda)
        self.built = [e for e in self.problem.project.builds.extensions if e.built]
        self.jit = any(e.is_jit for e in self.built)

    def _situation(
        self, project: Project | None, kb: Knowledge, compiler: InstalledCompiler | None
    ) -> Situation:
        machine, torch = self.machine, self.torch
        toolkits = [self.toolkit] if self.toolkit and machine.runtime_headers else []
        used = self.toolkit and self.toolkit.home
        toolkits += [toolkit for toolkit in machine.target.toolkits if toolkit.home != used]
        compilers = filter(None, (compiler, machine.compiler, *machine.target.compilers))
        target = replace(
            machine.target,
            pythons=(machine.python,) if machine.python else (),
            toolkits=tuple(toolkits),
            compilers=tuple(dict.fromkeys(compilers)),
        )
        have: Parts = {
            "python": machine.python.version if machine.python else "",
            "torch": torch.version if torch else "",
            "torch_cuda": torch.cuda if torch else "",
            "cuda": self.toolkit.version if self.toolkit and machine.runtime_headers else "",
            "compiler": compiler.version if compiler else "",
        }
        near: Parts = {"cuda": self.toolkit.version} if self.toolkit else {}
        return Situation(project, target, have, kb, near=near)

    def toolchain(self) -> Iterator[Finding]:
        """Yield the toolchain's faults. One move repairs them all, so they share their fix."""
        found = list(self._toolchain_faults())
        if not found:
            return
        unusable = dict.fromkeys((part for _, part in found if part), "")
        move = self.situation.nearest(unusable)
        ways = [self.commands.move(move, archs=True)] if move else []
        if any(fault.cause == "driver-too-old" for fault, _ in found):
            least = self.problem.min_driver(self.candidate)
            ways.append([f"# Update the driver to {least} or newer."])
        shared = one_of(ways) or "# `envsolve resolve` says what stands in the way."
        headers = f"sudo apt-get install python{self.candidate.python.version}-dev"
        for fault in _merged(fault for fault, _ in found):
            yield _finding(fault, headers if fault.cause == "python-headers-missing" else shared)

    def _toolchain_faults(self) -> Iterator[tuple[Fault, Part | None]]:
        """Yield each with the part that is absent or unusable, if that is what is wrong."""
        machine, torch = self.machine, self.torch
        needs_torch = "torch" in self.problem.wanted
        if machine.python is None:
            yield Fault("python-missing", "there is no working `python` on PATH"), "python"
        elif torch is None and needs_torch:
            yield Fault("torch-missing", f"{machine.python.executable} has no torch"), "torch"
        elif torch and not torch.cuda:
            yield Fault("cpu-only-torch", f"torch {torch.version} has no CUDA"), "torch_cuda"
        if self.needs == "cuda" and self.toolkit is None:
            home = machine.cuda_home
            where = f"in {home} ({machine.cuda_home_from})" if home else "anywhere"
            yield Fault("cuda-home-missing", f"torch would find no working nvcc {where}"), "cuda"
        elif self.needs == "cuda" and self.toolkit and self._ancient(self.toolkit.version):
            fact = f"nvcc {self.toolkit.version} is older than any that envsolve knows"
            mismatch = torch and torch.cuda and torch.cuda != self.toolkit.version
            yield Fault("cuda-torch-mismatch" if mismatch else "nvcc-too-old", fact), "cuda"
        objections = list(faults.objections(self.situation, self.candidate, self.explains))
        yield from ((fault, None) for fault in objections)
        if machine.nvcc_compiler and machine.compiler and self.known:
            other = faults.candidate(machine, self.problem, machine.compiler)
            for fault in faults.objections(self.situation, other, self.explains, cxx_only=True):
                yield fault, "compiler"
        if self.needs == "cuda" and self.toolkit and not machine.runtime_headers:
            fact = f"{machine.cuda_home} has no cuda_runtime.h"
            yield Fault("cuda-headers-missing", fact), "cuda"
        if self.needs != "none" and not machine.compiler_on_path:
            if not self.commands.windows:
                yield Fault("compiler-missing", "CC, CXX or gcc names no program"), "compiler"
            elif self._needs_cl or any(fault.cause.startswith("msvc") for fault in objections):
                yield Fault("msvc-missing", "cl.exe is not on PATH"), "compiler"

    @property
    def _needs_cl(self) -> bool:
        """Whether it is not enough that setuptools enters the newest Visual Studio."""
        return not self.machine.compiler or self.jit or "DISTUTILS_USE_SDK" in self.variables

    def _ancient(self, cuda: str) -> bool:
        return parse(cuda) < min(map(parse, self.problem.kb.cudas))

    def repo(self) -> Iterator[Finding]:
        if not self.known:
            return
        found = list(faults.hazard_faults(self.machine, self.situation, self.candidate))
        for hazard, fault in found:
            if hazard.remedy == "setup":
                export = self.commands.export(hazard.symbol, "1")
                yield _finding(fault, _FETCH if hazard.kind == "submodule" else export)
        if rest := [fault for hazard, fault in found if hazard.remedy != "setup"]:
            patched, plain = self.situation.nearest(), self.situation.nearest(unpatched=True)
            ways = [self.commands.move(plain, archs=True)] if plain else []
            left = self.situation.breaking(patched.candidate) if patched else []
            if patched and any(hazard.remedy == "patch" for hazard in left):
                # A patch is a smaller change than another torch.
                costly = plain and {"python", "torch", "torch_cuda"} & set(plain.changed)
                ways.insert(0 if costly else len(ways), self.commands.resolve(patched))
            for fault in _merged(rest):
                yield _finding(fault, one_of(ways) or "# No toolchain or patch repairs it.")

    def _broken_pins(self) -> Iterator[Pin]:
        conditions = self.problem.conditions(self.candidate) if self.torch else {}
        if self.torch and "pytorch" in self.machine.packages:
            conditions["torch_origin"] = "conda-forge"
        for pin in self.problem.kb.pins:
            version = self.machine.packages.get(pin.package)
            with contextlib.suppress(InvalidVersion):
                if version and pin.when.holds(**conditions) and not admits(pin.spec, version):
                    yield pin

    def packages(self) -> Iterator[Finding]:
        for pin in self._broken_pins():
            if pin.id in self.explains:
                spec = pin.package + pin.spec
                conda = f"conda install {self.commands.quote(spec)}"
                fact = f"{pin.package} is {self.machine.packages[pin.package]}, and {pin.why}"
                fix = conda if pin.conda else self.commands.pip([spec])
                yield _finding(Fault(self.explains[pin.id], fact), fix)
        if self.jit and not self.machine.ninja:
            fault = Fault("ninja-missing", "the repo's JIT build needs ninja on PATH")
            yield _finding(fault, self.commands.pip(["ninja"]))

    def settings(self) -> Iterator[Finding]:
        machine, c, export = self.machine, self.candidate, self.commands.export
        if self.known and c.toolkit:
            archs = self.problem.toolchain(c).arch_list if self.situation.knows_gpu else ()
            fix = export(faults.ARCH_LIST, ";".join(archs or ["8.6"]))
            fix = fix if archs else f"# With your GPU's compute capability (see --gpu):\n{fix}"
            # Where nvcc cannot serve the GPU at all, that is reported already.
            if archs or not self.situation.knows_gpu:
                if fault := faults.arch_fault(machine, self.situation, c):
                    yield _finding(fault, fix)
                elif self._no_archs and self.situation.project:
                    fact = f"no GPU is in sight and {faults.ARCH_LIST} is not set"
                    yield _finding(Fault("no-gpu-at-build", fact), fix)
        lacks_headers = self.toolkit and not self.toolkit.library_headers
        if c.toolkit and lacks_headers and c.build.library_headers:
            fact = "torch's CUDAContext.h includes cusparse.h, which only NVIDIA's wheels hold here"
            fix = export("CPATH", os.pathsep.join(machine.wheel_headers))
            yield _finding(Fault("cuda-headers-missing", fact), fix)
        in_prompt = "VSCMD_ARG_TGT_ARCH" in self.variables
        has_setup = any(e.kind == "setup" for e in self.built)
        if in_prompt and has_setup and "DISTUTILS_USE_SDK" not in self.variables:
            fact = "in a developer prompt, torch refuses to build without DISTUTILS_USE_SDK"
            yield _finding(Fault("distutils-use-sdk", fact), export("DISTUTILS_USE_SDK", "1"))

    @property
    def _no_archs(self) -> bool:
        own = any(h.archs and h.active for h in self.problem.project.builds.hazards)
        return not (own or self.machine.target.gpu_visible or self.variables.get(faults.ARCH_LIST))

    def notes(self) -> Iterator[str]:
        machine, torch = self.machine, self.torch
        if not self.situation.knows_gpu:
            yield "no GPU was found, so nothing was checked against one; name it with --gpu"
        if self.needs == "cuda" and self._no_archs and not self.situation.project:
            yield f"with no GPU in sight, a build needs {faults.ARCH_LIST} to be set"
        if torch and torch.cuda and not self.known:
            yield f"torch {torch.version} for CUDA {torch.cuda} {_UNKNOWN}"
        if self.toolkit and self.toolkit.version not in self.problem.kb.cudas:
            yield f"nvcc {self.toolkit.version} {_UNKNOWN}"
        if machine.compiler_on_path and not machine.compiler:
            yield "the compiler is neither gcc nor MSVC, so it was not checked"
        if machine.compiler and not machine.compiler_on_path and self.commands.windows:
            yield "cl.exe is not on PATH, so setuptools would pick the newest Visual Studio"
        nvcc = self.candidate.toolkit.version if self.candidate.toolkit else ""
        if torch and nvcc and nvcc != torch.cuda and torch.cuda.startswith(f"{parse(nvcc).major}."):
            yield f"nvcc {nvcc} is not quite torch's CUDA {torch.cuda}; torch only warns of that"
        if not machine.ninja and not self.jit and self.needs != "none":
            yield "without ninja, setup.py builds are slow and JIT builds fail"
        yield from (pin.why for pin in self._broken_pins() if pin.id not in self.explains)
        for extension in self.built:
            unset = [name for name, _ in extension.switches if name not in self.variables]
            if switches := [*extension.options, *unset]:
                yield f"{extension.file} may leave out its CUDA code without {', '.join(switches)}"


def _merged(found: Iterable[Fault]) -> list[Fault]:
    """Return one fault for each cause."""
    facts: dict[str, list[str]] = {}
    for cause, summary in dict.fromkeys(found):
        facts.setdefault(cause, []).append(summary.rstrip("."))
    return [
        Fault(cause, "; ".join(said[:3]) + (f"; and {len(said) - 3} more" if said[3:] else ""))
        for cause, said in facts.items()
    ]


def _finding(fault: Fault, fix: str) -> Finding:
    return Finding(cause=fault.cause, summary=fault.summary, fix=fix)


def _shown(machine: ActiveMachine) -> dict[str, str]:
    python, toolkit = machine.python, machine.toolkit
    torch = python and python.torch
    compilers = filter(None, (machine.compiler, machine.nvcc_compiler))
    shown = {
        "python": python and f"{python.version} ({python.executable})",
        "torch": torch
        and f"{torch.version}, " + (f"CUDA {torch.cuda}" if torch.cuda else "no CUDA"),
        **{
            one.name: f"{one.version}, " + (f"CUDA {one.cuda}" if one.cuda else "no CUDA")
            for one in (python.frameworks if python else ())
        },
        "nvcc": toolkit and f"{toolkit.version} ({toolkit.home}, from {machine.cuda_home_from})",
        "compiler": "; for nvcc, ".join(f"{c.name} {c.version}" for c in compilers),
        "gpu": ", ".join(gpu.name for gpu in machine.target.gpus),
        "driver": machine.target.driver,
    }
    return {name: value or "none" for name, value in shown.items()}
