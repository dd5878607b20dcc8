"""The repo's packages, as the solver asks about them."""

import datetime
from collections.abc import Mapping
from functools import cache

from msgspec.structs import replace

from envsolve.packages import companions
from envsolve.packages.asks import (
    Asks,
    applies,
    companion_named,
    gather,
    is_wheel,
    merge,
    parse_line,
    to_line,
)
from envsolve.packages.catalog import Catalog, CompanionPackage
from envsolve.packages.companions import Pick, Refusal, Setting
from envsolve.packages.dating import date_packages
from envsolve.packages.outside import conda_specs, indexes
from envsolve.packages.pins import Fitting
from envsolve.packages.specs import exact
from envsolve.plan import Companion, Deviation, Packages
from envsolve.project import Project, Requirement
from envsolve.values import Origin, Platform, Toolchain, Value

Picks = dict[str, tuple[Requirement, Pick | Refusal]]


class Chosen(Value, frozen=True):
    packages: Packages
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


class Wants:
    """Answers for any toolchain, without touching the disk or the network."""

    def __init__(self, project: Project, catalog: Catalog, sources: frozenset[Origin]) -> None:
        self._project = project
        self._catalog = catalog
        self._sources = sources
        self._asks = cache(self._gather)
        self._picks = cache(self._pick_all)
        self._plain_bends = cache(self._count_plain_bends)

    def compiled(self, toolchain: Toolchain) -> tuple[str, ...]:
        """The companions that need a toolkit, at install or at run time."""
        return tuple(
            name
            for name, (_, choice) in self._choices(toolchain).items()
            if isinstance(choice, Pick) and (choice.compiled or choice.package.toolkit)
        )

    def obstacle(self, toolchain: Toolchain) -> str | None:
        """Why a companion that another toolchain could serve cannot be had with this one."""
        refusals = (c for _, c in self._choices(toolchain).values() if isinstance(c, Refusal))
        return next((refusal.why for refusal in refusals if not refusal.final), None)

    def bends(self, toolchain: Toolchain) -> int:
        """How many of the repo's pins cannot hold."""
        tied = sum(isinstance(c, Pick) and c.bent for _, c in self._choices(toolchain).values())
        t = toolchain
        return tied + self._plain_bends(t.platform, t.python, t.torch)

    def choose(
        self,
        toolchain: Toolchain,
        *,
        as_of: datetime.date | None,
        earliest: datetime.date,
        pins: Mapping[str, str],
    ) -> Chosen:
        setting = Setting.of(toolchain)
        asks = self._asks(setting.platform, setting.python)
        deviations, warnings = list(asks.deviations), list(asks.warnings)
        picks = []
        for name, (ask, choice) in self._picks(setting, as_of).items():
            if isinstance(choice, Refusal):
                warnings.append(f"{name} ({ask.evidence}) is left out: {choice.why}.")
                continue
            picks.append(choice)
            deviations += _deviation(ask, choice, setting)

        wanted = merge((*asks.plain, *self._brought(picks, setting)))
        fitting = Fitting(
            merge((*wanted.values(), *asks.constraints)).values(), setting, self._catalog
        )
        fitting.specs.update({p.name: p.spec for p in picks if p.name not in wanted})
        fitting.fit(pins, as_of)
        deviations += fitting.deviations()
        for name in fitting.wheelless():
            if wanted.pop(name, None):
                warnings.append(f"{name} is left out: it has no wheel for Python {setting.python}.")

        # The setup.py behind a URL may import torch, so it is built once torch is there.
        remote = [ask for ask in wanted.values() if ask.url and not is_wheel(ask.url)]
        plain = [fitting.requirement(name) for name, ask in wanted.items() if ask not in remote]
        dating = date_packages(plain, picks, fitting, as_of, earliest)
        unlisted = (fitting.requirement(c.name) for c in asks.constraints if c.name not in wanted)
        limits = (name + spec for name, spec in fitting.limits.items())
        extra = (spec for choice in picks if choice.compiled for spec in choice.package.conda)
        conda, conda_warnings = conda_specs(self._project, self._sources, extra)
        used, index_warnings = indexes(self._project, self._sources)
        packages = Packages(
            requirements=tuple(sorted(map(to_line, plain))),
            constraints=tuple(sorted({*map(to_line, unlisted), *limits, *dating.constraints})),
            companions=(
                *(
                    companions.to_companion(choice, toolchain, self._sources)
                    for choice in picks
                    if choice.route not in ("plain", "torch")
                ),
                *(
                    Companion(name=a.name, requirement=to_line(a), compiled=False, with_deps=True)
                    for a in remote
                ),
            ),
            conda=conda,
            indexes=used,
            as_of=dating.as_of,
            undated=dating.undated,
        )
        return Chosen(packages, tuple(deviations), (*warnings, *conda_warnings, *index_warnings))

    def _gather(self, platform: Platform, python: str) -> Asks:
        return gather(self._project, self._catalog, self._sources, platform, python)

    def _choices(self, toolchain: Toolchain) -> Picks:
        if not self._asks(toolchain.platform, toolchain.python).tied:
            return {}
        return self._picks(Setting.of(toolchain), self._project.date)

    def _pick_all(self, setting: Setting, date: datetime.date | None) -> Picks:
        """Each companion, after those that it needs."""
        tied = {p.name: ask for ask, p in self._asks(setting.platform, setting.python).tied}
        picks: Picks = {}
        seen = set()

        def visit(ask: Requirement, package: CompanionPackage) -> None:
            if package.name in seen:
                return
            seen.add(package.name)
            choice = companions.pick(ask, package, setting, self._catalog, self._sources, date)
            for need in _needs(choice, setting):
                if other := companion_named(need.name, self._catalog):
                    visit(tied.get(other.name, replace(need, evidence=ask.evidence)), other)
            picks[package.name] = ask, choice

        for ask, package in self._asks(setting.platform, setting.python).tied:
            visit(ask, package)
        return picks

    def _brought(self, picks: list[Pick], setting: Setting) -> list[Requirement]:
        """The plain requirements that come with torch and the companions."""
        brought = [parse_line("numpy")] if self._project.needs.uses_torch or picks else []
        for choice in picks:
            if choice.route == "plain":
                brought.append(parse_line(choice.name + choice.spec))
            needs = _needs(choice, setting)
            brought += (n for n in needs if not companion_named(n.name, self._catalog))
        return brought

    def _count_plain_bends(self, platform: Platform, python: str, torch: str) -> int:
        asks = self._asks(platform, python)
        setting = Setting(platform, python, torch, "", "pypi", "", (0,))
        fitting = Fitting(merge((*asks.plain, *asks.constraints)).values(), setting, self._catalog)
        fitting.fit({}, self._project.date)
        return len(fitting.deviations()) + len(fitting.wheelless())


def _needs(choice: Pick | Refusal, setting: Setting) -> list[Requirement]:
    needs = map(parse_line, choice.requires if isinstance(choice, Pick) else ())
    return [need for need in needs if applies(need, setting.platform, setting.python)]


def _deviation(ask: Requirement, choice: Pick, setting: Setting) -> list[Deviation]:
    toolchain = f"torch {setting.torch}, CUDA {setting.torch_cuda} and Python {setting.python}"
    if choice.bent:
        chosen = exact(choice.spec) or choice.spec or "the one that torch brings"
        return [Deviation(ask.name, ask.spec, chosen, f"{to_line(ask)} does not fit {toolchain}")]
    if choice.release.distribution and ask.name != choice.name:
        return [Deviation(ask.name, to_line(ask), choice.name, f"it is the build for {toolchain}")]
    return []
