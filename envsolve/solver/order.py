"""Which of two candidates that obey every rule is the better one. Lower ranks first."""

import datetime
from functools import cached_property
from typing import NamedTuple

from envsolve.model.versions import admits, named_versions, parse
from envsolve.solver import compat
from envsolve.solver.nearness import TorchGoal, steps
from envsolve.solver.space import Candidate, CompilerChoice, Problem

_ORIGINS = ("pypi", "pytorch", "conda-forge", "system")
_TOOLKIT_ORIGINS = ("conda-forge", "pypi", "nvidia", "system")


class Rank(NamedTuple):
    """Compared field by field. `LOSES` words each field for `--why-not`."""

    python_requires: int
    fails_when_run: int
    stated_torch: int
    stated_python: int
    stated_cuda: int
    stated_packages: int
    flag_cuda: int
    compiler_missing: int
    removed_names: int
    patches: int
    restored_names: int
    torch_distance: float
    compiled_companions: int
    torch_age: int
    may_fail_when_run: int
    repackaged: int
    cuda_distance: int
    toolkit_distance: int
    toolkit_route: int
    arch_gap: int
    unproven: int
    origins: tuple[int, ...]
    cuda: tuple[int, ...]
    python: tuple[int, ...]
    compiler: tuple[int, ...]


LOSES = {
    "python_requires": "its Python is outside what the package declares",
    "fails_when_run": "the repo uses a part of torch that fails with it on this GPU",
    "stated_torch": "its torch is not the one that the authors stated, or is older",
    "stated_python": "its Python is not the one that the authors stated",
    "stated_cuda": "its CUDA is not the one that the authors stated",
    "stated_packages": "more of the repo's package pins would have to move",
    "flag_cuda": "its torch was built with another CUDA than the one asked for",
    "compiler_missing": "its compiler is not installed",
    "removed_names": "its Python or torch has removed something that the repo's code uses",
    "patches": "it needs more patches",
    "restored_names": "the repo's code would need names restored that its torch has removed",
    "torch_distance": "its torch is further from the repo's own or from its date, or is not proven",
    "compiled_companions": "more of the repo's packages would have to be compiled",
    "torch_age": "a newer torch does as well",
    "may_fail_when_run": "a part of torch fails with it on this GPU",
    "repackaged": "its torch is not PyTorch's own build, which other packages' wheels are made for",
    "cuda_distance": "its CUDA is further from the one that the authors stated",
    "toolkit_distance": "its nvcc is further from the CUDA that its torch was built with",
    "toolkit_route": "its toolkit is harder to come by",
    "arch_gap": "it cannot compile for the GPU's own architecture",
    "unproven": "it has not been proven by a real build",
    "origins": "its packages come from a less preferred source",
    "cuda": "an older CUDA does as well, on more drivers",
    "python": "its Python is further from the repo's own (or, lacking that, from its date)",
    "compiler": "its compiler is a less usual one",
}


