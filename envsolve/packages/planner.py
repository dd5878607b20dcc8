"""The repo's packages, for each toolchain that the solver tries."""

import datetime
from collections.abc import Iterable, Mapping
from functools import cache

from envsolve.kb import Knowledge
from envsolve.packages.dating import date_packages
from envsolve.packages.outside import conda_specs, indexes
from envsolve.packages.pins import Fitting
from envsolve.packages.requirements import (
    Gathered,
    companion_named,
    gather,
    merge,
    parse_line,
    to_line,
)
from envsolve.packages.selection import CompanionPlanner, Selection, Split
from envsolve.packages.setting import Setting
from envsolve.plan import Deviation, Packages
from envsolve.project import Project
from envsolve.project.readings import Reading
from envsolve.steps.pins import FAMILY
from envsolve.values import Origin, Platform, Toolchain, Value


class Chosen(Value, frozen=True):
    packages: Packages
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


class PackagePlanner:
    """Answers for any toolchain, without touching the disk or the network."""

    def __init__(
        self,
        project: Project,
        kb: Knowledge,
        sources: frozenset[Origin],
        readings: Iterable[Reading] = (),
    ) -> None:
        self._project = project
        self._kb = kb
        self._sources = sources
        self._companions = CompanionPlanner(project, kb, sources, readings)
        self._gathered = cache(self._gather)
        self._selected = cache(self._select)
        self._fitted = cache(self._fit_stated)

    def compiled(self, toolchain: Toolchain) -> tuple[str, ...]:
        """The companions that need a toolkit, at install or at run time."""
        return self._selected(Setting.of(toolchain)).compiled

    def needs_compiler(self, toolchain: Toolchain) -> bool:
        """Whether a dependency is known to compile anything, CUDA or not."""
        return self._selected(Setting.of(toolchain)).needs_compiler

    def obstacle(self, toolchain: Toolchain) -> str | None:
        """Why a companion that another toolchain could serve cannot be had with this one."""
        return self._selected(Setting.of(toolchain)).obstacle

    def relaxed(self, toolchain: Toolchain) -> int:
        """How many of the repo's pins cannot hold."""
        fitting = self._fitted(toolchain.platform, toolchain.python, toolchain.torch)
        return self._selected(Setting.of(toolchain)).relaxed + fitting.relaxed

    bends = relaxed

    def choose(
        self,
        toolchain: Toolchain,
        *,
        as_of: datetime.date | None,
        earliest: datetime.date,
        pins: Mapping[str, str],
    ) -> Chosen:
        setting = Setting.of(toolchain)
        stated, split = self._gathered(setting.platform, setting.python)
        tied = self._selected(setting)
        deviations = [*stated.deviations, *tied.deviations]
        warnings = [*stated.warnings, *tied.warnings]
        warnings += (f"{part.name} is left out: {part.why}." for part in tied.left_out)

        numpy = [parse_line("numpy")] if self._project.needs.uses_torch or tied.specs else []
        brought = (need for need in tied.requires if need.name not in FAMILY)
        required = merge((*split.plain, *numpy, *brought))
        fitting = Fitting((*required.values(), *stated.constraints), setting, self._kb)
        fitting.fit(pins, as_of, tied.specs)
        deviations += fitting.deviations()
        warnings += (
            f"{name} is not known to have a wheel for Python {setting.python}; try --python."
            for name in fitting.wheelless()
        )

        plain = [fitting.requirement(name) for name in required]
        dating = date_packages(plain, tied.dates, fitting, as_of, earliest)
        unlisted = (
            fitting.requirement(c.name) for c in stated.constraints if c.name not in required
        )
        limits = {
            line: firm
            for line, firm in fitting.lines.items()
            if not companion_named(parse_line(line).name, self._kb)
            or parse_line(line).name in required
        } | dict.fromkeys(dating.constraints, False)
        conda, conda_warnings = conda_specs(self._project, self._sources, tied.conda)
        used, index_warnings = indexes(self._project, self._kb, self._sources)
        packages = Packages(
            requirements=tuple(sorted(map(to_line, plain))),
            constraints=tuple(sorted({*map(to_line, unlisted), *limits})),
            soft=tuple(sorted(line for line, firm in limits.items() if not firm)),
            build_constraints=self._kb.build_tools[0].names,
            companions=tied.companions(toolchain),
            conda=conda,
            indexes=used,
            as_of=dating.as_of,
            undated=dating.undated,
        )
        return Chosen(packages, tuple(deviations), (*warnings, *conda_warnings, *index_warnings))

    def _gather(self, platform: Platform, python: str) -> tuple[Gathered, Split]:
        stated = gather(self._project, self._kb, platform, python)
        limits = {limit.name: limit.spec for limit in self._project.needs.constraints}
        return stated, self._companions.split(stated.required, limits)

    def _select(self, setting: Setting) -> Selection:
        split = self._gathered(setting.platform, setting.python)[1]
        fitting = split.tied and self._fitted(setting.platform, setting.python, setting.torch)
        return self._companions.select(split, setting, fitting.limits if fitting else {})

    def _fit_stated(self, platform: Platform, python: str, torch: str) -> Fitting:
        """The repo's own pins, before any companion is chosen."""
        stated, split = self._gathered(platform, python)
        setting = Setting(platform, python, torch, "0", "pypi", "0", (), 0)
        fitting = Fitting((*split.plain, *stated.constraints), setting, self._kb)
        specs = {name: tied.requirement.spec for name, tied in split.tied.items()}
        fitting.fit({}, self._project.date, specs)
        return fitting
