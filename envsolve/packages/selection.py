"""Which of a repo's requirements are tied to torch, and how each is had with one toolchain."""

import datetime
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import CompanionPackage, Release
from envsolve.packages import families, pages, refs
from envsolve.packages.companions import Pick, Refusal, Setting, Tied, pick
from envsolve.packages.requirements import (
    applies,
    companion_named,
    is_wheel,
    matches,
    parse_line,
    to_line,
)
from envsolve.plan import Companion, Deviation, Install
from envsolve.plan.companions import Fix
from envsolve.project import LeftOut, Project, Requirement
from envsolve.project.readings import Reading
from envsolve.specs import both, exact, overlap
from envsolve.steps.pins import FAMILY
from envsolve.steps.sources import split_git
from envsolve.values import Origin, Toolchain, Value
from envsolve.versions import admits, arch_name

_UNKNOWN = "the repo"  # the source of a package that no table knows


class Split(Value, frozen=True):
    plain: tuple[Requirement, ...]
    tied: dict[str, Tied]
    family: families.Family
    left_out: tuple[LeftOut, ...]


class CompanionPlanner:
    def __init__(
        self,
        project: Project,
        kb: Knowledge,
        sources: frozenset[Origin],
        readings: Iterable[Reading] = (),
    ) -> None:
        self.project, self.kb, self.sources = project, kb, sources
        self.readings = tuple(readings)

    def reading(self, name: str, url: str, spec: str) -> Reading | None:
        fitting = (r for r in self.readings if (r.name, r.url) == (name, url))
        return next((r for r in fitting if url or admits(spec, r.version)), None)

    def split(self, required: Mapping[str, Requirement], limits: Mapping[str, str]) -> Split:
        """`limits` are the repo's constraints, by name."""
        limits = dict(limits)
        for reading in (r for r in self.readings if r.url):
            for limit in map(parse_line, reading.limits):
                limits.setdefault(limit.name, limit.spec)
        family = families.settle(required, limits, self.project, self.kb)
        plain, left_out = [], []
        tied: dict[str, Tied] = {}
        for wanted in family.requirements.values():
            one = self.tie(wanted, family.within.get(wanted.name, ""))
            if isinstance(one, LeftOut):
                left_out.append(one)
            elif one is None:
                plain.append(wanted)
            elif one.package.name not in tied or not tied[one.package.name].requirement.spec:
                tied[one.package.name] = one
        for one in list(tied.values()):
            tied.pop(one.package.replaces, None)
        return Split(tuple(plain), tied, family, tuple(left_out))

    def tie(self, wanted: Requirement, within: str = "") -> Tied | LeftOut | None:
        """None for an ordinary requirement."""
        package = companion_named(wanted.name, self.kb)
        allowed = "vendor" in self.sources or wanted.url.startswith(("file:", "git+file:"))
        links = self._pages_for(wanted)
        if is_wheel(wanted.url) and (package or pages.tied_page(wanted.url)):
            # It was built for the authors' torch. With another, only its version carries over.
            links = (wanted.url,) * (package is None)
            wanted = replace(wanted, url="", spec=_wheel_pin(wanted.url))
        if package and wanted.url:
            wanted = _from_makers(wanted, package, self.sources)
            wanted = wanted if allowed else replace(wanted, url="")
        elif wanted.url and not allowed:
            why = f"it comes from {wanted.url}, and --sources lacks `vendor`"
            return LeftOut(wanted.name, why, required=True, cause="sources")
        read = self.reading(wanted.name, wanted.url, wanted.spec)
        if package is None:
            tree = wanted.url and not is_wheel(wanted.url)
            if not (tree or links or (read and not read.isolated)):
                return None
            named = any(matches(wanted.name, entry.names) for entry in self.kb.cuda_names)
            compiles = read.compiles == "cuda" if read else named or bool(links)
            version = read.version if read else ""
            package = CompanionPackage(
                name=wanted.name,
                route="git" if wanted.url else "sdist",
                releases=(Release(compiles=compiles),),
                env={"FORCE_CUDA": "1"} if compiles else {},
                source=_UNKNOWN,
            )
            wanted = replace(wanted, spec=f"=={version}" if version else wanted.spec)
        if runs := tuple(r for r in package.releases if not any(map(self._imports, r.lacks))):
            package = replace(package, releases=runs)
        lacking = any(r.lacks_wheel and r.name == package.name for r in self.readings)
        return Tied(wanted, package, within, links, lacking and not package.cpu_on_pypi)

    def _imports(self, module: str) -> bool:
        return any(f"{use.name}.".startswith(f"{module}.") for use in self.project.reach.uses)

    def _pages_for(self, wanted: Requirement) -> tuple[str, ...]:
        """The pages for one torch or CUDA that are given with it, or that bear its name."""
        name = "[-_]".join(map(re.escape, wanted.name.split("-")))
        word = re.compile(rf"(?<![a-z]){name}(?![a-z])", re.IGNORECASE)
        named = (i.url for i in self.project.needs.indexes if word.search(urlsplit(i.url).path))
        own = (url for url in wanted.find_links if word.search(url))
        return tuple(dict.fromkeys(filter(pages.tied_page, (*own, *named))))

    def select(self, split: Split, setting: Setting, limits: Mapping[str, str]) -> "Selection":
        """`limits` are what other packages accept, by name."""
        return Selection(self, split, setting, limits)