class Order:
    def __init__(self, problem: Problem) -> None:
        self.p = problem
        self.faithful = problem.request.prefer == "faithful"
        self._torch = TorchGoal(problem)
        self._patched: dict[tuple[str, int, int, int], int] = {}

    def build_bound(self, c: Candidate) -> tuple[float, ...]:
        """A bound on the rank of a torch build with any Python."""
        if any(statement.marker for statement in self.p.statements("torch")):
            return ()
        stated = (self._torch.departure(c), 0, self._departs("cuda", c.build.cuda))
        return (0, 0, *stated, *(0,) * 6, self._torch.distance(c))

    def lower_bound(self, c: Candidate) -> tuple[float, ...]:
        """A bound on the rank that leaves the repo's packages, which take long to weigh, aside."""
        return (
            self._outside_python_requires(c),
            any(self.p.broken_uses(c).values()),
            self._torch.departure(c),
            self._departs("python", c.python.version),
            self._departs("cuda", c.build.cuda),
            *(0, 0, 0),
            self._removed(c, "python", "torch", restored=False),
            0,
            self._removed(c, "torch", restored=True),
            self._torch.distance(c),
            0,
            -self._torch.releases.index(c.build.version),
        )

    def rank(self, c: Candidate) -> Rank:
        """With a tool yet to be chosen, a bound that no choice of it beats."""
        p, build, toolkit = self.p, c.build, c.toolkit
        bare, patches = p.toolchain(Candidate(build, c.python)), self._patches(c)
        codes = p.archs(build.version, toolkit.version) if toolkit else {}
        route = toolkit.route if toolkit else None
        return Rank(
            python_requires=self._outside_python_requires(c),
            fails_when_run=any(p.broken_uses(c).values()),
            stated_torch=self._torch.departure(c),
            stated_python=self._departs("python", c.python.version),
            stated_cuda=self._departs("cuda", build.cuda),
            stated_packages=self.faithful and p.packages.relaxed(bare),
            flag_cuda=not admits(p.request.cuda, build.cuda),
            compiler_missing=p.target.platform == "win-64" and self._lacks_compiler(c),
            removed_names=self._removed(c, "python", "torch", restored=False),
            patches=patches if self.faithful else 0,
            restored_names=self._removed(c, "torch", restored=True),
            torch_distance=self._torch.distance(c),
            compiled_companions=len(p.packages.compiled(bare)) if self.faithful else 0,
            torch_age=-self._torch.releases.index(build.version),
            may_fail_when_run=len(p.broken_uses(c)),
            repackaged=build.origin == "conda-forge",
            cuda_distance=self._distance("cuda", build.cuda),
            toolkit_distance=self._toolkit_distance(c),
            toolkit_route=(not route.confirmed) + (route.origin != route.channel.split("/")[0])
            if route and route.channel
            else int(toolkit is not None),
            arch_gap=sum(sm - (code or 0) for sm, code in codes.items()),
            unproven=bool(toolkit) and not p.proven(c),
            origins=(
                _ORIGINS.index(build.origin),
                c.python.installed is not None,
                _TOOLKIT_ORIGINS.index(toolkit.origin) if toolkit else 0,
            ),
            cuda=(steps(build.cuda) * (1 if self.faithful else -1),),
            python=self._python(c),
            compiler=(patches, *self._compiler(c.compiler)) if c.compiler else (),
        )

    def _lacks_compiler(self, c: Candidate) -> bool:
        if c.compiler:
            return not c.compiler.installed
        return not self.p.target.compilers and self.p.compiles(c) != "none"

    def _patches(self, c: Candidate) -> int:
        """How many kinds. A tool that is yet to be chosen adds none."""
        if self.p.own_code == "none" and self.p.compiles(c) == "none":
            return 0
        python = c.python.version if self._hazards_of_python else ""
        key = python, id(c.build), id(c.toolkit), id(c.compiler)
        if key not in self._patched:
            self._patched[key] = len({hazard.rule for hazard in self.p.breaking(c, "patch")})
        return self._patched[key]

    @cached_property
    def _hazards_of_python(self) -> bool:
        return any(self.p.kb.hazards[hazard.rule].python for hazard in self.p.hazards)

    def _removed(self, c: Candidate, *packages: str, restored: bool) -> int:
        """How many of their releases, up to the candidate's, removed what the repo's code uses."""
        if not self._limits:
            return 0
        versions = {"python": c.python.version, "torch": c.build.version}
        return sum(
            not admits(limit.spec, versions[limit.package])
            for limit in self._limits
            if limit.package in packages and limit.restored == restored
        )

    @cached_property
    def _limits(self) -> tuple[compat.Limit, ...]:
        return compat.preferred(self.p.project, self.p.kb) if self.faithful else ()

    def _outside_python_requires(self, c: Candidate) -> int:
        return sum(
            s.strength == "enforced" and not s.admits(c.python.version)
            for s in self.p.statements("python")
        )

    def _departs(self, name: str, version: str) -> bool:
        stated = self.p.stated(name)
        return self.faithful and stated is not None and not stated.admits(version)

    def _distance(self, name: str, version: str) -> int:
        """How many minors a version is from what the authors stated."""
        stated = self.p.stated(name)
        if stated is None or not self._departs(name, version):
            return 0
        gaps = [abs(steps(version) - steps(v)) for v in named_versions(stated.spec)]
        return 1 + min(gaps, default=0)

    @staticmethod
    def _toolkit_distance(c: Candidate) -> int:
        """Torch's headers may use what its own CUDA added, so a newer nvcc beats an older one."""
        gap = steps(c.toolkit.version) - steps(c.build.cuda) if c.toolkit else 0
        return gap if gap >= 0 else 20 - gap

    def _python(self, c: Candidate) -> tuple[int, ...]:
        released = self.p.kb.torches[c.build.version].date
        day = (self._written or released) if self.faithful else released
        day -= datetime.timedelta(int(self.p.kb.default("python-lag-days")))
        usual = max(
            steps(version)
            for version, release in self.p.kb.pythons.items()
            if release.date <= day or version == self.p.kb.default("oldest-python")
        )
        own, restored = steps(c.python.version), self._removed(c, "python", restored=True)
        return self._distance("python", c.python.version), restored, abs(own - usual), own

    @cached_property
    def _written(self) -> datetime.date | None:
        """The repo's date; but code that pins a torch is no newer than that torch's time."""
        stated = self.p.stated("torch")
        dates = {version: release.date for version, release in self.p.kb.torches.items()}
        if not (self.p.date and stated) or stated.admits(self._torch.releases[-1]):
            return self.p.date
        pinned = max((dates[v] for v in dates if stated.admits(v)), default=min(dates.values()))
        lag = datetime.timedelta(int(self.p.kb.default("torch-lag-days")))
        return min(self.p.date, pinned + lag)

    def _compiler(self, compiler: CompilerChoice) -> tuple[int, ...]:
        version = parse(compiler.version)
        if compiler.release.name == "msvc":
            return tuple(-part for part in version.release)
        usual = int(self.p.kb.default("gcc"))
        return compiler.installed is not None, abs(version.major - usual), -version.major
