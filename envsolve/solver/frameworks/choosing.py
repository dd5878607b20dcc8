"""The builds of JAX and TensorFlow that go with a Python, a CUDA and a torch."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

from envsolve.kb import Knowledge
from envsolve.kb.schema.frameworks import FrameworkBuild
from envsolve.kb.schema.toolchain import TorchBuild
from envsolve.model.project import Project
from envsolve.model.request import Request
from envsolve.model.target import InstalledPython, Target
from envsolve.model.versions import overlap, parse
from envsolve.solver.frameworks.goal import Goal
from envsolve.solver.frameworks.wanted import computing_uses


class Pick(NamedTuple):
    goal: Goal
    build: FrameworkBuild
    on_gpu: bool
    installed: bool = False  # it is that of an installed Python


class Stack(NamedTuple):
    """The picks, the main one first; or what keeps the main one from the GPU."""

    picks: tuple[Pick, ...] = ()
    obstacle: str = ""


class Chooser:
    def __init__(
        self,
        names: tuple[str, ...],
        project: Project,
        target: Target,
        request: Request,
        kb: Knowledge,
    ) -> None:
        """`names` are the frameworks that the repo needs, the main one first."""
        self._project, self._target, self._request, self._kb = project, target, request, kb
        self.goals = [Goal(n, project, target, request, kb) for n in names if n != "torch"]
        self.main = self.goals[0] if self.goals and names[0] != "torch" else None
        self.stack = cache(self._stack)

    @cached_property
    def planned(self) -> list[Goal]:
        """Those whose release is the plan's to pin. One that only serves torch code is not."""
        return [goal for goal in self.goals if self.main or self.computes(goal)]

    @cached_property
    def _torches(self) -> dict[str, FrameworkBuild]:
        return {b.version: b for b in self._kb.framework_builds if b.name == "torch"}

    def computes(self, goal: Goal) -> bool:
        return goal is self.main or computing_uses(self._project, goal.signs) > 0

    def _stack(self, base: TorchBuild, python: str, installed: InstalledPython | None) -> Stack:
        picks: list[Pick] = []
        for goal in self.goals:
            pick = self._installed(goal, installed)
            if pick is None and "pypi" in self._request.sources:
                pick = self._on_gpu(goal, base, python, picks) or self._on_cpu(goal, python, picks)
            if pick:
                picks.append(pick)
            elif goal is self.main:
                return Stack(obstacle=self._obstacle(goal, base, python))
        return Stack(tuple(picks))

    def _installed(self, goal: Goal, python: InstalledPython | None) -> Pick | None:
        if python is None or "system" not in self._request.sources:
            return None
        for own in (framework for framework in python.frameworks if framework.name == goal.name):
            same = (build for build in goal.builds if build.version == own.version)
            for build in same:
                on_gpu = build in goal.served and _major(own.cuda or "") == _major(build.cuda)
                if on_gpu or (goal is not self.main and not own.cuda):
                    return Pick(goal, build, on_gpu, installed=True)
        return None

    def _on_gpu(self, goal: Goal, base: TorchBuild, python: str, picks: list[Pick]) -> Pick | None:
        if goal.is_for_cpu or goal not in self.planned or not self.computes(goal):
            return None
        options = goal.ranked(python, on_gpu=True)
        if goal is not self.main:  # the GPU is not worth a release that its code may not run on
            options = [b for b in options if b.version == goal.own_version(python)]
        for build in options:
            if self._fits_base(build, base) and _agree(build, picks, libraries=True):
                return Pick(goal, build, on_gpu=True)
        return None

    def _on_cpu(self, goal: Goal, python: str, picks: list[Pick]) -> Pick | None:
        if goal is self.main and not goal.is_for_cpu:
            return None
        options = goal.ranked(python, on_gpu=False)
        is_held = self.computes(goal) or goal.stated(python)
        if picks and not (is_held and options and options[0].version == goal.own_version(python)):
            # It shares protobuf and more with the main one's family, so it is to be of that time.
            day = max(picks[0].build.date, goal.day)
            timely = [build for build in options if build.date <= day]
            options = sorted(timely, key=lambda b: parse(b.version), reverse=True) + options
        fitting = (b for b in options if _agree(b, picks, libraries=False))
        return next((Pick(goal, build, on_gpu=False) for build in fitting), None)

    def _fits_base(self, build: FrameworkBuild, base: TorchBuild) -> bool:
        """NVIDIA's wheels for two majors write the same files, and torch pins those of its own."""
        if _major(build.cuda) != _major(base.cuda):
            return False
        if not base.version or not base.library_headers:
            return True
        torch = self._torches.get(base.version)
        return torch is not None and torch.cuda == base.cuda and not _clashes(build, torch)

    def _obstacle(self, goal: Goal, base: TorchBuild, python: str) -> str:
        if "pypi" not in self._request.sources:
            return (
                f"--sources lacks pypi, and no Python on PATH has a CUDA build of {goal.name} "
                "that the knowledge base knows"
            )
        if not goal.ranked(python, on_gpu=not goal.is_for_cpu):
            return f"no build of {goal.name} that serves this GPU is for Python {python}"
        if base.version:
            return (
                f"no build of {goal.name} for Python {python} can share the CUDA libraries of "
                f"torch {base.version} for CUDA {base.cuda}"
            )
        return f"no build of {goal.name} for Python {python} and this GPU uses CUDA {base.cuda}"


def _major(version: str) -> str:
    return version and str(parse(version).major)


def _clashes(one: FrameworkBuild, other: FrameworkBuild) -> list[str]:
    shared = one.requires.keys() & other.requires.keys()
    return [name for name in shared if not overlap(one.requires[name], other.requires[name])]


def _agree(build: FrameworkBuild, picks: Iterable[Pick], *, libraries: bool) -> bool:
    return not any(
        (libraries and pick.on_gpu) or not name.startswith("nvidia")
        for pick in picks
        for name in _clashes(build, pick.build)
    )
