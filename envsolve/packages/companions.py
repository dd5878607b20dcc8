"""Which release of a companion serves a toolchain, and by which route."""

import datetime

from envsolve.kb.schema import When
from envsolve.packages.catalog import Catalog, CompanionPackage, Release, Route
from envsolve.packages.specs import both, exact, overlap
from envsolve.plan import Companion
from envsolve.project import Requirement
from envsolve.values import Origin, Platform, Toolchain, Value
from envsolve.versions import admits, arch_name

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

    @classmethod
    def of(cls, t: Toolchain) -> "Setting":
        cuda = t.cuda or t.torch_cuda
        return cls(t.platform, t.python, t.torch, t.torch_cuda, t.torch_origin, cuda, t.sms)

    def fits(self, when: When) -> bool:
        facts = {name: getattr(self, name) for name in self.__struct_fields__[:-1]}
        return all(when.holds(**facts, sm=str(sm)) for sm in self.sms)

    def reaches(self, when: When) -> bool:
        """Whether the terms that no choice of the solver changes hold."""
        return self.fits(When(sm=when.sm, platform=when.platform))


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
        return self.route in ("sdist", "git") and self.package.compiles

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
    catalog: Catalog,
    sources: frozenset[Origin],
    date: datetime.date | None,
) -> Pick | Refusal:
    """The repo's own version where it fits; else the nearest to it, or to the repo's date."""
    releases = _reachable(ask, package, setting, sources)
    if isinstance(releases, Refusal):
        return releases
    if not setting.fits(package.when):
        return Refusal(f"{package.name} needs {_terms(package.when)}", final=False)
    fitting = [r for r in releases if setting.fits(r.when) and _route(r, package, setting)]
    if not fitting:
        return Refusal(
            f"no release of {package.name} works with torch {setting.torch}, CUDA {setting.cuda} "
            f"and Python {setting.python} (the last needs {_needs(releases[-1], package)})",
            final=False,
        )
    allowed = [r for r in fitting if overlap(ask.spec, r.spec)]
    # The newest known release also stands for those that came after the tables were made.
    newest = package.releases[-1]
    later = bool(newest.version) and not overlap(ask.spec, f"<={newest.version}")
    if not allowed and later and newest in fitting and newest.wheel is None:
        allowed = [newest]
    if allowed:
        timely = [r for r in allowed if not (date and r.date and r.date > date)]
        release = timely[-1] if timely else allowed[0]
    else:
        above = (r for r in fitting if overlap(ask.spec, f"<{r.since or r.version or 0}"))
        release = next(above, fitting[-1])
    route = "git" if ask.url else _route(release, package, setting)
    assert route
    spec = ask.spec if allowed else ""
    if release.version and route != "plain" and admits(spec, release.version):
        spec = f"=={release.version}"
    elif not exact(spec) and not later:
        spec = both(spec, release.spec)
    page = ""
    if route == "sdist" and "vendor" in sources:
        page, version = _vendor_wheel(package, ask.spec if allowed else "", setting, catalog)
        if page:
            route, spec = "wheel", f"=={version}"
    if package.exact_cuda and route != "wheel" and setting.cuda != setting.torch_cuda:
        why = f"{package.name} builds only with nvcc {setting.torch_cuda}, the same as torch's CUDA"
        return Refusal(why, final=False)
    return Pick(
        package=package,
        release=release,
        route=route,
        spec=spec,
        bent=not allowed,
        url=ask.url,
        page=page,
    )


def to_companion(choice: Pick, toolchain: Toolchain, sources: frozenset[Origin]) -> Companion:
    package = choice.package
    url = choice.url
    if choice.route == "git" and not url:
        version = exact(choice.spec) or choice.release.version
        ref = choice.release.ref or (package.ref.format(version=version) if version else "")
        url = "git+" + package.git.replace("@{ref}", ref and f"@{ref}")
    env = {}
    if choice.route != "wheel":
        # A vendor's wheel suits only the torch that PyTorch itself builds.
        download = "vendor" in sources and toolchain.torch_origin in ("pypi", "pytorch")
        env = package.env | ({} if download else package.no_download)
    archs = toolchain.arch_list or map(arch_name, toolchain.sms)
    sms = ";".join(arch.removesuffix("+PTX").replace(".", "") for arch in archs)
    return Companion(
        name=choice.name,
        requirement=f"{choice.name} @ {url}" if url else choice.name + choice.spec,
        compiled=choice.compiled,
        find_links=choice.page,
        env=tuple((name, value.replace("{sms}", sms)) for name, value in sorted(env.items())),
        module=package.module,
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


def _route(release: Release, package: CompanionPackage, setting: Setting) -> Route | None:
    if release.wheel and setting.fits(release.wheel) and setting.torch_origin != "conda-forge":
        return "wheel"
    route = release.route or package.route
    return None if route == "wheel" else route


def _vendor_wheel(
    package: CompanionPackage, spec: str, setting: Setting, catalog: Catalog
) -> tuple[str, str]:
    """The page and version of a wheel built against this very torch."""
    for page in catalog.pages if setting.torch_origin in ("pypi", "pytorch") else ():
        version = page.versions.get(package.name)
        if (
            version
            and admits(page.torch, setting.torch)
            and admits(spec, version)
            and admits(page.python, setting.python)
            and setting.torch_cuda in page.cudas
            and setting.platform in page.platforms
        ):
            return page.url.format(cuda="cu" + setting.torch_cuda.replace(".", "")), version
    return "", ""


def _needs(release: Release, package: CompanionPackage) -> str:
    only_wheel = (release.route or package.route) == "wheel" and release.wheel
    parts = (_terms(release.when), _terms(only_wheel) if only_wheel else "")
    return ", ".join(filter(None, parts))


def _terms(when: When) -> str:
    return ", ".join(f"{_TERMS[n]} {spec}" for n, spec in when.terms().items() if n in _TERMS)
