"""Which of two candidates that obey every rule is the better one. Lower ranks first."""

import datetime
from functools import cached_property
from typing import NamedTuple

from envsolve.kb.schema.toolchain import TorchBuild
from envsolve.model.versions import admits, named_versions, parse
from envsolve.solver.compat import Preference, preferred
from envsolve.solver.nearness import TorchGoal, steps
from envsolve.solver.rules import RULES
from envsolve.solver.space import Candidate, CompilerChoice, Problem

# PyTorch's index is the one that mirrors and firewalls most often lack.
_TORCH_ROUTES = {"pypi": 0, "system": 0, "conda-forge": 1, "pytorch": 2}
_TO_COMPILE = 1.25  # in minors of torch: published wheels are worth the next one, but no more
_TOOLKIT_ORIGINS = ("conda-forge", "pypi", "nvidia", "system")


def _torch_route(origin: str, platform: str) -> int:
    """On Windows no torch of conda-forge's has been run, and wheels are made for PyTorch's own."""
    return _TORCH_ROUTES[origin] + 2 * ((origin, platform) == ("conda-forge", "win-64"))


class Rank(NamedTuple):
    """Compared field by field; each default is the best. `LOSES` words them for `--why-not`."""

    python_requires: int = 0
    fails_when_run: int = 0
    installer: int = 0
    stated_framework: int = 0
    stated_torch: int = 0
    stated_python: int = 0
    framework_distance: tuple[int, ...] = ()
    stated_cuda: int = 0
    stated_packages: int = 0
    on_cpu: int = 0
    flag_cuda: int = 0
    compiler_missing: int = 0
    removed_names: int = 0
    patches: int = 0
    restored_names: int = 0
    torch_distance: float = 0
    compiled_companions: int = 0
    torch_age: int = 0
    may_fail_when_run: int = 0
    older_toolkit: int = 0
    torch_route: int = 0
    cuda_distance: int = 0
    toolkit_distance: int = 0
    toolkit_route: int = 0
    arch_gap: int = 0
    origins: tuple[int, ...] = ()
    cuda: tuple[int, ...] = ()
    python: tuple[int, ...] = ()
    compiler: tuple[int, ...] = ()


