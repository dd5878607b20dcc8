"""Which release of a companion serves a toolchain, and by which route."""

import datetime
import re
from functools import cache

from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import CompanionPackage, Release, Route
from envsolve.kb.schema.toolchain import When
from envsolve.plan import Companion
from envsolve.project import Requirement
from envsolve.specs import both, exact, overlap
from envsolve.values import Origin, Platform, Toolchain, Value
from envsolve.versions import admits, arch_name, parse

_TERMS = {"python": "Python", "torch": "torch", "torch_cuda": "torch's CUDA", "cuda": "nvcc"}


class Setting(Value, frozen=True):
    """The part of a toolchain that packages depend on."""

    platform: Platform
    python: str
    torch: str
    torch_cuda: str
    torch_origin: Origin
    cuda: str
    sms: tuple[int, ...]
    cxx_min: int

    @classmethod
    def of(cls, t: Toolchain) -> "Setting":
        cuda = t.cuda or t.torch_cuda
        return cls(
            t.platform, t.python, t.torch, t.torch_cuda, t.torch_origin, cuda, t.sms, t.cxx_min
        )

    def fits(self, when: When) -> bool:
        return all(
            all(admits(wanted, str(sm)) for sm in self.sms)
            if name == "sm"
            else getattr(self, name) == wanted
            if name in ("platform", "torch_origin")
            else admits(wanted, getattr(self, name, "0"))
            for name, wanted in _conditions(when)
        )

    def reaches(self, when: When) -> bool:
        """Whether the GPUs, which no choice of the solver changes, are supported."""
        return all(admits(when.sm, str(sm)) for sm in self.sms)


class Pick(Value, frozen=True, kw_only=True):
    package: CompanionPackage
    release: Release
    route: Route
    spec: str  # what is asked of the index or of git: "==2.1.2"
    bent: bool
    url: str = ""  # the repo's own source for it
    page: str = ""

    @property
    def name(self) -> str:
        return self.release.distribution or self.package.name

    @property
    def compiled(self) -> bool:
        usual = self.release.route or self.package.route
        # From the repo's own URL, a package that would compile on first use may do so at once.
        native = usual in ("sdist", "git") or self.package.toolkit
        return self.route in ("sdist", "git") and self.release.compiles and native

    @property
    def requires(self) -> tuple[str, ...]:
        return self.package.requires + self.release.requires


class Refusal(Value, frozen=True):
    why: str
    final: bool  # no other toolchain would do either


def pick(
    ask: Requirement,
    package: CompanionPackage,
    setting: Setting,
    kb: Knowledge,
    sources: frozenset[Origin],
    date: datetime.date | None,
) -> Pick | Refusal:
    """The repo's own version where it fits; else the nearest to it, or to the repo's date."""
    releases = _reachable(ask, package, setting, sources)
    if isinstance(releases, Refusal):
        return releases
    fitting = [r for r in releases if setting.fits(r.when) and r.cxx >= setting.cxx_min]
    if not (fitting and setting.fits(package.when)):
        why = (
            f"no release of {package.name} works with torch {setting.torch}, CUDA {setting.cuda} "
            f"and Python {setting.python} (its last needs {_needs(releases[-1], package)})"
        )
        return Refusal(why, final=package.dispensable)
    release, spec, bent = _release(ask.spec, fitting, package, setting, date)
    route: Route = "git" if ask.url else release.route or package.route
    page = ""
    # A ready wheel suits only the torch that PyTorch itself builds.
    if route == "sdist" and setting.torch_origin != "conda-forge":
        if release.wheel and setting.fits(release.wheel):
            route = "wheel"
        elif "vendor" in sources and setting.torch_origin != "system":
            page, version = _vendor_wheel(package, spec, spec if bent else ask.spec, setting, kb)
            if page:
                route, spec = "wheel", f"=={version}"
    if package.exact_cuda and route != "wheel" and setting.cuda != setting.torch_cuda:
        why = f"{package.name} builds only with nvcc {setting.torch_cuda}, the same as torch's CUDA"
        return Refusal(why, final=False)
    return Pick(
        package=package, release=release, route=route, spec=spec, bent=bent, url=ask.url, page=page
    )


def _release(
    wanted: str,
    fitting: list[Release],
    package: CompanionPackage,
    setting: Setting,
    date: datetime.date | None,
) -> tuple[Release, str, bool]:
    """The run of releases, the spec to install from it, and whether that departs from `wanted`."""
    newest = package.releases[-1]
    if newest.version and newest in fitting and not overlap(wanted, f"<={newest.version}"):
        # Newer than the tables: it is taken to behave as the last known release does.
        return newest, wanted, False
    allowed = [r for r in fitting if overlap(wanted, r.spec)]
    pool = allowed or fitting
    # Another major release has another interface, so the date decides that before all else.
    dated = _by_date(pool, date) if allowed else _nearest(pool, wanted)
    kin = [r for r in pool if _major(r) == _major(dated) and admits(r.tested, setting.torch)]
    release = (_by_date(kin, date) if allowed else _nearest(kin, wanted)) if kin else dated
    spec = wanted if allowed else ""
    if (release.route or package.route) != "plain":
        known = (v for v in (release.version, release.first) if v and admits(spec, v))
        if version := next(known, ""):
            return release, f"=={version}", not allowed
    return release, spec if exact(spec) else both(spec, release.spec), not allowed


