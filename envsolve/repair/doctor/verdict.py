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
from envsolve.repair.doctor import faults, sources
from envsolve.repair.doctor.faults import Fault
from envsolve.repair.doctor.machine import Machine
from envsolve.repair.findings import Finding

_UNKNOWN = "is not in the knowledge base, so it was checked only in part; see `envsolve kb update`"


class Verdict(Value, frozen=True, kw_only=True):
    ok: bool
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]  # what does not stop a build, and what could not be checked
    environment: dict[str, str]


def judge(machine: Machine, project: Project | None, kb: Knowledge) -> Verdict:
    """With no project, the machine is judged by whether it can build any CUDA extension."""
    case = _Case(machine, project, kb)
    findings = (*case.toolchain(), *case.repo(), *case.packages(), *case.settings())
    return Verdict(
        ok=not findings, findings=findings, notes=tuple(case.notes()), environment=_shown(machine)
    )


class _Case:
    def __init__(self, machine: Machine, project: Project | None, kb: Knowledge) -> None:
        self.m = machine
        self.torch = machine.python.torch if machine.python else None
        self.explains = {
            name: entry.cause for entry in load_signatures().values() for name in entry.explains
        }
        self.situation = self._situation(project, kb, machine.nvcc_compiler or machine.compiler)
        self.p = self.situation.problem
        self.c = faults.candidate(machine, self.p, machine.nvcc_compiler or machine.compiler)
        self.known = faults.is_known(self.c)
        self.needs = self.p.compiles(self.c) if self.known else self.p.own_code
        self.commands = Commands(self.situation, conda=machine.conda)
        self.built = [e for e in self.p.project.builds.extensions if e.built]
        self.jit = any(e.is_jit for e in self.built)

    def _situation(
        self, project: Project | None, kb: Knowledge, compiler: InstalledCompiler | None
    ) -> Situation:
        m, torch = self.m, self.torch
        toolkits = [m.toolkit] if m.toolkit and m.runtime_headers else []
        toolkits += [t for t in m.target.toolkits if not m.toolkit or t.home != m.toolkit.home]
        target = replace(
            m.target,
            pythons=(m.python,) if m.python else (),
            toolkits=tuple(toolkits),
            compilers=tuple(
                dict.fromkeys(filter(None, (compiler, m.compiler, *m.target.compilers)))
            ),
        )
        have: Parts = {
            "python": m.python.version if m.python else "",
            "torch": torch.version if torch else "",
            "torch_cuda": torch.cuda if torch else "",
            "cuda": m.toolkit.version if m.toolkit and m.runtime_headers else "",
            "compiler": compiler.version if compiler else "",
        }
        near: Parts = {"cuda": m.toolkit.version} if m.toolkit else {}
        return Situation(project, target, have, kb, near=near)

    def toolchain(self) -> Iterator[Finding]:
        """One change repairs all of these together, so they share their fix."""
        found = list(self._toolchain_faults())
        if not found:
            return
        unusable = dict.fromkeys((part for _, part in found if part), "")
        change = self.situation.nearest(unusable)
        driver = any(fault.cause == "driver-too-old" for fault, _ in found)
        ways = [self.commands.change(change, archs=True)] if change else []
        ways += (
            [[f"# Update the driver to {self.p.min_driver(self.c)} or newer."]] if driver else []
        )
        for fault in _merged(fault for fault, _ in found):
            fix = self._own_fix(fault) or one_of(ways)
            yield _finding(fault, fix or "# `envsolve resolve` says what stands in the way.")

    def _own_fix(self, fault: Fault) -> str:
        """For what no other choice of versions would repair."""
        if fault.cause != "python-headers-missing":
            return ""
        return f"sudo apt-get install python{self.c.python.version}-dev"

    def _toolchain_faults(self) -> Iterator[tuple[Fault, Part | None]]:
        """Each with the part that is absent or unusable, if that is what is wrong."""
        m, torch = self.m, self.torch
        if m.python is None:
            yield Fault("python-missing", "there is no working `python` on PATH"), "python"
        elif torch is None:
            yield Fault("torch-missing", f"{m.python.executable} has no torch"), "torch"
        elif not torch.cuda:
            yield Fault("cpu-only-torch", f"torch {torch.version} has no CUDA"), "torch_cuda"
        if self.needs == "cuda" and m.toolkit is None:
            where = f"in {m.cuda_home} ({m.cuda_home_from})" if m.cuda_home else "anywhere"
            yield Fault("cuda-home-missing", f"torch would find no working nvcc {where}"), "cuda"
        elif self.needs == "cuda" and m.toolkit and self._ancient(m.toolkit.version):
            fact = f"nvcc {m.toolkit.version} is older than any that envsolve knows"
            mismatch = torch and torch.cuda and torch.cuda != m.toolkit.version
            yield Fault("cuda-torch-mismatch" if mismatch else "nvcc-too-old", fact), "cuda"
        objections = list(faults.objections(self.situation, self.c, self.explains))
        yield from ((fault, None) for fault in objections)
        if m.nvcc_compiler and m.compiler and self.known:
            other = faults.candidate(m, self.p, m.compiler)
            for fault in faults.objections(self.situation, other, self.explains, cxx_only=True):
                yield fault, "compiler"
        if self.needs == "cuda" and m.toolkit and not m.runtime_headers:
            yield Fault("cuda-headers-missing", f"{m.cuda_home} has no cuda_runtime.h"), "cuda"
        if self.needs != "none" and not m.compiler_on_path:
            if m.target.platform != "win-64":
                yield Fault("compiler-missing", "CC, CXX or gcc names no program"), "compiler"
            elif self._needs_cl or any(fault.cause.startswith("msvc") for fault in objections):
                yield Fault("msvc-missing", "cl.exe is not on PATH"), "compiler"

    @property
    def _needs_cl(self) -> bool:
        """Otherwise setuptools enters the newest Visual Studio by itself, which may do."""
        return not self.m.compiler or self.jit or "DISTUTILS_USE_SDK" in self.m.variables

    def _ancient(self, cuda: str) -> bool:
        return parse(cuda) < min(map(parse, self.p.kb.cudas))

    def repo(self) -> Iterator[Finding]:
        found = list(sources.hazard_faults(self.m, self.situation, self.c)) if self.known else []
        for hazard, fault in found:
            if hazard.remedy == "setup":
                submodule = hazard.kind == "submodule"
                fix = "git submodule update --init --recursive"
                yield _finding(
                    fault, fix if submodule else self.commands.export(hazard.symbol, "1")
                )
        if rest := [fault for hazard, fault in found if hazard.remedy != "setup"]:
            patched, plain = self.situation.nearest(), self.situation.nearest(unpatched=True)
            ways = [self.commands.change(plain, archs=True)] if plain else []
            if patched and any(
                h.remedy == "patch" for h in self.situation.breaking(patched.candidate)
            ):
                # A patch is a smaller change than another torch.
                costly = plain and {"python", "torch", "torch_cuda"} & set(plain.changed)
                ways.insert(0 if costly else len(ways), self.commands.resolve(patched))
            for fault in _merged(rest):
                yield _finding(fault, one_of(ways) or "# No toolchain or patch repairs it.")

    def _broken_pins(self) -> Iterator[Pin]:
        conditions = self.p.conditions(self.c) if self.torch else {}
        if self.torch and "pytorch" in self.m.packages:
            conditions["torch_origin"] = "conda-forge"
        for pin in self.p.kb.pins:
            version = self.m.packages.get(pin.package)
            with contextlib.suppress(InvalidVersion):
                if version and pin.when.holds(**conditions) and not admits(pin.spec, version):
                    yield pin

    def packages(self) -> Iterator[Finding]:
        for pin in self._broken_pins():
            if pin.id in self.explains:
                spec = pin.package + pin.spec
                conda = f"conda install {self.commands.quote(spec)}"
                fact = f"{pin.package} is {self.m.packages[pin.package]}, and {pin.why}"
                fix = conda if pin.conda else self.commands.pip([spec])
                yield _finding(Fault(self.explains[pin.id], fact), fix)
        if self.jit and not self.m.ninja:
            fault = Fault("ninja-missing", "the repo's JIT build needs ninja on PATH")
            yield _finding(fault, self.commands.pip(["ninja"]))

    def settings(self) -> Iterator[Finding]:
        m, c, export = self.m, self.c, self.commands.export
        if self.known and c.toolkit:
            archs = self.p.toolchain(c).arch_list if self.situation.knows_gpu else ()
            fix = export(sources.ARCH_LIST, ";".join(archs or ["8.6"]))
            fix = fix if archs else f"# With your GPU's compute capability (see --gpu):\n{fix}"
            # Where nvcc cannot serve the GPU at all, that is reported already.
            if archs or not self.situation.knows_gpu:
                if fault := sources.arch_fault(m, self.situation, c):
                    yield _finding(fault, fix)
                elif self._no_archs and self.situation.project:
                    fact = f"no GPU is in sight and {sources.ARCH_LIST} is not set"
                    yield _finding(Fault("no-gpu-at-build", fact), fix)
        if c.toolkit and m.toolkit and not m.toolkit.library_headers and c.build.library_headers:
            fact = "torch's CUDAContext.h includes cusparse.h, which only NVIDIA's wheels hold here"
            fix = export("CPATH", os.pathsep.join(m.wheel_headers))
            yield _finding(Fault("cuda-headers-missing", fact), fix)
        in_prompt = "VSCMD_ARG_TGT_ARCH" in m.variables and "DISTUTILS_USE_SDK" not in m.variables
        if in_prompt and any(e.kind == "setup" for e in self.built):
            fact = "in a developer prompt, torch refuses to build without DISTUTILS_USE_SDK"
            yield _finding(Fault("distutils-use-sdk", fact), export("DISTUTILS_USE_SDK", "1"))

    @property
    def _no_archs(self) -> bool:
        own = any(h.archs and h.active for h in self.p.project.builds.hazards)
        return not (own or self.m.target.gpu_visible or self.m.variables.get(sources.ARCH_LIST))

    def notes(self) -> Iterator[str]:
        m, torch = self.m, self.torch
        if not self.situation.knows_gpu:
            yield "no GPU was found, so nothing was checked against one; name it with --gpu"
        if self.needs == "cuda" and self._no_archs and not self.situation.project:
            yield f"with no GPU in sight, a build needs {sources.ARCH_LIST} to be set"
        if torch and torch.cuda and not self.known:
            yield f"torch {torch.version} for CUDA {torch.cuda} {_UNKNOWN}"
        if m.toolkit and m.toolkit.version not in self.p.kb.cudas:
            yield f"nvcc {m.toolkit.version} {_UNKNOWN}"
        if m.compiler_on_path and not m.compiler:
            yield "the compiler is neither gcc nor MSVC, so it was not checked"
        if m.compiler and not m.compiler_on_path and m.target.platform == "win-64":
            yield "cl.exe is not on PATH, so setuptools would pick the newest Visual Studio"
        nvcc = self.c.toolkit.version if self.c.toolkit else ""
        if (
            torch
            and nvcc not in ("", torch.cuda)
            and nvcc.split(".")[0] == torch.cuda.split(".")[0]
        ):
            yield f"nvcc {nvcc} is not quite torch's CUDA {torch.cuda}; torch only warns of that"
        if not m.ninja and not self.jit and self.needs != "none":
            yield "without ninja, setup.py builds are slow and JIT builds fail"
        yield from (pin.why for pin in self._broken_pins() if pin.id not in self.explains)
        for extension in self.built:
            unset = [name for name, _ in extension.switches if name not in m.variables]
            if switches := [*extension.options, *unset]:
                yield f"{extension.file} may leave out its CUDA code without {', '.join(switches)}"


