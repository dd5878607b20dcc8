"""The repo's packages, for each toolchain that the solver tries."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.model.plan.packages import Deviation, Packages
from envsolve.model.project import LeftOut, Project, Requirement
from envsolve.model.request import Request
from envsolve.model.requirements import FAMILY, name_of
from envsolve.model.values import Platform, Toolchain, Value
from envsolve.model.versions import admits, exact, overlap
from envsolve.solver.compat import preferred
from envsolve.solver.frameworks import lines
from envsolve.solver.frameworks.choosing import Pick
from envsolve.solver.packages import gpu_builds, outside
from envsolve.solver.packages.finder import CompanionFinder, Partition
from envsolve.solver.packages.pins import Fitting
from envsolve.solver.packages.requirements import (
    Stated,
    companion_named,
    gather,
    matches,
    merge,
    parse_line,
    substituted,
    to_line,
)
from envsolve.solver.packages.selection import CompanionSet
from envsolve.solver.packages.setting import Setting

_SETTLING = datetime.timedelta(days=30)  # by then, the packages around a release have caught up


class Chosen(Value, frozen=True):
    packages: Packages
    deviations: tuple[Deviation, ...]
    warnings: tuple[str, ...]
    left_out: tuple[LeftOut, ...] = ()


def _without(project: Project, patterns: Sequence[str]) -> Project:
    def others(needs: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        return tuple(need for need in needs if not matches(need.name, patterns))

    needs, builds = project.needs, project.builds
    needs = replace(
        needs, requirements=others(needs.requirements), constraints=others(needs.constraints)
    )
    builds = replace(builds, requirements=others(builds.requirements))
    return replace(project, needs=needs, builds=builds)


class PackagePlanner:
    """Answers for any toolchain, without touching the disk or the network."""

    def __init__(
        self, project: Project, kb: Knowledge, request: Request, pinned: Sequence[str] = ()
    ) -> None:
        """`pinned` are patterns of the packages that a build of a framework takes the place of."""
        self._kb, self._request, self._sources = kb, request, request.sources
        project = _without(project, pinned)
        needs = project.needs.requirements
        required = [need for need in needs if not need.optional]
        self._from_channels = [need for need in required if outside.own_channel(need, kb)]
        self._conda_only = {n: name for n in required if (name := outside.conda_only(n.name, kb))}
        of_conda = {*self._from_channels, *self._conda_only}
        of_pypi = tuple(need for need in needs if need not in of_conda)
        self._project = replace(project, needs=replace(project.needs, requirements=of_pypi))
        self._reach, self._locked = project.reach, {one.name for one in project.locked}
        self._demands = {r.requirement: r.why for r in request.repairs if not r.conda}
        self._demands |= dict.fromkeys(request.added, "it was asked for with `envsolve add`")
        others = ("python", *pinned)
        self._demands = {
            d: why for d, why in self._demands.items() if not matches(name_of(d), others)
        }
        self._finder = CompanionFinder(project, kb, request)
        self._gathered = cache(self._gather)
        self._selected = cache(self._select)
        self._fitted = cache(self._fit_stated)

    def companions(self, toolchain: Toolchain) -> CompanionSet:
        return self._selected(Setting.of(toolchain))

    def relaxed(self, toolchain: Toolchain) -> int:
        """Count the repo's pins that cannot hold."""
        fitting = self._fitted(toolchain.platform, toolchain.python, toolchain.torch)
        return self.companions(toolchain).relaxed + fitting.relaxed

    def choose(
        self,
        toolchain: Toolchain,
        *,
        as_of: datetime.date | None,
        pins: Mapping[str, str],
        picks: Sequence[Pick] = (),
    ) -> Chosen:
        """Plan the packages for a toolchain, and for the `picks` of JAX and TensorFlow.

        `as_of` is the repo's date, and `pins` are torch's own limits on other packages.
        """
        setting, kb = Setting.of(toolchain), self._kb
        stated, partition = self._gathered(setting.platform, setting.python)
        companions = self._selected(setting)
        uses_torch = setting.torch and self._project.needs.uses_torch
        numpy = [parse_line("numpy")] if uses_torch or companions.specs else []
        brought = (need for need in companions.requires if need.name not in FAMILY)
        indirect = merge((*numpy, *substituted(brought, kb, setting.platform)[0]))
        own = merge(need for pick in picks for need in lines.requirements(pick))
        required = merge((*own.values(), *partition.plain, *indirect.values()))
        required, limits, on_cpu = gpu_builds.chosen(required, setting, kb)
        listed = merge((*required.values(), *stated.constraints))
        locked = (parse_line(f"{one.name}=={one.version}") for one in self._project.locked)
        capped = merge(locked if picks else ()) | merge(self._project.needs.overrides)
        capped |= {name: need for name, need in listed.items() if lines.is_capped(need.spec)}
        followers = lines.following(picks, capped, setting.python, as_of)
        for one in followers:
            listed[one.name] = replace(listed.get(one.name, capped[one.name]), spec=one.chosen)
        fitting = Fitting(listed.values(), setting, kb, self._reach)
        limits += (limit for pick in picks for limit in lines.limits(pick))
        for name, spec, why in limits:
            fitting.limit(name, spec, why, firm=True)
        fitting.lines |= {need.name + need.spec: True for need in own.values()}
        fitting.fit(pins, as_of, companions.specs)
        leaders = (companions.leading_date, *(pick.build.date for pick in picks))
        if as_of and (youngest := max(filter(None, leaders), default=as_of)) > as_of:
            as_of = youngest + _SETTLING
        families = [name for pick in picks for name in pick.goal.signs.brought_by]
        for limit in preferred(self._project, kb):
            if limit.restored and matches(limit.package, families):
                continue  # so old a release does not run with the framework's
            if limit.package not in ("python", *FAMILY, *(pick.goal.name for pick in picks)):
                fitting.limit(limit.package, limit.spec, limit.why, firm=False)

        plain = [fitting.requirement(name) for name in required]
        binary = kb.hard_to_build(setting.platform, setting.python)
        conda, lacking, conda_warnings = self._conda(required, companions, setting)
        used, index_warnings = outside.indexes(self._project, kb, self._request)
        usual, *retries = (tools for tools in kb.build_tools if setting.fits(tools.when))
        settled = {*fitting.specified(), *self._locked}
        packages = replace(
            self._limited(fitting, plain, as_of),
            companions=companions.planned(toolchain),
            conda=(*conda, *(spec for pick in picks for spec in lines.conda(pick))),
            earlier=lines.held_back(picks, as_of, settled - {one.name for one in followers}),
            indexes=used,
            dates=fitting.later_dates(as_of, binary, companions.dates),
            binary=tuple(binary),
            optional=self._optional(required.keys() - indirect.keys() - own.keys()),
            build_constraints=usual.constraints,
            build_retries=tuple(tools.constraints for tools in retries),
            build_helpers=tuple(name for tools in (usual, *retries) for name in tools.helpers),
        )
        wheelless = (
            f"{name} is not known to have a wheel for Python {setting.python}; try --python."
            for name in fitting.wheelless()
        )
        return Chosen(
            packages,
            (*followers, *stated.deviations, *companions.deviations, *fitting.deviations()),
            (*companions.warnings, *wheelless, *on_cpu, *conda_warnings, *index_warnings),
            (*companions.left_out, *stated.left_out, *lacking),
        )

    def _limited(
        self, fitting: Fitting, plain: list[Requirement], as_of: datetime.date | None
    ) -> Packages:
        """Return the requirements, with all that limits their versions."""
        required = {need.name for need in plain}

        def is_plain(line: str) -> bool:
            return name_of(line) in required or not companion_named(name_of(line), self._kb)

        unlisted = (fitting.requirement(name) for name in fitting.stated if name not in required)
        limits = {line: firm for line, firm in fitting.lines.items() if is_plain(line)}
        # As a constraint, what the user or a repair demands is never relaxed.
        demands = (need for need in map(parse_line, self._demands) if need.name in required)
        held = (n for n in demands if n.spec and overlap(n.spec, fitting.specs[n.name]))
        limits |= {need.name + need.spec: True for need in held}
        undated = {need.name for need in plain if exact(need.spec) or need.name in fitting.whys}
        undated.update(name_of(line) for line in self._demands if ">" in line)
        undated.update(map(name_of, self._request.added))
        torch = self._kb.torches.get(fitting.setting.torch)
        family = {name: getattr(torch, name, "") for name in FAMILY[1:]}
        return Packages(
            requirements=tuple(sorted(map(to_line, plain))),
            constraints=tuple(sorted({*map(to_line, unlisted), *limits})),
            soft=tuple(sorted(line for line, firm in limits.items() if not firm)),
            as_of=as_of,
            undated=tuple(sorted(undated)) if as_of else (),
            family=tuple(f"{name}=={version}" for name, version in family.items() if version),
            limits=tuple(x for x in fitting.unsettled(as_of) if is_plain(x.constraint)),
        )

    def _optional(self, names: set[str]) -> tuple[str, ...]:
        """Return those of `names` that neither the repo's scripts nor its builds import."""
        reach, builds = self._project.reach, self._project.builds
        used = {name for name, use in reach.providers if use.certainty != "guarded"}
        used |= {*map(name_of, self._demands), *(need.name for need in builds.requirements)}
        if all(start.entry.endswith(".ipynb") for start in reach.starts if not start.side):
            needs = self._project.needs  # a notebook shows only a part of what the repo does
            dumps = needs.dumps
            used |= {need.name for need in needs.requirements if need.evidence.file not in dumps}
        return tuple(sorted(names - used)) if reach.starts else ()

    def _conda(
        self, required: Iterable[str], companions: CompanionSet, setting: Setting
    ) -> tuple[tuple[str, ...], list[LeftOut], list[str]]:
        """Return the match specs, what is left out, and warnings."""
        project, kb = self._project, self._kb
        listed, unneeded = outside.conda_packages(project, kb)
        from_channels, barred = outside.from_channels(self._from_channels, kb, self._sources)
        listed += self._conda_only.values()
        listed += companions.conda
        listed += (repair.requirement for repair in self._request.repairs if repair.conda)
        packages, platform = [*required, *companions.specs], setting.platform
        libraries = outside.system_libraries(project, packages, platform, kb)
        if "conda-forge" in self._sources:
            specs = outside.for_platform((*listed, *libraries, *from_channels), platform, kb)
            return specs, unneeded + barred, []
        # The toolkit's parts come with the toolkit, and a machine may well have the libraries.
        own = set(listed) - {part.name for part in kb.toolkit_parts}
        names = ", ".join(outside.for_platform(own, setting.platform, kb))
        warning = f"Install {names} yourself: --sources lacks `conda-forge`."
        return (), unneeded + barred, [warning] if names else []

    def _gather(self, platform: Platform, python: str) -> tuple[Stated, Partition]:
        stated = gather(self._project, self._kb, platform, python, self._demands)
        if unused := self._unused_sdists(stated.required):
            required = {name: need for name, need in stated.required.items() if name not in unused}
            left_out = (*stated.left_out, *unused.values())
            stated = replace(stated, required=required, left_out=left_out)
        limits = {limit.name: limit.spec for limit in self._project.needs.constraints}
        return stated, self._finder.partition(stated.required, limits)

    def _unused_sdists(self, required: Mapping[str, Requirement]) -> dict[str, LeftOut]:
        """Find what would have to be compiled, though only a dump of an environment lists it."""
        project, found = self._project, {}
        sdists = [r for r in self._request.readings if not r.url]
        built = [r for r in sdists if r.compiles != "none" or not r.isolated]
        unused = set(self._optional({reading.name for reading in built}))
        unused -= set(map(canonicalize_name, project.reach.flags[1]))  # --extra
        for reading in built:
            need = required.get(reading.name)
            if need and need.name in unused and need.evidence.file in project.needs.dumps:
                why = "lists a whole environment, no entry imports it, and it has no wheel"
                if admits(need.spec, reading.version) and not companion_named(need.name, self._kb):
                    found[need.name] = LeftOut(need.name, f"{need.evidence.file} {why}")
        return found

    def _select(self, setting: Setting) -> CompanionSet:
        partition, limits = self._gathered(setting.platform, setting.python)[1], {}
        if partition.companions:
            limits = self._fitted(setting.platform, setting.python, setting.torch).limits
        return CompanionSet(self._finder, partition, setting, limits)

    def _fit_stated(self, platform: Platform, python: str, torch: str) -> Fitting:
        """Fit the repo's own pins, before any companion is chosen."""
        stated, partition = self._gathered(platform, python)
        setting = Setting(platform, python, torch, "0", "pypi", "0", (), 0)
        fitting = Fitting((*partition.plain, *stated.constraints), setting, self._kb, self._reach)
        specs = {name: need.requirement.spec for name, need in partition.companions.items()}
        fitting.fit({}, self._project.date, specs)
        return fitting
