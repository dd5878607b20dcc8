"""The repo's packages, for each toolchain that the solver tries."""

import datetime
from collections.abc import Mapping
from functools import cache

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import CompanionPackage
from envsolve.packages import companions
from envsolve.packages.companions import Pick, Refusal, Setting
from envsolve.packages.dating import date_packages
from envsolve.packages.outside import conda_specs, indexes
from envsolve.packages.pins import Fitting
from envsolve.packages.requirements import (
    Gathered,
    applies,
    companion_named,
    gather,
    matches,
    merge,
    parse_line,
    to_line,
)
from envsolve.plan import Companion, Deviation, Packages
from envsolve.project import Project, Requirement
from envsolve.specs import both, exact, overlap
from envsolve.values import Origin, Platform, Toolchain, Value

Picks = dict[str, tuple[Requirement, Pick | Refusal]]


class Chosen(Value, frozen=True):
    packages: Packages
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]


class PackagePlanner:
    """Answers for any toolchain, without touching the disk or the network."""

    def __init__(self, project: Project, kb: Knowledge, sources: frozenset[Origin]) -> None:
        self._project = project
        self._kb = kb
        self._sources = sources
        self._gathered = cache(self._gather)
        self._picks = cache(self._pick_all)
        self._fitted = cache(self._fit_stated)

    def compiled(self, toolchain: Toolchain) -> tuple[str, ...]:
        """The companions that need a toolkit, at install or at run time."""
        known = (
            name
            for name, (_, choice) in self._choices(toolchain).items()
            if isinstance(choice, Pick) and (choice.compiled or choice.package.toolkit)
        )
        remote = self._gathered(toolchain.platform, toolchain.python).remote
        return (*known, *(a.name for a in remote if self._compiles(a)))

    def obstacle(self, toolchain: Toolchain) -> str | None:
        """Why a companion that another toolchain could serve cannot be had with this one."""
        refusals = (c for _, c in self._choices(toolchain).values() if isinstance(c, Refusal))
        return next((refusal.why for refusal in refusals if not refusal.final), None)

    def relaxed(self, toolchain: Toolchain) -> int:
        """How many of the repo's pins cannot hold."""
        tied = sum(isinstance(c, Pick) and c.bent for _, c in self._choices(toolchain).values())
        fitting = self._fitted(toolchain.platform, toolchain.python, toolchain.torch)
        return tied + fitting.relaxed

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
        stated = self._gathered(setting.platform, setting.python)
        deviations, warnings = list(stated.deviations), list(stated.warnings)
        picks = []
        for name, (need, choice) in self._picks(setting).items():
            if isinstance(choice, Refusal):
                warnings.append(f"{name} ({need.evidence}) is left out: {choice.why}.")
                continue
            picks.append(choice)
            deviations += _deviation(need, choice, setting)

        required = merge((*stated.plain, *self._brought(picks, setting)))
        fitting = Fitting((*required.values(), *stated.constraints), setting, self._kb)
        fitting.fit(pins, as_of, {p.package.name: p.spec for p in picks})
        deviations += fitting.deviations()
        warnings += (
            f"{name} is not known to have a wheel for Python {setting.python}; try --python."
            for name in fitting.wheelless()
        )

        plain = [fitting.requirement(name) for name in required]
        dating = date_packages(plain, picks, fitting, as_of, earliest)
        unlisted = (
            fitting.requirement(c.name) for c in stated.constraints if c.name not in required
        )
        limits = {
            line: firm
            for line, firm in fitting.lines.items()
            if not companion_named(parse_line(line).name, self._kb)
            or parse_line(line).name in required
        } | dict.fromkeys(dating.constraints, False)
        extra = (spec for choice in picks for spec in choice.release.conda)
        conda, conda_warnings = conda_specs(self._project, self._sources, extra)
        used, index_warnings = indexes(self._project, self._kb, self._sources)
        known = (p for p in picks if p.route not in ("plain", "torch"))
        packages = Packages(
            requirements=tuple(sorted(map(to_line, plain))),
            constraints=tuple(sorted({*map(to_line, unlisted), *limits})),
            soft=tuple(sorted(line for line, firm in limits.items() if not firm)),
            build_constraints=self._kb.build_tools[0].names,
            companions=(
                *(companions.to_companion(choice, toolchain, self._sources) for choice in known),
                *map(self._remote, stated.remote),
            ),
            conda=conda,
            indexes=used,
            as_of=dating.as_of,
            undated=dating.undated,
        )
        return Chosen(packages, tuple(deviations), (*warnings, *conda_warnings, *index_warnings))

    def _remote(self, need: Requirement) -> Companion:
        """The setup.py behind a URL may import torch, so it is built once torch is there."""
        compiled = self._compiles(need)
        return Companion(
            name=need.name,
            requirement=to_line(need),
            compiled=compiled,
            env=(("FORCE_CUDA", "1"),) if compiled else (),
            with_deps=True,
        )

    def _compiles(self, need: Requirement) -> bool:
        return any(matches(need.name, entry.names) for entry in self._kb.cuda_names)

    def _gather(self, platform: Platform, python: str) -> Gathered:
        return gather(self._project, self._kb, self._sources, platform, python)

    def _choices(self, toolchain: Toolchain) -> Picks:
        if not self._gathered(toolchain.platform, toolchain.python).tied:
            return {}
        return self._picks(Setting.of(toolchain))

    def _pick_all(self, setting: Setting) -> Picks:
        """Each companion, after those that it needs."""
        tied = {p.name: need for need, p in self._gathered(setting.platform, setting.python).tied}
        limits = self._fitted(setting.platform, setting.python, setting.torch).limits
        picks: Picks = {}
        seen = set()

        def visit(need: Requirement, package: CompanionPackage) -> None:
            if package.name in seen:
                return
            seen.add(package.name)
            # Other packages may accept only some of its releases: keep to those where one fits.
            for spec in dict.fromkeys((both(need.spec, limits.get(package.name, "")), need.spec)):
                narrowed = replace(need, spec=spec if overlap(spec) else need.spec)
                choice = companions.pick(
                    narrowed, package, setting, self._kb, self._sources, self._project.date
                )
                if isinstance(choice, Refusal) or not choice.bent:
                    break
            for extra in _needs(choice, setting):
                if other := companion_named(extra.name, self._kb):
                    visit(tied.get(other.name, replace(extra, evidence=need.evidence)), other)
            picks[package.name] = need, choice

        for need, package in self._gathered(setting.platform, setting.python).tied:
            visit(need, package)
        return picks

    def _brought(self, picks: list[Pick], setting: Setting) -> list[Requirement]:
        """The plain requirements that come with torch and the companions."""
        brought = [parse_line("numpy")] if self._project.needs.uses_torch or picks else []
        for choice in picks:
            if choice.route == "plain":
                brought.append(parse_line(choice.name + choice.spec))
            needs = _needs(choice, setting)
            brought += (n for n in needs if not companion_named(n.name, self._kb))
        return brought

    def _fit_stated(self, platform: Platform, python: str, torch: str) -> Fitting:
        """The repo's own pins, before any companion is chosen."""
        stated = self._gathered(platform, python)
        setting = Setting(platform, python, torch, "0", "pypi", "0", (), 0)
        fitting = Fitting((*stated.plain, *stated.constraints), setting, self._kb)
        fitting.fit({}, self._project.date, {p.name: need.spec for need, p in stated.tied})
        return fitting


def _needs(choice: Pick | Refusal, setting: Setting) -> list[Requirement]:
    needs = map(parse_line, choice.requires if isinstance(choice, Pick) else ())
    return [need for need in needs if applies(need, setting.platform, setting.python)]


def _deviation(need: Requirement, choice: Pick, setting: Setting) -> list[Deviation]:
    toolchain = f"torch {setting.torch}, CUDA {setting.torch_cuda} and Python {setting.python}"
    if choice.bent:
        chosen = exact(choice.spec) or choice.spec or "the one that torch brings"
        return [
            Deviation(need.name, need.spec, chosen, f"{to_line(need)} does not fit {toolchain}")
        ]
    if choice.release.distribution and need.name != choice.name:
        return [
            Deviation(need.name, to_line(need), choice.name, f"it is the build for {toolchain}")
        ]
    return []
