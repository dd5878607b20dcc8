"""Which of a repo's requirements are companions: packages that must match the plan's torch."""

import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage, ReleaseRange
from envsolve.model import git_urls, outages
from envsolve.model.outages import Outage
from envsolve.model.project import LeftOut, Project, Requirement
from envsolve.model.project.reach import is_within
from envsolve.model.project.readings import Reading
from envsolve.model.request import Request
from envsolve.model.requirements import name_of
from envsolve.model.values import Origin, Value
from envsolve.model.versions import admits, both, exact
from envsolve.solver.packages import families, pages
from envsolve.solver.packages.companions import CompanionNeed
from envsolve.solver.packages.requirements import companion_named, is_wheel, matches, parse_line


class Partition(Value, frozen=True):
    plain: tuple[Requirement, ...]
    companions: dict[str, CompanionNeed]
    family: families.Family
    left_out: tuple[LeftOut, ...]


class CompanionFinder:
    def __init__(self, project: Project, kb: Knowledge, request: Request) -> None:
        self.project, self.kb = project, kb
        self.sources, self.readings = request.sources, request.readings
        self._outages = request.outages
        self._added = set(map(name_of, request.added))  # no source has to allow their addresses

    @cached_property
    def own(self) -> set[str]:
        """The packages that the repo carries itself, which no dependency may bring."""
        needs, built = self.project.needs, (e for e in self.project.builds.extensions if e.built)
        names = {module.partition(".")[0] for e in built for module in e.modules}
        names |= {package.path.rpartition("/")[2] for package in needs.local_packages}
        copies = {limit.evidence.file for limit in needs.constraints}
        names |= {m.name for m in self.kb.members.values() if f"{m.module}/__init__.py" in copies}
        return set(map(canonicalize_name, names))

    def reading(self, name: str, url: str, spec: str) -> Reading | None:
        fitting = (r for r in self.readings if (r.name, r.url) == (name, url))
        return next((r for r in fitting if url or admits(spec, r.version)), None)

    def partition(
        self, required: Mapping[str, Requirement], limits: Mapping[str, str]
    ) -> Partition:
        """Part the ordinary requirements from the companions, given the repo's constraints."""
        limits = dict(limits)
        for reading in (r for r in self.readings if r.url):
            for limit in map(parse_line, reading.limits):
                limits.setdefault(limit.name, limit.spec)
        family = families.settle(required, limits, self.project, self.kb)
        plain, left_out = [], []
        companions: dict[str, CompanionNeed] = {}
        for wanted in map(self._or_its_release, family.requirements.values()):
            if wanted.name in self.own and wanted.name not in required:
                continue
            need = self.classify(wanted, family.within.get(wanted.name, ""))
            if isinstance(need, LeftOut):
                left_out.append(need)
            elif need is None:
                plain.append(wanted)
            elif not (first := companions.get(need.package.name)) or not first.requirement.spec:
                companions[need.package.name] = need
        for need in list(companions.values()):
            companions.pop(need.package.replaces, None)
        return Partition(tuple(plain), companions, family, tuple(left_out))

    def classify(self, wanted: Requirement, within: str = "") -> CompanionNeed | LeftOut | None:
        """Return what a requirement is as a companion, or None for an ordinary one."""
        package = companion_named(wanted.name, self.kb)
        allowed = "vendor" in self.sources or wanted.url.startswith(("file:", "git+file:"))
        allowed = allowed or wanted.name in self._added
        links = self._pages_for(wanted)
        if is_wheel(wanted.url) and (package or pages.names_toolchain(wanted.url)):
            # It was built for the authors' torch. With another, only its version carries over.
            links = () if package else (wanted.url,)
            wanted = replace(wanted, url="", spec=_wheel_pin(wanted.url))
        if package and wanted.url:
            wanted = _from_makers(wanted, package, self.sources)
            wanted = wanted if allowed else replace(wanted, url="")
        elif wanted.url and not allowed:
            why = f"it comes from {wanted.url}, and --sources lacks `vendor`"
            return LeftOut(wanted.name, why, required=True, cause="sources")
        elif outage := self._failed_repo(wanted):
            return LeftOut(wanted.name, outage.notice, required=True, cause="unavailable")
        known = package is not None
        if package is None:
            read = self.reading(wanted.name, wanted.url, wanted.spec)
            is_source = wanted.url and not is_wheel(wanted.url)
            if not (is_source or links or (read and not read.isolated)):
                return None
            package = self._unknown_package(wanted, read, has_pages=bool(links))
            if read and read.version:
                wanted = replace(wanted, spec=f"=={read.version}")
        uses = self.project.reach.uses_module
        if usable := tuple(r for r in package.releases if not any(map(uses, r.lacks))):
            package = replace(package, releases=usable)
        if self.why_held(package):
            within = both(within, wanted.spec or self._up_to_the_date(package))
        failed = () if package.cpu_on_pypi else self._outages  # its source is no stand-in
        return CompanionNeed(wanted, package, within, links, failed, known)

    def why_held(self, package: CompanionPackage) -> str:
        """Return why the repo works with no later release of it; nothing if it may."""
        for use in self.project.reach.uses if package.internals else ():
            if any(is_within(use.name, module) for module in package.internals):
                return f"{use.evidence} uses {use.name}, which later releases change"
        for need in self.project.needs.requirements if package.held_by else ():
            spec, pin = package.held_by.get(need.name), exact(need.spec)
            if spec and pin and admits(spec, pin) and not need.optional:
                return f"{need.evidence} pins {need.name} {pin}, which later releases break"
        return ""

    def _up_to_the_date(self, package: CompanionPackage) -> str:
        day = self.project.date
        timely = [r for r in package.releases if day and r.date and r.date <= day]
        return f"<={timely[-1].version}" if timely else ""

    def _or_its_release(self, wanted: Requirement) -> Requirement:
        outage = self._failed_repo(wanted)
        if not (outage and outage.on_pypi):
            return wanted
        tag = git_urls.tagged_version(wanted.url)
        return replace(wanted, url="", spec=tag and f"=={tag}")

    def _failed_repo(self, wanted: Requirement) -> Outage | None:
        if not wanted.url.startswith("git+") or wanted.name in self._added:
            return None
        return outages.find(self._outages, f"git+{git_urls.split(wanted.url).remote}")

    def _unknown_package(
        self, wanted: Requirement, read: Reading | None, *, has_pages: bool
    ) -> CompanionPackage:
        """Describe a package that no table knows by its source or, until that is read, its name."""
        if read:
            compiles = read.compiles == "cuda"
        else:
            compiles = has_pages or any(matches(wanted.name, e.names) for e in self.kb.cuda_names)
        return CompanionPackage(
            name=wanted.name,
            route="git" if wanted.url else "sdist",
            releases=(ReleaseRange(compiles=compiles),),
            env={"FORCE_CUDA": "1"} if compiles else {},
            source=str(wanted.evidence),
        )

    def _pages_for(self, wanted: Requirement) -> tuple[str, ...]:
        """Return the pages for one torch or CUDA that are given with it, or that bear its name."""
        name = "[-_]".join(map(re.escape, wanted.name.split("-")))
        word = re.compile(rf"(?<![a-z]){name}(?![a-z])", re.IGNORECASE)
        named = (i.url for i in self.project.needs.indexes if word.search(urlsplit(i.url).path))
        own = (url for url in wanted.find_links if word.search(url))
        return tuple(dict.fromkeys(filter(pages.names_toolchain, (*own, *named))))


def _from_makers(
    wanted: Requirement, package: CompanionPackage, sources: frozenset[Origin]
) -> Requirement:
    """Turn a URL of the makers' repo into a release, where it is a tag or PyPI has the same."""
    if not git_urls.same_repo(wanted.url, package.git):
        return wanted
    if version := git_urls.tagged_version(wanted.url):
        return replace(wanted, spec=f"=={version}")
    # Where its releases are wheels for each CUDA, its tree is nothing that pip can build.
    buildable = git_urls.names_commit(wanted.url) and not package.releases[-1].distribution
    published = package.route != "git" and "pypi" in sources and not buildable
    if published or git_urls.split(wanted.url).ref == "stable":
        return replace(wanted, url="")
    return wanted


def _wheel_pin(url: str) -> str:
    try:
        return f"=={parse_wheel_filename(unquote(urlsplit(url).path.rpartition('/')[2]))[1].public}"
    except InvalidWheelFilename:
        return ""
