"""Which release of a companion serves a toolchain, and by which route."""

import datetime
from typing import Literal

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage, ReleaseRange, Route
from envsolve.model import git_urls, outages
from envsolve.model.outages import Outage
from envsolve.model.project import Requirement
from envsolve.model.values import Origin, Value
from envsolve.model.versions import admits, both, exact, overlap
from envsolve.solver.packages import pages
from envsolve.solver.packages.setting import Setting

_BRANCHES = ("", "main", "master", "stable")
_TERMS = {"python": "Python", "torch": "torch", "torch_cuda": "torch's CUDA", "cuda": "nvcc"}


class CompanionNeed(Value, frozen=True):
    """A requirement that must match the plan's torch, and what is known of its package."""

    requirement: Requirement
    package: CompanionPackage
    within: str = ""  # the versions that its family accepts
    pages: tuple[str, ...] = ()  # of wheels, which the authors name for it
    outages: tuple[Outage, ...] = ()  # which may rule some pages out
    known: bool = True  # to the knowledge; else `package` is made up from the requirement


class Pick(Value, frozen=True, kw_only=True):
    """The release of a companion that a plan takes, and the route to it."""

    package: CompanionPackage
    release: ReleaseRange
    route: Route
    spec: str  # what is asked of the index or of git: "==2.1.2"
    relaxed: bool  # the repo's own version does not fit
    patched: bool = False  # it fits only once its source is patched
    url: str = ""  # the repo's own source for it
    offer: pages.Offer | None = None

    @property
    def name(self) -> str:
        usual = "" if self.url else self.release.distribution
        return (self.offer and self.offer.distribution) or usual or self.package.name

    @property
    def compiled(self) -> bool:
        usual = self.release.route or self.package.route
        # From the repo's own URL, a package that would compile on first use may do so at once.
        native = usual in ("sdist", "git") or self.package.toolkit
        return self.route in ("sdist", "git") and self.release.compiles and native

    @property
    def git_ref(self) -> str:
        version = exact(self.spec) or self.release.version
        return self.release.ref or (version and self.package.ref.format(version=version))


class Unavailable(Value, frozen=True):
    why: str
    final: bool  # no other toolchain would do either
    cause: Literal["sources", "unavailable"] = "unavailable"


def pick(
    need: CompanionNeed,
    setting: Setting,
    kb: Knowledge,
    sources: frozenset[Origin],
    date: datetime.date | None,
) -> Pick | Unavailable:
    """Pick the repo's own version where it fits; else the nearest to it, or to the repo's date."""
    wanted, package = need.requirement, need.package
    releases = _reachable(wanted, package, setting, sources)
    if isinstance(releases, Unavailable):
        return releases
    accepted = [r for r in releases if overlap(need.within, r.spec) and setting.fits(package.when)]
    fitting = [r for r in accepted if setting.fits(r.when) and r.cxx >= setting.cxx_min]
    patchable = [r for r in accepted if r.patched and setting.fits(r.patched)]
    official = git_urls.same_repo(wanted.url, package.git)
    tag = official and git_urls.tagged_version(wanted.url)
    # A patch comes before another release where the authors name a tag, or the family needs one.
    pool = [r for r in accepted if r in fitting or r in patchable]
    if not tag:
        pool = fitting or pool
    if wanted.url and not official:  # a fork may fit what no release does
        pool = pool or releases
    if not pool:
        why = (
            f"no release of {package.name}{need.within} works with torch {setting.torch}, CUDA "
            f"{setting.cuda} and Python {setting.python} "
            f"(its last needs {_needs((accepted or releases)[-1], package)})"
        )
        return Unavailable(why, final=package.dispensable)
    release, spec, relaxed = _release(wanted.spec, need.within, pool, package, setting, date)
    usual = release.route or package.route
    # Of a tag that is a release, PyPI's copy is the smaller download.
    published = tag and usual != "git" and "pypi" in sources
    url = "" if official and (relaxed or published) else wanted.url
    choice = Pick(
        package=package,
        release=release,
        route="git" if url else usual,
        spec=spec,
        relaxed=relaxed and not url,
        patched=release in patchable and release not in fitting,
        url=url,
    )
    choice = _as_wheel(choice, need, setting, kb, sources) or choice
    if choice.route == "wheel" == package.route and not choice.offer:
        why = f"no wheel of {package.name} is known for {setting}"
        return Unavailable(why, final=package.dispensable)
    if package.exact_cuda and choice.route != "wheel" and setting.cuda != setting.torch_cuda:
        why = f"{package.name} builds only with nvcc {setting.torch_cuda}, the same as torch's CUDA"
        return Unavailable(why, final=False)
    return choice


