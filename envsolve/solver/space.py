"""The choices that the solver has, and the problem that it chooses for."""

import datetime
from functools import cache, cached_property
from typing import Literal

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.hazards import breaks_build
from envsolve.kb.schema.packages import Library
from envsolve.kb.schema.toolchain import (
    Architecture,
    Break,
    CompilerRelease,
    CudaRelease,
    Probe,
    ToolkitRoute,
    TorchBuild,
    TorchRelease,
    When,
)
from envsolve.model.project import Hazard, Project, Statement, Use
from envsolve.model.request import Request
from envsolve.model.requirements import name_of
from envsolve.model.target import InstalledCompiler, InstalledPython, InstalledToolkit, Target
from envsolve.model.values import Origin, Toolchain, Value
from envsolve.model.versions import admits, minor, parse
from envsolve.probe.gpu_code import arch_name, runs
from envsolve.solver.frameworks.choosing import Chooser, Pick, Stack
from envsolve.solver.frameworks.wanted import required, wanted
from envsolve.solver.packages.outside import called_for
from envsolve.solver.packages.planner import PackagePlanner
from envsolve.solver.packages.requirements import applies, companion_named
from envsolve.solver.packages.selection import CompanionSet

Compiles = Literal["cuda", "c++", "none"]


class PythonChoice(Value, frozen=True):
    version: str
    installed: InstalledPython | None = None  # else conda-forge's


class ToolkitChoice(Value, frozen=True):
    version: str
    origin: Origin
    route: ToolkitRoute | None = None
    installed: InstalledToolkit | None = None


class CompilerChoice(Value, frozen=True):
    version: str
    release: CompilerRelease
    installed: InstalledCompiler | None = None  # else conda-forge's gcc, or an MSVC to install

    @property
    def label(self) -> str:
        """gcc's major, or MSVC's `19.29`."""
        return str(parse(self.version).major) if self.release.name == "gcc" else minor(self.version)

    def __str__(self) -> str:
        return f"{'gcc' if self.release.name == 'gcc' else 'MSVC'} {self.label}"


class Candidate(Value, frozen=True):
    build: TorchBuild  # without torch, one with no version, which stands for a CUDA
    python: PythonChoice
    toolkit: ToolkitChoice | None = None
    compiler: CompilerChoice | None = None


