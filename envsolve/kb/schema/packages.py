"""The shape of the package tables in knowledge/."""

import datetime
import re
from typing import Annotated, Literal

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.kb.schema.toolchain import Minor, When
from envsolve.kb.tables import Entry, keyed_by
from envsolve.model.values import Platform
from envsolve.model.versions import between, both, parse

Number = Annotated[str, msgspec.Meta(pattern=r"^(\d+(\.\d+)*(\.?(rc|post)\d+)?)?$")]
# sdist, git: compiled here. pure: an sdist that compiles nothing, but cannot build in isolation.
# wheel: built for this torch. plain: an ordinary requirement. torch: torch installs it.
Route = Literal["sdist", "git", "pure", "wheel", "plain", "torch"]


class KnownLimit(Entry, frozen=True, kw_only=True):
    """A limit on a package that no metadata on the index tells the resolver in time."""

    package: str
    spec: str
    why: str
    firm: bool = False  # whether a repo's own pin gives way to it
    when: When = When()
    always: bool = False  # also where the repo does not name the package
    before: datetime.date | None = None  # only for a repo older than this
    # Only beside one of these packages, held to the releases inside its (since, below) pair.
    beside: dict[str, tuple[Number, Number]] = msgspec.field(default_factory=dict)
    error: str = ""  # a regex for the exception which shows that it was broken
    uses: str = ""  # only where the entries use this module of it

    def __post_init__(self) -> None:
        SpecifierSet(self.spec)

    key = keyed_by("package", "spec", "why")


class Substitute(Entry, frozen=True, kw_only=True):
    """Names that cannot be installed as written."""

    names: tuple[str, ...]  # patterns
    by: str = ""  # empty: left out
    keep_spec: bool = False
    platforms: tuple[Platform, ...] = ("linux-64", "linux-aarch64", "win-64")
    quiet: bool = False  # the repo loses nothing by it
    unless_asked: bool = False  # it does not hold for a line of the user's
    why: str


class Undeclared(Entry, frozen=True, kw_only=True):
    """A dependency that a package's metadata leaves out."""

    package: str
    needs: str
    unless: tuple[str, ...] = ()  # patterns of requirements that serve as well


class GpuBuild(Entry, frozen=True, kw_only=True):
    """The head of gpu_builds.toml explains."""

    cpu: str
    gpu: str
    spec: str
    when: When
    imported: bool = False

    key = keyed_by("gpu", "spec")


class NameList(Entry, frozen=True, kw_only=True):
    """A list. The table that holds it says what of."""

    names: tuple[str, ...]


class BuildTools(Entry, frozen=True, kw_only=True):
    """One set of tools to build an sdist with. The first is the usual one; the rest are retries."""

    constraints: tuple[str, ...]
    why: str
    when: When = When()
    helpers: tuple[str, ...] = ()  # added to every retry, as old scripts import them undeclared
    error: str = ""  # a regex for the failure that it prevents
    sign: str = ""  # a regex for a build script that needs it, and that pip may thus not build

    def __post_init__(self) -> None:
        for line in self.constraints:
            Requirement(line)

    key = keyed_by("why")


class Library(Entry, frozen=True, kw_only=True):
    """A system library or program, and what calls for it."""

    conda: tuple[str, ...]  # match specs for conda-forge
    packages: tuple[str, ...] = ()  # patterns of distributions that need it on Linux
    uses: tuple[str, ...] = ()  # names whose use in the repo's code needs it on Linux
    programs: tuple[str, ...] = ()  # that it holds, and that code may start
    apt: tuple[str, ...] = ()  # patterns of its names on Debian and Ubuntu
    aliases: tuple[str, ...] = ()  # its names on conda's channels
    compiler: bool = False  # the need is the plan's own C compiler
    advice: str = ""  # for a part of it that the user has to get
    linux_only: bool = False  # conda-forge does not have it for Windows

    key = keyed_by("conda", "packages", "programs")