class Selection:
    """The companions for one toolchain, each after those that it needs."""

    def __init__(
        self, planner: CompanionPlanner, split: Split, setting: Setting, limits: Mapping[str, str]
    ) -> None:
        self._planner, self._split, self._setting, self._limits = planner, split, setting, limits
        self._tied = dict(split.tied)
        self._picks: dict[str, Pick] = {}
        self._refusals: dict[str, Refusal] = {}
        self._after: dict[str, list[str]] = {}
        self._left_out = list(split.left_out)
        self._requires: dict[str, list[Requirement]] = {}
        for name in split.tied:
            self._visit(name)

    def _visit(self, name: str) -> None:
        if name in self._after:
            return
        self._after[name], self._requires[name] = [], []
        choice = self._pick(self._tied[name])
        if isinstance(choice, Refusal):
            self._refusals[name] = choice
            return
        if choice.route == "plain":
            self._requires[name].append(parse_line(choice.name + choice.spec))
        read = self._reading(name, choice)
        for need in map(
            parse_line,
            (*choice.package.requires, *choice.release.requires, *(read.requires if read else ())),
        ):
            if applies(need, self._setting.platform, self._setting.python):
                self._follow(name, replace(need, evidence=self._tied[name].requirement.evidence))
        self._picks[name] = choice

    def _follow(self, name: str, need: Requirement) -> None:
        stated = self._split.family.requirements
        if need.name in families.MMCV and not stated.keys().isdisjoint(families.MMCV):
            need = next(stated[kin] for kin in families.MMCV if kin in stated)
        tied = self._tied.get(need.name) or self._planner.tie(stated.get(need.name, need))
        if isinstance(tied, LeftOut):
            self._left_out.append(tied)
        elif tied is None:
            self._requires[name].append(need)
        else:
            self._tied.setdefault(tied.package.name, tied)
            self._visit(tied.package.name)
            self._after[name].append(tied.package.name)

    def _pick(self, tied: Tied) -> Pick | Refusal:
        planner, stated = self._planner, tied.requirement.spec

        def picked(spec: str, within: str) -> Pick | Refusal:
            narrowed = replace(
                tied, requirement=replace(tied.requirement, spec=spec), within=within
            )
            return pick(narrowed, self._setting, planner.kb, planner.sources, planner.project.date)

        # Other packages may accept only some of its releases: keep to those where one fits.
        limited = both(stated, self._limits.get(tied.package.name, ""))
        choice = picked(limited if overlap(limited) else stated, tied.within)
        if isinstance(choice, Pick) and choice.relaxed:
            choice = picked(stated, tied.within)
        wider = self._split.family.wider
        if wider and tied.package.name in families.MMCV:
            return min(choice, picked(stated, wider), key=_cost)
        return choice

    def _url(self, choice: Pick) -> str:
        if choice.route != "git" or (choice.url and not _takes_default_ref(choice)):
            return choice.url
        return refs.with_ref(choice.url or choice.package.git, choice.git_ref)

    def _reading(self, name: str, choice: Pick) -> Reading | None:
        built = choice.route in ("sdist", "git", "pure")
        return self._planner.reading(name, self._url(choice), choice.spec) if built else None

    @cached_property
    def _readings(self) -> list[Reading]:
        """Of the companions, and of the plain requirements that come as sdists."""
        own = (self._reading(name, choice) for name, choice in self._picks.items())
        plain = (*self._split.plain, *self.requires)
        read = (self._planner.reading(r.name, "", r.spec) for r in plain if self._planner.readings)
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
        return any(reading.compiles != "none" for reading in self._readings)

    @property
    def obstacle(self) -> str | None:
        """Why a companion that another toolchain could serve cannot be had with this one."""
        return next((r.why for r in self._refusals.values() if not r.final), None)

    @property
    def relaxed(self) -> int:
        """How many are not had as stated. A pin that is left out counts as one that is moved."""
        lost = sum(bool(self._tied[name].requirement.spec) for name in self._refusals)
        return lost + sum(p.relaxed or p.patched or _cpu_only(p) for p in self._picks.values())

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
        needed = (n for p in built for n in p.package.needs if self._setting.fits(n.when))
        lists = [p.release.conda for p in built] + [n.conda for n in needed]
        return [spec for specs in (*lists, *(r.conda for r in self._readings)) for spec in specs]

    @property
    def left_out(self) -> list[LeftOut]:
        refused = (LeftOut(n, r.why, True, r.cause) for n, r in self._refusals.items())
        return [*self._left_out, *refused]

    @property
    def deviations(self) -> Iterator[Deviation]:
        yield from self._split.family.deviations
        for name, choice in self._picks.items():
            tied, built_for = self._tied[name], f"it is the build for {self._setting}"
            wanted, chosen = tied.requirement, exact(choice.spec) or choice.spec
            line = to_line(replace(wanted, url=""))
            if choice.relaxed:
                why = f"{line} does not fit {self._setting}"
                if not overlap(wanted.spec, tied.within):
                    why = f"the other OpenMMLab packages assert {name}{tied.within}"
                yield Deviation(wanted.name, wanted.spec, chosen or "torch's own", why)
            elif choice.name not in (name, wanted.name):
                yield Deviation(wanted.name, line, choice.name, built_for)
            elif tied.pages and not any(pages.suits(page, self._setting) for page in tied.pages):
                place = choice.offer.url if choice.offer else "its source"
                why = f"the repo's wheel is not for {self._setting}"
                yield Deviation(wanted.name, tied.pages[0], place, why)

    @property
    def warnings(self) -> Iterator[str]:
        yield from (reading.note for reading in self._readings if reading.note)
        for name, choice in self._picks.items():
            unknown = choice.package.source == _UNKNOWN and choice.route != "wheel"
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
        choice, within = self._picks[name], self._tied[name].within
        known = tuple(
            Fix(file=fix.file, pattern=fix.pattern, replacement=fix.replacement, why=fix.why)
            for fix in self._planner.kb.fixes
            if fix.package == name
            and overlap(fix.versions, choice.spec)
            and any(replace(self._setting, sms=(sm,)).fits(fix.when) for sm in self._setting.sms)
        )
        refused = name in families.MMCV and not overlap(choice.spec, within)
        return known + self._split.family.fixes * refused

    def companions(self, toolchain: Toolchain) -> tuple[Companion, ...]:
        own = [name for name, pick in self._picks.items() if pick.route not in ("plain", "torch")]
        return tuple(self._companion(name, own, toolchain) for name in own)

    def _companion(self, name: str, own: list[str], toolchain: Toolchain) -> Companion:
        choice, wanted = self._picks[name], self._tied[name].requirement
        package, url, read = choice.package, self._url(choice), self._reading(name, choice)
        ready, compiled = choice.route == "wheel", self._compiles(name)
        extras = f"[{','.join(wanted.extras)}]" if wanted.extras else ""
        options = tuple(dict.fromkeys((*choice.release.options, *_own_options(wanted, package))))
        folder = split_git(url)[2]
        editable = wanted.editable and bool(url)
        install = Install(path=folder, editable=editable, cuda=compiled, options=options)
        if options:
            install = replace(install, kind="setup", file=f"{folder}/setup.py", folder=folder)
        ordinary = (choice.release.route or package.route) == "plain"
        unknown = package.source == _UNKNOWN or (ordinary and not ready)
        commit = refs.same_repo(url, package.git) and refs.is_commit(split_git(choice.url)[1])
        return Companion(
            name=choice.name,
            requirement=choice.name + extras + (f" @ {url}" if url else choice.spec),
            compiled=compiled,
            find_links=choice.offer.url if choice.offer else "",
            env=() if ready else self._variables(choice, wanted, toolchain),
            module=package.module,
            options=() if ready else options,
            with_deps=unknown and not read,
            wheel=ready,
            after=tuple(other for other in dict.fromkeys(self._after[name]) if other in own),
            as_of=self._planner.project.date if url else None,
            default_ref=_takes_default_ref(choice),
            fallback_ref=choice.git_ref if commit and package.route == "git" else "",
            install=None if ready else install,
            fixes=self._fixes(name),
        )

    def _variables(
        self, choice: Pick, wanted: Requirement, toolchain: Toolchain
    ) -> tuple[tuple[str, str], ...]:
        package = choice.package
        vendor = "vendor" in self._planner.sources
        download = vendor and toolchain.torch_origin in ("pypi", "pytorch")
        archs = toolchain.arch_list or tuple(map(arch_name, toolchain.sms))
        sms = [int(re.sub(r"\D", "", arch)) for arch in archs]
        places = {
            "archs": ";".join(archs),
            "sms": ";".join(map(str, sms)),
            "families": ";".join(dict.fromkeys(str(sm // 10 * 10) for sm in sms)),
        }
        # Of the authors' variables, those that describe their own machine are the plan's to set.
        env = {n: v for n, v in wanted.env if not re.search(r"ARCH|HOME|PATH|JOBS|^(CC|CXX)$", n)}
        env |= {name: value.format_map(places) for name, value in package.env.items()}
        env |= dict.fromkeys(package.no_download, "FALSE" if download else "TRUE")
        return tuple(sorted(env.items()))


def torch_family(project: Project, kb: Knowledge, readings: Iterable[Reading] = ()) -> set[str]:
    """Which of torchvision and torchaudio the repo's companions need."""
    names = {r.name for r in project.needs.requirements if not r.optional}
    if any(member.name in names for member in kb.members.values()):
        names.add("mmcv")
    known = filter(None, (companion_named(name, kb) for name in names))
    lines = [line for package in known for line in package.requires]
    lines += [line for r in readings if r.name in names for line in r.requires]
    return {parse_line(line).name for line in lines}.intersection(FAMILY) - {"torch"}


def _cost(choice: Pick | Refusal) -> tuple[bool, ...]:
    if isinstance(choice, Refusal):
        return True, True
    return choice.relaxed, choice.patched, choice.compiled


def _cpu_only(choice: Pick) -> bool:
    return choice.package.cpu_on_pypi and choice.route == "plain"


def _takes_default_ref(choice: Pick) -> bool:
    """Whether the authors name the makers' repo, but no point in its history."""
    official = choice.package.route == "git" and refs.same_repo(choice.url, choice.package.git)
    return official and split_git(choice.url)[1] in ("", "main", "master")


def _own_options(wanted: Requirement, package: CompanionPackage) -> tuple[str, ...]:
    """The authors' options for its setup.py. Known switches take the place of theirs."""
    known = {option.partition("=")[0] for r in package.releases for option in r.options}
    own = (o for o in wanted.options if o.partition("=")[0] not in known and "/" not in o)
    return tuple(own)


def _from_makers(
    wanted: Requirement, package: CompanionPackage, sources: frozenset[Origin]
) -> Requirement:
    """A tag of the makers' repo is a release, which PyPI may hold too."""
    if not refs.same_repo(wanted.url, package.git):
        return wanted
    ref = split_git(wanted.url)[1]
    if version := refs.version_of(ref):
        return replace(wanted, spec=f"=={version}")
    # Where its releases are wheels for each CUDA, its tree is nothing that pip can build.
    buildable = refs.is_commit(ref) and not package.releases[-1].distribution
    published = package.route != "git" and "pypi" in sources and not buildable
    return replace(wanted, url="") if published or ref == "stable" else wanted


def _wheel_pin(url: str) -> str:
    try:
        return f"=={parse_wheel_filename(unquote(urlsplit(url).path.rpartition('/')[2]))[1].public}"
    except InvalidWheelFilename:
        return ""