def _by_date(releases: list[Release], date: datetime.date | None) -> Release:
    timely = [r for r in releases if not (date and r.date and r.date > date)]
    return timely[-1] if timely else releases[0]


def _nearest(releases: list[Release], wanted: str) -> Release:
    return next((r for r in releases if overlap(wanted, f"<{r.first or 0}")), releases[-1])


def _major(release: Release) -> str:
    return (release.version or release.since).partition(".")[0]


def to_companion(choice: Pick, toolchain: Toolchain, sources: frozenset[Origin]) -> Companion:
    package = choice.package
    url = choice.url
    if choice.route == "git" and not url:
        version = exact(choice.spec) or choice.release.version
        ref = choice.release.ref or (version and package.ref.format(version=version))
        url = "git+" + package.git.replace("@{ref}", ref and f"@{ref}")
    env = {}
    if choice.route != "wheel":
        download = "vendor" in sources and toolchain.torch_origin in ("pypi", "pytorch")
        env = package.env | dict.fromkeys(() if download else package.no_download, "TRUE")
    archs = toolchain.arch_list or map(arch_name, toolchain.sms)
    sms = [int(re.sub(r"\D", "", arch)) for arch in archs]
    places = {
        "sms": ";".join(map(str, sms)),
        "families": ";".join(dict.fromkeys(str(sm // 10 * 10) for sm in sms)),
    }
    return Companion(
        name=choice.name,
        requirement=f"{choice.name} @ {url}" if url else choice.name + choice.spec,
        compiled=choice.compiled,
        find_links=choice.page,
        env=tuple((name, value.format_map(places)) for name, value in sorted(env.items())),
        module=package.module,
        options=choice.release.options,
        with_deps=bool(choice.url) and (choice.release.route or package.route) == "plain",
    )


def _reachable(
    ask: Requirement, package: CompanionPackage, setting: Setting, sources: frozenset[Origin]
) -> list[Release] | Refusal:
    """The releases that some toolchain could use on this platform and these GPUs."""
    releases = [
        r
        for r in package.releases
        if setting.platform in package.platforms and r.when.platform in (None, setting.platform)
    ]
    if not releases:
        return Refusal(f"it does not exist for {setting.platform}", final=True)
    served = [r for r in releases if setting.reaches(r.when) and setting.reaches(package.when)]
    if not served:
        wanted = package.when.sm or releases[-1].when.sm
        return Refusal(f"it supports only GPUs with sm {wanted}", final=True)
    needed: dict[Route, Origin] = {"git": "vendor"}
    allowed = [r for r in served if needed.get(r.route or package.route, "pypi") in sources]
    if not (allowed or ask.url):
        origin = needed.get(served[-1].route or package.route, "pypi")
        place = package.git.partition("@")[0] if origin == "vendor" else "PyPI"
        return Refusal(f"it comes from {place}, and --sources lacks `{origin}`", final=True)
    return allowed or served


def _vendor_wheel(
    package: CompanionPackage, chosen: str, allowed: str, setting: Setting, kb: Knowledge
) -> tuple[str, str]:
    """The page and version of a wheel built against this very torch."""
    for page in kb.pages:
        if (
            package.name in page.versions
            and setting.torch_cuda in page.cudas
            and setting.platform in page.platforms
            and admits(page.torch, setting.torch)
            and admits(page.python, setting.python)
        ):
            first, last = map(parse, page.versions[package.name])
            best = parse(exact(chosen) or str(last))
            nearest = min(max(best, first), last)
            if nearest.major == best.major and admits(allowed, str(nearest)):
                cuda = "cu" + setting.torch_cuda.replace(".", "")
                return page.url.format(cuda=cuda), str(nearest)
    return "", ""


def _needs(release: Release, package: CompanionPackage) -> str:
    terms = (*_conditions(package.when), *_conditions(release.when))
    needs = [f"{_TERMS[name]} {spec}" for name, spec in terms if name in _TERMS]
    if release.cxx != Release().cxx:
        needs.append(f"a torch whose headers compile as C++{release.cxx}")
    return ", ".join(needs)


@cache
def _conditions(when: When) -> tuple[tuple[str, str], ...]:
    return tuple(when.terms().items())