def _as_wheel(
    choice: Pick, need: CompanionNeed, setting: Setting, kb: Knowledge, sources: frozenset[Origin]
) -> Pick | None:
    """Return the same pick as a ready wheel, which suits only PyTorch's own builds of torch."""
    package, release = choice.package, choice.release
    tag = git_urls.same_repo(choice.url, package.git) and git_urls.tagged_version(choice.url)
    is_release = bool(tag or not choice.url)
    if setting.torch_origin == "conda-forge" or not (is_release or _is_makers_branch(need)):
        return None
    wheel = replace(choice, route="wheel", url="", patched=False)
    if is_release and release.wheel and setting.fits(release.wheel):
        return wheel
    if "vendor" not in sources or setting.torch_origin == "system":
        return None
    allowed = choice.spec if choice.relaxed else both(need.requirement.spec, need.within)
    offers = list(pages.offers(package.name, choice.spec, allowed, setting, kb))
    if release.ref or not is_release:
        offers = [offer for offer in offers if offer.same_release]
    # The makers' known pages have been weighed against this machine; a repo's copy of one has not.
    known = (page for page in kb.pages if package.name in page.versions and not page.same_release)
    if is_release and not (choice.relaxed or any(known)):
        offers[:0] = (pages.Offer(u, choice.spec) for u in need.pages if pages.suits(u, setting))
    for offer in offers:
        if not outages.find(need.outages, offer.url, offer.distribution or package.name):
            return replace(wheel, spec=offer.spec, offer=offer)
    return None


def _is_makers_branch(need: CompanionNeed) -> bool:
    """Tell whether the authors want whatever its makers have. A fork or a commit is other code."""
    wanted, git = need.requirement, need.package.git
    _, ref, folder = git_urls.split(wanted.url)
    is_whole = folder == git_urls.split(git).folder and not wanted.editable
    return git_urls.same_repo(wanted.url, git) and is_whole and ref in _BRANCHES


def _release(
    wanted: str,
    within: str,
    pool: list[ReleaseRange],
    package: CompanionPackage,
    setting: Setting,
    date: datetime.date | None,
) -> tuple[ReleaseRange, str, bool]:
    """Choose a range of releases and a spec inside it. Tell whether that departs from `wanted`."""
    newest = package.releases[-1]
    stated = both(wanted, within)
    beyond = newest.version and overlap(stated) and not overlap(stated, f"<={newest.version}")
    if beyond and newest in pool:  # it is taken to behave as the last known release does
        return newest, stated, False
    allowed = [r for r in pool if overlap(stated, r.spec)]
    pool = allowed or pool

    def best(releases: list[ReleaseRange]) -> ReleaseRange:
        return _by_date(releases, date) if allowed else _nearest(releases, wanted)

    # Another major release has another interface, so that is settled before what upstream tested.
    major = _major(best(pool))
    tested = [r for r in pool if _major(r) == major and admits(r.tested, setting.torch)]
    release = best(tested or pool)
    spec = stated if allowed else within
    if (release.route or package.route) != "plain":
        known = (v for v in (release.version, release.first) if v and admits(spec, v))
        if version := next(known, exact(spec)):
            return release, f"=={version}", not allowed
    return release, f"=={exact(spec)}" if exact(spec) else both(spec, release.spec), not allowed


def _by_date(releases: list[ReleaseRange], date: datetime.date | None) -> ReleaseRange:
    timely = [r for r in releases if not (date and r.date and r.date > date)]
    return timely[-1] if timely else releases[0]


def _nearest(releases: list[ReleaseRange], wanted: str) -> ReleaseRange:
    return next((r for r in releases if overlap(wanted, f"<{r.first or 0}")), releases[-1])


def _major(release: ReleaseRange) -> str:
    return (release.version or release.since).partition(".")[0]


def _reachable(
    wanted: Requirement, package: CompanionPackage, setting: Setting, sources: frozenset[Origin]
) -> list[ReleaseRange] | Unavailable:
    """Return the releases that some toolchain could use on this platform and these GPUs."""
    releases = [
        r
        for r in package.releases
        if setting.platform in package.platforms and r.when.platform in (None, setting.platform)
    ]
    if not releases:
        return Unavailable(f"it does not exist for {setting.platform}", final=True)
    served = [
        r
        for r in releases
        if setting.reaches(r.patched or r.when) and setting.reaches(package.when)
    ]
    if not served:
        sms = package.when.sm or releases[-1].when.sm
        return Unavailable(f"it supports only GPUs with sm {sms}", final=True)
    needed: dict[Route, Origin] = {"git": "vendor", "wheel": "vendor"}
    routes = [(r, r.route or package.route) for r in served]
    allowed = [r for r, way in routes if way == "torch" or needed.get(way, "pypi") in sources]
    if not (allowed or wanted.url):
        origin = needed.get(served[-1].route or package.route, "pypi")
        place = git_urls.split(package.git).remote if origin == "vendor" else "PyPI"
        why = f"it comes from {place or 'its makers'}, and --sources lacks `{origin}`"
        return Unavailable(why, final=True, cause="sources")
    return served if wanted.url else allowed


def _needs(release: ReleaseRange, package: CompanionPackage) -> str:
    terms = (*package.when.terms().items(), *release.when.terms().items())
    needs = [f"{_TERMS[name]} {spec}" for name, spec in terms if name in _TERMS]
    if release.cxx != ReleaseRange().cxx:
        needs.append(f"a torch whose headers compile as C++{release.cxx}")
    return ", ".join(needs)