class Problem:
    """A repo, a machine and the user's flags, with what follows from them."""

    def __init__(self, project: Project, target: Target, request: Request, kb: Knowledge) -> None:
        self.project = project
        self.target = target
        self.request = request
        self.kb = kb
        self.sms = tuple(sorted({gpu.sm for gpu in target.gpus}))
        self.built = [e for e in project.builds.extensions if e.built]
        self.statements, self.archs = cache(self._statements_on), cache(self._best_archs)
        self._breaks: dict[int, list[Break]] = {}
        self.date: datetime.date | None = request.as_of or project.date
        self.wanted, dated = wanted(project, request, kb), replace(project, date=self.date)
        self.frameworks = Chooser(self.wanted, dated, target, request, kb)
        pinned = [name for goal in self.frameworks.planned for name in goal.signs.packages]
        self.packages = PackagePlanner(dated, kb, request, pinned)
        self._isolated = tuple(sm for sm, entry in kb.architectures.items() if entry.isolated)
        self._compiles: dict[tuple[int, str], Compiles] = {}

    @cached_property
    def builds(self) -> list[TorchBuild]:
        if "torch" not in self.wanted:
            return [self._cuda_alone(cuda) for cuda in self.kb.cudas.values()]
        found = [b for b in self.kb.torch_builds if b.platform == self.target.platform]
        for python in self.target.pythons:
            torch = python.torch
            if torch and torch.version in self.kb.torches and torch.cuda in self.kb.cudas:
                same = [b for b in found if (b.version, b.cuda) == (torch.version, torch.cuda)]
                found.append(
                    TorchBuild(
                        source=python.executable,
                        version=torch.version,
                        cuda=torch.cuda,
                        origin="system",
                        platform=self.target.platform,
                        pythons=(python.version,),
                        sms=torch.sms or (same[0].sms if same else ()),
                        library_headers=torch.library_headers,
                    )
                )
        return found

    def _cuda_alone(self, cuda: CudaRelease) -> TorchBuild:
        return TorchBuild(
            source=cuda.source,
            version="",
            cuda=cuda.version,
            origin="pypi",
            platform=self.target.platform,
            pythons=tuple(self.kb.pythons),
            sms=cuda.sms,
            glibc="0",
        )

    def release(self, torch: str) -> TorchRelease:
        """Return a torch's entry. For no torch, return one that demands nothing of the tools."""
        return self.kb.torches[torch] if torch else self._no_torch

    @cached_property
    def _no_torch(self) -> TorchRelease:
        newest = max(self.kb.torches.values(), key=lambda release: release.date)
        archs = tuple(map(arch_name, self.kb.architectures))
        return replace(
            newest, version="", archs=archs, cxx_default=11, cxx_min=0, gcc_min=0, gcc_bounds=()
        )

    @cached_property
    def pythons(self) -> list[PythonChoice]:
        installed = [p for p in self.target.pythons if p.version in self.kb.pythons]
        return [
            *map(PythonChoice, self.kb.pythons),
            *(PythonChoice(p.version, p) for p in installed),
        ]

    @cached_property
    def toolkits(self) -> list[ToolkitChoice]:
        routes = [r for r in self.kb.toolkits if self.target.platform in r.platforms]
        installed = [t for t in self.target.toolkits if t.version in self.kb.cudas]
        return [
            *(ToolkitChoice(r.cuda, r.origin, route=r) for r in routes),
            *(ToolkitChoice(t.version, "system", installed=t) for t in installed),
        ]

    @cached_property
    def compilers(self) -> list[CompilerChoice]:
        releases = [c for c in self.kb.compilers if self.target.platform in c.platforms]
        releases.sort(key=lambda release: parse(release.version))
        choices = [CompilerChoice(release.version, release) for release in releases]
        for compiler in self.target.compilers:
            if release := self.kb.compiler(compiler.name, compiler.version):
                choices.append(CompilerChoice(compiler.version, release, compiler))
        return choices

    @cached_property
    def own_code(self) -> Compiles:
        """What the repo itself compiles."""
        absent = {s.path for s in self.project.builds.submodules}
        if any(e.needs_toolkit for e in self.built) or any(
            p.path in absent for p in self.project.needs.local_packages
        ):
            return "cuda"
        return "c++" if self.runs_compiler or any(e.needs_compiler for e in self.built) else "none"

    @cached_property
    def libraries(self) -> list[Library]:
        """The system libraries and programs that the repo itself calls for."""
        names = required(self.project, self.request)
        on_linux = self.target.platform != "win-64"
        return list(called_for(self.project, names, self.kb)) if on_linux else []

    @cached_property
    def runs_compiler(self) -> bool:
        """Whether its scripts start a C compiler, as Triton does, and one can be had."""
        can_be_had = "conda-forge" in self.request.sources or bool(self.target.compilers)
        return can_be_had and any(library.compiler for library in self.libraries)

    def stack(self, candidate: Candidate) -> Stack:
        """Return its builds of JAX and TensorFlow."""
        if not self.frameworks.goals:
            return Stack()
        python = candidate.python
        return self.frameworks.stack(candidate.build, python.version, python.installed)

    def main_pick(self, candidate: Candidate) -> Pick | None:
        """Return the build of its main framework, unless that is torch."""
        return next(iter(self.stack(candidate).picks), None) if self.frameworks.main else None

    def cuda(self, candidate: Candidate) -> str:
        """Return the CUDA of its main framework."""
        pick = self.main_pick(candidate)
        return pick.build.cuda if pick and not candidate.build.version else candidate.build.cuda

    def companions(self, candidate: Candidate) -> CompanionSet:
        return self.packages.companions(self.toolchain(candidate))

    def compiles(self, candidate: Candidate) -> Compiles:
        if self.own_code == "cuda":
            return "cuda"
        key = id(candidate.build), candidate.python.version
        if key not in self._compiles:
            companions = self.companions(Candidate(candidate.build, candidate.python))
            own = "c++" if companions.needs_compiler else self.own_code
            self._compiles[key] = "cuda" if companions.compiled else own
        return self._compiles[key]

    @cached_property
    def family(self) -> list[str]:
        """Which of torchvision and torchaudio the repo, its companions or the user need."""
        named = {r.name for r in self.project.needs.requirements if not r.optional}
        if not named.isdisjoint(self.kb.members):
            named.add("mmcv")
        known = filter(None, (companion_named(name, self.kb) for name in named))
        lines = [line for package in known for line in package.requires]
        lines += [line for r in self.request.readings if r.name in named for line in r.requires]
        named.update(map(name_of, (*lines, *self.request.added)))
        named.update(name_of(repair.requirement) for repair in self.request.repairs)
        return [name for name in ("torchvision", "torchaudio") if name in named]

    def family_version(self, name: str, candidate: Candidate) -> str:
        """Return the torchvision or torchaudio that goes with the candidate; empty if none does."""
        build = candidate.build
        return build.version and self.kb.version_with(name, build, candidate.python.version)

    @cached_property
    def hazards(self) -> list[Hazard]:
        """One of each sort: where it stands does not change whether it breaks the build."""
        sorts: dict[Hazard, Hazard] = {}
        for hazard in self.project.builds.hazards:
            if hazard.active and hazard.remedy != "setup":
                sorts.setdefault(replace(hazard, file="", line=0), hazard)
        return list(sorts.values())

    def breaks_build(self, hazard: Hazard, toolchain: Toolchain) -> bool:
        return breaks_build(hazard, toolchain, self.kb.hazards)

    def breaking(self, candidate: Candidate, remedy: str) -> list[Hazard]:
        """Return the hazards with that remedy that break the build, with any further tools."""
        hazards = [
            hazard
            for hazard in self.hazards
            if hazard.remedy == remedy and (candidate.toolkit or hazard.kind != "exact-cuda-match")
        ]
        toolchain = self.toolchain(candidate) if hazards else None
        return [h for h in hazards if toolchain and self.breaks_build(h, toolchain)]

    def _statements_on(self, name: str, python: str = "") -> list[Statement]:
        """Return those whose markers hold here and for that Python, the most trusted first."""
        platform, pythons = self.target.platform, [python] if python else self.kb.pythons
        named = (s for s in self.project.needs.statements if s.name == name)
        held = [s for s in named if any(applies(s.marker, platform, v) for v in pythons)]
        if python and not held:  # a Python that no marker allows for is no way around a version
            return self.statements(name)
        # What is said of this platform alone beats what is said of all.
        return sorted(held, key=lambda s: "platform" not in s.marker)

    def stated(self, name: str, python: str = "") -> Statement | None:
        return next(iter(self.statements(name, python)), None)

    def breaks(self, build: TorchBuild) -> list[Break]:
        """Return the known faults of this build on this machine, given some Python and tools."""
        if id(build) not in self._breaks:
            facts = self.conditions(Candidate(build, self.pythons[0]))
            self._breaks[id(build)] = [e for e, when in self._by_build if when.holds(**facts)]
        return self._breaks[id(build)]

    @cached_property
    def _by_build(self) -> list[tuple[Break, When]]:
        """The faults of these GPUs, each with the terms that a torch build alone settles."""
        unknown = dict.fromkeys(("sm", "python", "cuda", "gcc", "msvc", "glibc_headers"), "")
        return [
            (replace(entry, when=replace(entry.when, sm="")), replace(entry.when, **unknown))
            for entry in self.kb.breaks
            if any(admits(entry.when.sm, str(sm)) for sm in self.sms)
        ]

    def broken_uses(self, candidate: Candidate) -> dict[Break, Use | None]:
        """Return the known faults at run time, each with a place where the repo would meet it."""
        entries = (entry for entry in self.breaks(candidate.build) if entry.uses)
        return {entry: self._uses[entry.id] for entry in entries}

    @cached_property
    def _uses(self) -> dict[str, Use | None]:
        uses = [use for use in self.project.reach.uses if use.certainty != "guarded"]
        below = {entry.id: tuple(f"{name}." for name in entry.uses) for entry in self.kb.breaks}
        return {
            entry: next((use for use in uses if f"{use.name}.".startswith(names)), None)
            for entry, names in below.items()
            if names
        }

    def runs_on(self, code: int, sm: int, cuda: str = "0") -> bool:
        """Tell whether native code from that CUDA runs on the GPU."""
        gpu = self.kb.architectures.get(sm)
        joined = gpu and gpu.joined_in and parse(cuda) >= parse(gpu.joined_in)
        return runs(code, sm, isolated=() if joined else self._isolated)

    def _best_archs(self, torch: str, cuda: str) -> dict[int, int | None]:
        """Return each GPU's best target that both nvcc and torch's cpp_extension know."""
        names = self.release(torch).archs
        known = [sm for sm in self.kb.cudas[cuda].sms if arch_name(sm) in names]
        return {sm: max((n for n in known if self.runs_on(n, sm)), default=None) for sm in self.sms}

    def toolchain(self, candidate: Candidate) -> Toolchain:
        build, toolkit, compiler = candidate.build, candidate.toolkit, candidate.compiler
        release = self.release(build.version)
        codes = self.archs(build.version, toolkit.version).values() if toolkit else ()
        versions = {compiler.release.name: compiler.version} if compiler else {}
        return Toolchain(
            platform=self.target.platform,
            python=candidate.python.version,
            torch=build.version,
            torch_cuda=build.cuda,
            torch_origin=build.origin,
            torch_archs=release.archs,
            cxx_default=release.cxx_default,
            cxx_min=release.cxx_min,
            sms=self.sms,
            gpu_visible=self.target.gpu_visible,
            cuda=toolkit.version if toolkit else "",
            cuda_sms=self.kb.cudas[toolkit.version].sms if toolkit else (),
            arch_list=tuple(map(arch_name, sorted(set(filter(None, codes))))),
            gcc=versions.get("gcc", ""),
            msvc=versions.get("msvc", ""),
            isolated=self._isolated,
            glibc=self.target.glibc,
            driver=self.target.driver,
        )

    def conditions(self, candidate: Candidate) -> dict[str, str]:
        """Return the facts that a `When` is held against, bar the GPU."""
        build, toolkit, compiler = candidate.build, candidate.toolkit, candidate.compiler
        found = {
            "platform": self.target.platform,
            "glibc": self.target.glibc,
            "python": candidate.python.version,
            "torch": build.version,
            "torch_cuda": build.cuda,
            "torch_origin": build.origin if build.version else "",
            "cuda": toolkit.version if toolkit else "",
        }
        if compiler:
            found[compiler.release.name] = compiler.version
            found["glibc_headers"] = self.target.glibc if compiler.installed else ""
        return found

    def probe(self, candidate: Candidate) -> Probe | None:
        """Return what happened when the probe extension was built with this toolchain."""
        build, toolkit, compiler = candidate.build, candidate.toolkit, candidate.compiler
        if toolkit is None or compiler is None:
            return None
        torch = build.platform, build.version, build.cuda, build.origin
        return self.kb.probes.get((*torch, toolkit.version, toolkit.origin, compiler.label))

    def proven(self, candidate: Candidate) -> bool:
        """Tell whether the probe was built with it. A tool that is yet to be chosen may be any."""
        toolkit, compiler = candidate.toolkit, candidate.compiler
        return any(
            toolkit is None
            or (
                (probe.cuda, probe.cuda_origin) == (toolkit.version, toolkit.origin)
                and (compiler is None or probe.compiler == compiler.label)
            )
            for probe in self._built.get(candidate.build.key, ())
        )

    @cached_property
    def _built(self) -> dict[object, list[Probe]]:
        found: dict[object, list[Probe]] = {}
        for p in (probe for probe in self.kb.probes.values() if probe.built):
            found.setdefault((p.torch, p.torch_cuda, p.torch_origin, p.platform), []).append(p)
        return found

    def driver_for(self, entry: CudaRelease | Architecture) -> str:
        return entry.driver_windows if self.target.platform == "win-64" else entry.driver_linux

    def driver_needs(self, candidate: Candidate) -> dict[str, str]:
        """Return the least driver that each GPU and each CUDA of the candidate needs."""
        cudas = [candidate.build.cuda]
        if candidate.toolkit:
            cudas.append(candidate.toolkit.version)
        return self.gpu_drivers | {f"CUDA {v}": self.driver_for(self.kb.cudas[v]) for v in cudas}

    @cached_property
    def gpu_drivers(self) -> dict[str, str]:
        known = [self.kb.architectures[sm] for sm in self.sms if sm in self.kb.architectures]
        return {self.gpu(entry.sm): self.driver_for(entry) for entry in known}

    def min_driver(self, candidate: Candidate) -> str:
        return max(self.driver_needs(candidate).values(), key=parse)

    def gpu(self, sm: int) -> str:
        name = next(gpu.name for gpu in self.target.gpus if gpu.sm == sm)
        return name if name == f"sm_{sm}" else f"{name} (sm_{sm})"