class ReleaseRange(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A run of a companion's releases that fit the same toolchains."""

    since: Number = ""  # its oldest; by default `version`
    version: Number = ""  # its newest known; empty where the date or a git branch decides
    date: datetime.date | None = None  # of `since`
    when: When = When()
    tested: str = ""  # the torch that upstream built it with: preferred where nothing is pinned
    cxx: int = 99  # the C++ standard that its build hard-codes
    patched: When | None = None  # where else it builds, once its source is patched
    wheel: When | None = None  # where PyPI holds a ready wheel
    distribution: str = ""  # where that is not the companion's name: "cupy-cuda12x"
    ref: str = ""  # a git ref, where the companion's pattern does not give it
    requires: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()  # what its build needs from conda-forge
    options: tuple[str, ...] = ()  # setup.py arguments that turn its CUDA build on
    lacks: tuple[str, ...] = ()  # modules that earlier releases have
    compiles: bool = True  # false for a git package that builds nothing at install
    route: Route | None = None  # where it differs from the companion's

    def __post_init__(self) -> None:
        SpecifierSet(self.tested)

    @property
    def spec(self) -> str:
        if self.version and self.first == self.version:
            return f"=={self.version}"
        return both(self.first and f">={self.first}", self.version and f"<={self.version}")

    @property
    def first(self) -> str:
        return self.since or self.version


class Needed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a build needs from conda-forge with some toolchains."""

    conda: tuple[str, ...]
    when: When = When()


class CompanionPackage(Entry, frozen=True, kw_only=True):
    name: str
    aliases: tuple[str, ...] = ()  # patterns: "cupy-cuda*"
    module: str = ""
    route: Route
    releases: tuple[ReleaseRange, ...] = (ReleaseRange(),)  # oldest first
    when: When = When()  # for every release
    platforms: tuple[Platform, ...] = ("linux-64", "linux-aarch64", "win-64")
    git: str = ""  # "https://host/repo.git@{ref}#subdirectory=..."
    ref: str = "v{version}"
    toolkit: bool = False  # it compiles at run time
    parts: tuple[str, ...] = ()  # of the toolkit, which it loads where no torch brings them
    internals: tuple[str, ...] = ()  # modules whose users work only with the release of their day
    # Beside a pin within one of these it keeps its release too: later ones break that package.
    held_by: dict[str, str] = msgspec.field(default_factory=dict)
    leads: bool = False  # it pins torch and much else, so they are taken as of its release
    standalone: bool = False  # it is tied to CUDA alone, and needs no torch
    exact_cuda: bool = False  # its build demands that nvcc's minor is torch's
    dispensable: bool = False  # left out where it does not fit, rather than move torch
    replaces: str = ""  # the companion whose modules it holds too
    cpu_on_pypi: bool = False  # only its makers' pages hold a build for CUDA
    # "{sms}" stands for "86;120", "{families}" for "80;120", and "{archs}" for "8.6;12.0".
    env: dict[str, str] = msgspec.field(default_factory=dict)
    no_download: tuple[str, ...] = ()  # switches that stop its build from fetching a wheel
    requires: tuple[str, ...] = ()  # to build and to run; other companions too
    needs: tuple[Needed, ...] = ()


class WheelPage(Entry, frozen=True, kw_only=True):
    """A page of published wheels, or the address of one."""

    url: str  # with the names of `places` in braces
    label: str = ""  # the local version, where the page holds builds for other torches too
    variants: dict[str, str] = msgspec.field(default_factory=dict)  # "{cuda}", by CUDA's major
    sm: str = ""  # the GPUs that they hold code for, where those are fewer than torch's
    # They are what building the planned release gives: they stand in for the makers' branch and
    # known commits too, and no other release is taken for their sake.
    same_release: bool = False
    torch: str
    cudas: tuple[Minor, ...]
    python: str
    platforms: tuple[Platform, ...] = ("linux-64", "win-64")
    versions: dict[str, tuple[Number, Number]]  # the first and last of each; empty for any
    distribution: str = ""  # where that is not the companion's name: "dgl-{cuda}"
    glibc: str = ""  # the least that its Linux wheels load with
    ptx_only: tuple[Platform, ...] = ()  # where they hold no native code

    def __post_init__(self) -> None:
        SpecifierSet(f"{self.torch},{self.python},{self.sm}")

    def places(self, name: str, version: str, torch: str, cuda: str, python: str) -> dict[str, str]:
        return {
            "name": name,
            "version": version,
            "torch": torch,
            "minor": ".".join(torch.split(".")[:2]),
            "toolkit": cuda,
            "cuda": self.variants.get(cuda.partition(".")[0]) or "cu" + cuda.replace(".", ""),
            "python": "cp" + python.replace(".", ""),
        }

    @property
    def key(self) -> object:
        return self.url, self.torch, self.cudas, self.platforms, tuple(self.versions)


class PtxDriver(Entry, frozen=True, kw_only=True):
    """The first branch of the driver that can compile the PTX of a CUDA release."""

    cuda: Minor
    branch: int


class FileFix(Entry, frozen=True, kw_only=True):
    """A fault in the Python code of some releases of a companion, and the edit that repairs it."""

    package: str
    versions: str = ""
    when: When = When()
    file: str
    pattern: str
    replacement: str
    why: str

    def __post_init__(self) -> None:
        SpecifierSet(self.versions)
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"its pattern is not valid: {error}") from None

    key = keyed_by("package", "file", "pattern")


class Member(Entry, frozen=True, kw_only=True):
    """One of OpenMMLab's packages, which check each other's versions when they are imported."""

    name: str
    module: str
    repo: str  # its name on GitHub
    ops: str | None = None  # the releases that import mmcv's compiled operators
    asserts: bool = True  # false for those that the others stand on
    # Modules of mmcv that only some of its releases have, with those releases.
    only_in: dict[str, str] = msgspec.field(default_factory=dict)
    harmless: Number = ""  # a release that the others refuse for no other reason than its age


class MemberRelease(Entry, frozen=True, kw_only=True):
    name: str
    version: str
    date: datetime.date
    wheel: bool = True  # whether PyPI holds one
    asserts: dict[str, str]  # the versions of other members that it accepts

    key = keyed_by("name", "version")


class WheelSpan(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """The releases that have a wheel for one Python."""

    first: Number
    last: Number = ""  # empty while new releases still have one
    date: datetime.date | None = None  # when the first wheel came

    @property
    def spec(self) -> str:
        return between(self.first, self.last)


class Wheels(Entry, frozen=True, kw_only=True):
    """A compiled package. A Python that is null has no wheel."""

    name: str
    platforms: tuple[Platform, ...] = ("linux-64", "win-64")
    pythons: dict[Minor, WheelSpan | None]

    key = keyed_by("name", "platforms")

    def lookup(self, python: str) -> WheelSpan | None:
        """Return the releases with a wheel. A Python past the table gets those of its last one."""
        newest = max(self.pythons, key=parse, default=python)
        return self.pythons.get(min(python, newest, key=parse), WheelSpan(""))