def _merged(found: Iterable[Fault]) -> list[Fault]:
    """One for each cause."""
    facts: dict[str, list[str]] = {}
    for cause, summary in dict.fromkeys(found):
        facts.setdefault(cause, []).append(summary.rstrip("."))
    return [
        Fault(cause, "; ".join(said[:3]) + (f"; and {len(said) - 3} more" if said[3:] else ""))
        for cause, said in facts.items()
    ]


def _finding(fault: Fault, fix: str) -> Finding:
    return Finding(cause=fault.cause, summary=fault.summary, fix=fix)


def _shown(m: Machine) -> dict[str, str]:
    python, torch, toolkit = m.python, m.python and m.python.torch, m.toolkit
    compilers = filter(None, (m.compiler, m.nvcc_compiler))
    shown = {
        "python": python and f"{python.version} ({python.executable})",
        "torch": torch
        and f"{torch.version}, " + (f"CUDA {torch.cuda}" if torch.cuda else "no CUDA"),
        "nvcc": toolkit and f"{toolkit.version} ({toolkit.home}, from {m.cuda_home_from})",
        "compiler": "; for nvcc, ".join(f"{c.name} {c.version}" for c in compilers),
        "gpu": ", ".join(gpu.name for gpu in m.target.gpus),
        "driver": m.target.driver,
    }
    return {name: value or "none" for name, value in shown.items()}
