"""The companions of one toolchain: their releases, what they bring, and their warnings."""

import datetime
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from envsolve.kb.schema.packages import CompanionPackage
from envsolve.model import git_urls
from envsolve.model.plan.builds import Install, Pip, SetupScript
from envsolve.model.plan.packages import Companion, Deviation, Fix
from envsolve.model.project import LeftOut, Requirement
from envsolve.model.project.readings import Reading
from envsolve.model.values import Toolchain
from envsolve.model.versions import both, exact, overlap
from envsolve.probe.gpu_code import filled
from envsolve.solver.packages import families, pages
from envsolve.solver.packages.companions import CompanionNeed, Pick, Unavailable, pick
from envsolve.solver.packages.finder import CompanionFinder, Partition
from envsolve.solver.packages.requirements import applies, parse_line, to_line
from envsolve.solver.packages.setting import Setting

# A release on an index, a git repo or an archive. Any other URL is left to pip.
_FETCHABLE = re.compile(r"$|git\+|(https?|file):[^#?]*\.(zip|tgz|tar(\.\w+)?)($|[#?])")
# Of the authors' variables, those that describe their own machine are the plan's to set.
_MACHINE = re.compile(r"ARCH|HOME|PATH|JOBS|^(CC|CXX)$")


class CompanionSet:
    """The companions for one toolchain, each after those that it needs."""

    def __init__(
        self,
        finder: CompanionFinder,
        partition: Partition,
        setting: Setting,
        limits: Mapping[str, str],
    ) -> None:
        """`limits` are what other packages accept, by name."""
        self._finder, self._partition = finder, partition
        self._setting, self._limits = setting, limits
        self._needs = dict(partition.companions)
        self._picks: dict[str, Pick] = {}
        self._unavailable: dict[str, Unavailable] = {}
        self._after: dict[str, list[str]] = {}
        self._left_out = list(partition.left_out)
        self._requires: dict[str, list[Requirement]] = {}
        for name in partition.companions:
            self._visit(name)

    def _visit(self, name: str) -> None:
        """Pick a companion's release, after those of the companions that it requires."""
        if name in self._after:
            return
        self._after[name], self._requires[name] = [], []
        choice = self._pick(self._needs[name])
        if isinstance(choice, Unavailable):
            if held := self._finder.why_held(self._needs[name].package):
                choice = replace(choice, why=f"{held}, and {choice.why}")
            self._unavailable[name] = choice
            return
        if choice.route == "plain":
            self._requires[name].append(parse_line(choice.name + choice.spec))
        read = self._reading(name, choice)
        lines = choice.package.requires + choice.release.requires + (read.requires if read else ())
        for need in map(parse_line, lines):
            if applies(need.marker, self._setting.platform, self._setting.python):
                self._follow(name, replace(need, evidence=self._needs[name].requirement.evidence))
        self._picks[name] = choice

    def _follow(self, name: str, need: Requirement) -> None:
        stated = self._partition.family.requirements
        if need.name in self._finder.own and need.name not in stated:
            return
        if need.name in families.MMCV and not stated.keys().isdisjoint(families.MMCV):
            need = next(stated[other] for other in families.MMCV if other in stated)
        companion = self._needs.get(need.name) or self._finder.classify(stated.get(need.name, need))
        if isinstance(companion, LeftOut):
            self._left_out.append(companion)
        elif companion is None:
            self._requires[name].append(need)
        else:
            self._needs.setdefault(companion.package.name, companion)
            self._visit(companion.package.name)
            self._after[name].append(companion.package.name)

    def _pick(self, companion: CompanionNeed) -> Pick | Unavailable:
        finder, stated = self._finder, companion.requirement.spec

        def picked(spec: str, within: str) -> Pick | Unavailable:
            narrowed = replace(
                companion, requirement=replace(companion.requirement, spec=spec), within=within
            )
            return pick(narrowed, self._setting, finder.kb, finder.sources, finder.project.date)

        # Other packages may accept only some of its releases: keep to those where one fits.
        limited = both(stated, self._limits.get(companion.package.name, ""))
        choice = picked(limited if overlap(limited) else stated, companion.within)
        if isinstance(choice, Pick) and choice.relaxed:
            choice = picked(stated, companion.within)
        wider = self._partition.family.wider
        if wider and companion.package.name in families.MMCV:
            return min(choice, picked(stated, wider), key=_cost)
        return choice

    def _url(self, choice: Pick) -> str:
        if choice.route != "git" or (choice.url and not _takes_default_ref(choice)):
            return choice.url
        return git_urls.with_ref(choice.url or choice.package.git, choice.git_ref)

    def _reading(self, name: str, choice: Pick) -> Reading | None:
        built = choice.route in ("sdist", "git", "pure")
        return self._finder.reading(name, self._url(choice), choice.spec) if built else None

    @cached_property
    def _readings(self) -> list[Reading]:
        """Of the companions, and of the plain requirements that come as sdists."""
        own = (self._reading(name, choice) for name, choice in self._picks.items())
        plain = (*self._partition.plain, *self.requires)
        read = (self._finder.reading(r.name, "", r.spec) for r in plain if self._finder.readings)
        return list(filter(None, (*own, *read)))

    def _compiles(self, name: str) -> bool:
        read = self._reading(name, choice := self._picks[name])
        return choice.compiled or bool(read and read.compiles == "cuda")

    @cached_property
    def compiled(self) -> tuple[str, ...]:
        """Those that need a toolkit, at install or at run time."""
        return tuple(n for n, p in self._picks.items() if self._compiles(n) or p.package.toolkit)

    @property
    def needs_compiler(self) -> bool:
        """Whether a dependency is known to compile anything, CUDA or not."""
        return any(reading.compiles != "none" for reading in self._readings)

    @property
    def obstacle(self) -> str | None:
        """Why a companion that another toolchain could serve cannot be had with this one."""
        return next((r.why for r in self._unavailable.values() if not r.final), None)

    @property
    def relaxed(self) -> int:
        """How many are not had as stated. A pin that is left out counts as one that is moved."""
        lost = sum(bool(self._needs[name].requirement.spec) for name in self._unavailable)
        day, picks = self._finder.project.date, self._picks.values()
        too_young = bool(day and self.leading_date and self.leading_date > day)
        return lost + too_young + sum(p.relaxed or p.patched or _cpu_only(p) for p in picks)

    @property
    def leading_date(self) -> datetime.date | None:
        """The day of the youngest release that other packages have to be of a time with."""
        dates = (choice.release.date for choice in self._picks.values() if choice.package.leads)
        return max(filter(None, dates), default=None)

    @property
    def specs(self) -> dict[str, str]:
        return {name: choice.spec for name, choice in self._picks.items()}

    @property
    def dates(self) -> dict[str, datetime.date]:
        """The ordinary requirements that may be as young as a companion, with its date."""
        picks = self._picks.items()
        dated = sorted((choice.release.date, name) for name, choice in picks if choice.release.date)
        return {need.name: date for date, name in dated for need in self._requires[name]}

    @property
    def requires(self) -> list[Requirement]:
        """The ordinary requirements that come with them."""
        return [need for needs in self._requires.values() for need in needs]

    @property
    def conda(self) -> list[str]:
        built = [choice for choice in self._picks.values() if choice.route != "wheel"]
        specs = [spec for choice in built for spec in choice.release.conda]
        for choice in built:
            for needed in choice.package.needs:
                if self._setting.fits(needed.when):
                    specs += needed.conda
        if not self._setting.torch:
            specs += (part for choice in self._picks.values() for part in choice.package.parts)
        return specs + [spec for reading in self._readings for spec in reading.conda]

    @property
    def left_out(self) -> list[LeftOut]:
        refused = (LeftOut(n, r.why, True, r.cause) for n, r in self._unavailable.items())
        return [*self._left_out, *refused]

    @property
    def deviations(self) -> Iterator[Deviation]:
        yield from self._partition.family.deviations
        for name, choice in self._picks.items():
            companion, built_for = self._needs[name], f"it is the build for {self._setting}"
            wanted, chosen = companion.requirement, exact(choice.spec) or choice.spec
            line = to_line(replace(wanted, url=""))
            if choice.relaxed:
                why = f"{line} does not fit {self._setting}"
                if not overlap(wanted.spec, companion.within):
                    why = f"the other OpenMMLab packages assert {name}{companion.within}"
                yield Deviation(wanted.name, wanted.spec, chosen or "torch's own", why)
            elif choice.name not in (name, wanted.name):
                yield Deviation(wanted.name, line, choice.name, built_for)
            elif companion.pages and not any(
                pages.suits(page, self._setting) for page in companion.pages
            ):
                place = choice.offer.url if choice.offer else "its source"
                why = f"the repo's wheel is not for {self._setting}"
                yield Deviation(wanted.name, companion.pages[0], place, why)

    @property
    def warnings(self) -> Iterator[str]:
        yield from (reading.note for reading in self._readings if reading.note)
        for name, choice in self._picks.items():
            unknown = not self._needs[name].known and choice.route != "wheel"
            if (choice.patched or unknown) and not self._reading(name, choice):
                lacks = "the patches that it needs for this torch"
                lacks = "whatever compiler, headers and patches it needs" if unknown else lacks
                yield (
                    f"The source of {name} is not read yet. `envsolve install` or `envsolve lock` "
                    f"adds {lacks}; until then setup builds it as it is."
                )
            if _cpu_only(choice):
                yield f"{name} will have no CUDA code: no allowed wheel is for {self._setting}."
            if choice.offer and choice.offer.driver and not self._setting.driver:
                yield f"{name}'s wheel holds only PTX, which needs driver {choice.offer.driver}."
            yield from (f"Setup edits {fix.file}: {fix.why}." for fix in self._fixes(name))

    def _fixes(self, name: str) -> tuple[Fix, ...]:
        choice, within = self._picks[name], self._needs[name].within
        known = tuple(
            Fix(file=fix.file, pattern=fix.pattern, replacement=fix.replacement, why=fix.why)
            for fix in self._finder.kb.fixes
            if fix.package == name
            and overlap(fix.versions, choice.spec)
            and any(replace(self._setting, sms=(sm,)).fits(fix.when) for sm in self._setting.sms)
        )
        if name in families.MMCV and not overlap(choice.spec, within):
            return known + self._partition.family.fixes
        return known

    def planned(self, toolchain: Toolchain) -> tuple[Companion, ...]:
        own = [name for name, pick in self._picks.items() if pick.route not in ("plain", "torch")]
        return tuple(self._companion(name, own, toolchain) for name in own)

    def _companion(self, name: str, own: list[str], toolchain: Toolchain) -> Companion:
        choice, wanted = self._picks[name], self._needs[name].requirement
        package, url, read = choice.package, self._url(choice), self._reading(name, choice)
        ready, compiled = choice.route == "wheel", self._compiles(name)
        extras = f"[{','.join(wanted.extras)}]" if wanted.extras else ""
        options = tuple(dict.fromkeys((*choice.release.options, *_own_options(wanted, package))))
        folder = git_urls.split(url).folder
        editable = wanted.editable and bool(url)
        install: Install = Pip(path=folder, editable=editable, cuda=compiled)
        if options:
            script = SetupScript(path=folder, file=f"{folder}/setup.py", folder=folder)
            install = replace(script, editable=editable, cuda=compiled, options=options)
        ordinary = (choice.release.route or package.route) == "plain"
        unknown = not self._needs[name].known or (ordinary and not ready)
        commit = git_urls.same_repo(url, package.git) and git_urls.names_commit(choice.url)
        return Companion(
            name=choice.name,
            requirement=choice.name + extras + (f" @ {url}" if url else choice.spec),
            compiled=compiled,
            find_links=choice.offer.url if choice.offer else "",
            env=() if ready else self._variables(choice, wanted, toolchain),
            module=package.module,
            options=() if ready else options,
            with_deps=bool(extras) or (unknown and not read),
            wheel=ready,
            after=tuple(other for other in dict.fromkeys(self._after[name]) if other in own),
            as_of=self._finder.project.date if url else None,
            default_ref=_takes_default_ref(choice),
            fallback_ref=choice.git_ref if commit and package.route == "git" else "",
            install=install if not ready and _FETCHABLE.match(url) else None,
            fixes=self._fixes(name),
        )

    def _variables(
        self, choice: Pick, wanted: Requirement, toolchain: Toolchain
    ) -> tuple[tuple[str, str], ...]:
        package = choice.package
        env = {n: v for n, v in wanted.env if not (_MACHINE.search(n) or "{repo}" in v)}
        env |= {name: filled(value, toolchain.archs) for name, value in package.env.items()}
        env |= dict.fromkeys(package.no_download, "TRUE")  # what it would fetch is unchecked
        return tuple(sorted(env.items()))


def _cost(choice: Pick | Unavailable) -> tuple[bool, ...]:
    if isinstance(choice, Unavailable):
        return True, True
    return choice.relaxed, choice.patched, choice.compiled


def _cpu_only(choice: Pick) -> bool:
    return choice.package.cpu_on_pypi and choice.route == "plain"


def _takes_default_ref(choice: Pick) -> bool:
    """Tell whether the authors name the makers' repo, but no point in its history."""
    official = choice.package.route == "git" and git_urls.same_repo(choice.url, choice.package.git)
    return official and git_urls.split(choice.url).ref in ("", "main", "master")


def _own_options(wanted: Requirement, package: CompanionPackage) -> tuple[str, ...]:
    """Return the authors' options for its setup.py. Known switches take the place of theirs."""
    known = {option.partition("=")[0] for r in package.releases for option in r.options}
    own = (o for o in wanted.options if o.partition("=")[0] not in known and "/" not in o)
    return tuple(own)
