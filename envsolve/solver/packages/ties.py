"""Which of a repo's requirements are tied to torch, whatever the toolchain."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from envsolve.index.sources import split_git
from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import CompanionPackage, Release
from envsolve.model.project import LeftOut, Project, Requirement
from envsolve.model.project.readings import Reading
from envsolve.model.values import Origin, Value
from envsolve.model.versions import admits
from envsolve.solver.packages import families, pages, refs
from envsolve.solver.packages.companions import Tied
from envsolve.solver.packages.requirements import companion_named, is_wheel, matches, parse_line


class Split(Value, frozen=True):
    plain: tuple[Requirement, ...]
    tied: dict[str, Tied]
    family: families.Family
    left_out: tuple[LeftOut, ...]


class Ties:
    def __init__(
        self,
        project: Project,
        kb: Knowledge,
        sources: frozenset[Origin],
        readings: Iterable[Reading] = (),
        added: Iterable[str] = (),
    ) -> None:
        """`added` names the user's own requirements, whose addresses no source has to allow."""
        self._added = set(added)
        self.project, self.kb, self.sources = project, kb, sources
        self.readings = tuple(readings)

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
            if wanted.name in self.own and wanted.name not in required:
                continue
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
        allowed = allowed or wanted.name in self._added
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
        known = package is not None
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
                source=str(wanted.evidence),
            )
            wanted = replace(wanted, spec=f"=={version}" if version else wanted.spec)
        uses = self.project.reach.uses_module
        if runs := tuple(r for r in package.releases if not any(map(uses, r.lacks))):
            package = replace(package, releases=runs)
        lacking = any(r.lacks_wheel and r.name == package.name for r in self.readings)
        return Tied(wanted, package, within, links, lacking and not package.cpu_on_pypi, known)

    def _pages_for(self, wanted: Requirement) -> tuple[str, ...]:
        """The pages for one torch or CUDA that are given with it, or that bear its name."""
        name = "[-_]".join(map(re.escape, wanted.name.split("-")))
        word = re.compile(rf"(?<![a-z]){name}(?![a-z])", re.IGNORECASE)
        named = (i.url for i in self.project.needs.indexes if word.search(urlsplit(i.url).path))
        own = (url for url in wanted.find_links if word.search(url))
        return tuple(dict.fromkeys(filter(pages.tied_page, (*own, *named))))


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