LOSES = {
    "python_requires": "its Python is outside what the package declares",
    "fails_when_run": "the repo uses a part of torch that fails with it on this GPU",
    "installer": "its nvcc comes by NVIDIA's installer, which does not run on new systems",
    "stated_framework": "its JAX or TensorFlow is not the one that the authors stated, or is older",
    "stated_torch": "its torch is not the one that the authors stated, or is older",
    "stated_python": "its Python is not the one that the authors stated",
    "framework_distance": "its JAX or TensorFlow is further from the repo's own or from its date",
    "stated_cuda": "its CUDA is not the one that the authors stated",
    "stated_packages": "more of the repo's package pins would have to move",
    "on_cpu": "a framework that the entries compute with would be left on the CPU",
    "flag_cuda": "its torch was built with another CUDA than the one asked for",
    "compiler_missing": "its compiler is not installed",
    "removed_names": "its Python or torch has removed something that the repo's code uses",
    "patches": "it needs more patches",
    "restored_names": "the repo's code would need names restored that its torch has removed",
    "torch_distance": "its torch is further from the repo's, is not proven, or has fewer wheels",
    "compiled_companions": "more of the repo's packages would have to be compiled",
    "torch_age": "a newer torch does as well",
    "may_fail_when_run": "a part of torch fails with it on this GPU",
    "older_toolkit": "its nvcc is older than its torch's CUDA, which torch's headers may use",
    "torch_route": "the same torch can be had by a surer route: PyPI, or else conda-forge",
    "cuda_distance": "its CUDA is further from the one that the authors stated",
    "toolkit_distance": "its nvcc is further from the CUDA that its torch was built with",
    "toolkit_route": "its toolkit is harder to come by",
    "arch_gap": "it cannot compile for the GPU's own architecture",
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
        self._cuda_departures: dict[str, bool] = {}
        self._lag = datetime.timedelta(int(problem.kb.default("torch-lag-days")))

    def build_bound(self, c: Candidate) -> Rank:
        """Return a bound on the rank of a torch build with any Python."""
        if any(statement.marker for statement in self.p.statements("torch")):
            return Rank()
        return Rank(
            stated_torch=self._torch.departure(c),
            stated_cuda=self._departs_from_cuda(c),
            torch_distance=self._torch.distance(c),
        )

    def lower_bound(self, c: Candidate) -> Rank:
        """Return a bound that leaves aside the tools, and the packages, which are slow to weigh."""
        main, python = self.p.main_pick(c), c.python.version
        return Rank(
            stated_framework=main.goal.departure(main.build, python) if main else 0,
            framework_distance=main.goal.distance(main.build, python) if main else (),
            on_cpu=self._on_cpu(c),
            python_requires=self._outside_python_requires(c),
            fails_when_run=any(self.p.broken_uses(c).values()),
            stated_torch=self._torch.departure(c),
            stated_python=self._departs("python", c.python.version),
            stated_cuda=self._departs_from_cuda(c),
            removed_names=self._removed(c, "python", "torch", restored=False),
            restored_names=self._removed(c, "torch", restored=True),
            torch_distance=self._torch.distance(c),
            torch_age=self._torch.age(c),
        )

    def rank(self, c: Candidate) -> Rank:
        """Rank a candidate. With a tool yet to be chosen, no choice of it ranks better."""
        p, build, toolkit = self.p, c.build, c.toolkit
        bare, patches = p.toolchain(Candidate(build, c.python)), self._patches(c)
        codes = p.archs(build.version, toolkit.version) if toolkit else {}
        bound = self.lower_bound(c)
        compiled = len(p.packages.companions(bare).compiled) if self.faithful else 0
        return bound._replace(
            installer=bool(toolkit and toolkit.route and toolkit.route.post_link),
            stated_packages=self.faithful and p.packages.relaxed(bare),
            flag_cuda=not admits(p.request.cuda, build.cuda),
            compiler_missing=p.target.platform == "win-64" and self._lacks_compiler(c),
            patches=patches if self.faithful else 0,
            torch_distance=bound.torch_distance + (_TO_COMPILE if compiled else 0),
            compiled_companions=compiled,
            may_fail_when_run=len(p.broken_uses(c)),
            older_toolkit=bool(toolkit and steps(toolkit.version) < steps(build.cuda)),
            torch_route=_torch_route(build.origin, build.platform),
            cuda_distance=self._distance("cuda", build.cuda),
            toolkit_distance=self._toolkit_distance(c),
            toolkit_route=self._toolkit_effort(c),
            arch_gap=sum(sm - (code or 0) for sm, code in codes.items()),
            origins=(
                build.origin == "system",
                c.python.installed is not None,
                _TOOLKIT_ORIGINS.index(toolkit.origin) if toolkit else 0,
            ),
            cuda=self._cuda(c),
            python=self._python(c),
            compiler=(patches, *self._compiler(c.compiler)) if c.compiler else (),
        )

    def _on_cpu(self, c: Candidate) -> int:
        """Count the frameworks that should use the GPU and do not; twice, the absent ones."""
        chooser, picks = self.p.frameworks, self.p.stack(c).picks
        absent = set(chooser.planned).difference(pick.goal for pick in picks)
        return 2 * len(absent) + sum(chooser.computes(p.goal) and not p.on_gpu for p in picks)

    def _cuda(self, c: Candidate) -> tuple[int, ...]:
        own = steps(c.build.cuda)
        if main := self.p.main_pick(c):  # of two builds, the older CUDA runs on more drivers
            return steps(main.build.cuda), abs(own - steps(main.build.cuda))
        if not c.build.version:
            return abs(own - steps(self._torch.usual_cuda)), own
        return (own if self.faithful else -own,)

    def _lacks_compiler(self, c: Candidate) -> bool:
        if c.compiler:
            return not c.compiler.installed
        return not self.p.target.compilers and self.p.compiles(c) != "none"

    def _patches(self, c: Candidate) -> int:
        """Count the kinds of patch. A tool that is yet to be chosen adds none."""
        if self.p.own_code == "none" and self.p.compiles(c) == "none":
            return 0
        return len({hazard.rule for hazard in self.p.breaking(c, "patch")})

    def _removed(self, c: Candidate, *packages: str, restored: bool) -> int:
        """Count their releases, up to the candidate's, that removed what the repo's code uses."""
        versions = {"python": c.python.version, "torch": c.build.version}
        return sum(
            not admits(limit.spec, versions[limit.package])
            for limit in self._limits
            if limit.package in packages and versions[limit.package] and limit.restored == restored
        )

    @cached_property
    def _limits(self) -> tuple[Preference, ...]:
        return preferred(self.p.project, self.p.kb) if self.faithful else ()

    def _outside_python_requires(self, c: Candidate) -> int:
        return sum(
            s.strength == "enforced" and not s.admits(c.python.version)
            for s in self.p.statements("python")
        )

    def _departs(self, name: str, version: str) -> bool:
        stated = self.p.stated(name)
        return self.faithful and stated is not None and not stated.admits(version)

    def _departs_from_cuda(self, c: Candidate) -> bool:
        """A stated CUDA tells which torch the authors had. Any build of that release will do."""
        version = c.build.version
        departs = self._departs("cuda", c.build.cuda)
        if not (departs and version) or self.p.frameworks.main:
            return departs
        if version not in self._cuda_departures:
            builds = (b for b in self.p.builds if b.version == version)
            self._cuda_departures[version] = all(
                self._departs("cuda", build.cuda) or not self._is_usable(build) for build in builds
            )
        return self._cuda_departures[version]

    def _is_usable(self, build: TorchBuild) -> bool:
        alone = Candidate(build, self.p.pythons[0])
        return not any(rule.check(self.p, alone) for rule in RULES if rule.stage == "torch")

    def _distance(self, name: str, version: str) -> int:
        """Count the minors between a version and what the authors stated."""
        stated = self.p.stated(name)
        if stated is None or not self._departs(name, version):
            return 0
        gaps = [abs(steps(version) - steps(v)) for v in named_versions(stated.spec)]
        return 1 + min(gaps, default=0)

    @staticmethod
    def _toolkit_distance(c: Candidate) -> int:
        """Count the minors from torch's CUDA."""
        return abs(steps(c.toolkit.version) - steps(c.build.cuda)) if c.toolkit else 0

    @staticmethod
    def _toolkit_effort(c: Candidate) -> int:
        """Return 0 for a confirmed route on its origin's own channel, and more for the others."""
        route = c.toolkit.route if c.toolkit else None
        if route and route.channel:
            return (not route.confirmed) + (route.origin != route.channel.split("/")[0])
        return 1 if c.toolkit else 0

    def _python(self, c: Candidate) -> tuple[int, ...]:
        """Rank a Python: by the stated one, by what it removed, and then by the usual one."""
        released = self.p.release(c.build.version).date
        day = (self._written or released) if self.faithful else released
        if main := self.p.main_pick(c):
            released = main.build.date
            day = min((self.faithful and self.p.date) or released, released + self._lag)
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
        return min(self.p.date, pinned + self._lag)

    def _compiler(self, compiler: CompilerChoice) -> tuple[int, ...]:
        version = parse(compiler.version)
        if compiler.release.name == "msvc":
            return tuple(-part for part in version.release)
        usual = int(self.p.kb.default("gcc"))
        return compiler.installed is not None, abs(version.major - usual), -version.major
