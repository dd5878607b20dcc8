"""The shape of the toolchain tables in knowledge/."""

import datetime
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Literal

import msgspec

from envsolve.kb.tables import Entry, keyed_by
from envsolve.model.values import Origin, Platform
from envsolve.model.versions import admits, specifier

Dotted = Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)*$")]
Minor = Annotated[str, msgspec.Meta(pattern=r"^\d+\.\d+$")]
_OF_A_BUILD = ("torch", "torch_cuda", "torch_origin", "platform", "glibc", "sm")


class PythonRelease(Entry, frozen=True, kw_only=True):
    version: Minor
    date: datetime.date
    removed: tuple[str, ...] = ()  # modules that left the standard library


class CudaRelease(Entry, frozen=True, kw_only=True):
    version: Minor
    sms: tuple[int, ...]  # what its nvcc compiles for
    gcc_min: int
    gcc_max: int  # majors, inclusive
    msvc_min: int
    msvc_max: int  # _MSC_VER, inclusive
    cxx_max: int  # the newest standard that nvcc takes
    driver_linux: Dotted  # the least driver that runs its native code
    driver_windows: Dotted


class ToolkitRoute(Entry, frozen=True, kw_only=True):
    """One way to get an nvcc."""

    cuda: Minor
    origin: Origin
    platforms: tuple[Platform, ...]
    channel: str = ""  # the conda channel; empty for pip packages
    packages: tuple[str, ...]  # nvcc, the runtime and their headers
    libraries: tuple[str, ...] = ()  # cuBLAS, cuSPARSE and cuSOLVER, which torch's headers include
    gcc_max: int | None = None  # where the packages allow less than nvcc does
    glibc: Dotted = "2.17"
    python: str = ""  # a PEP 440 spec, where the packages exist only for some Pythons
    post_link: bool = False  # nvcc comes from a script that runs once the packages are linked
    confirmed: bool = True  # whether its packages were seen in their registry

    def __post_init__(self) -> None:
        specifier(self.python)

    key = keyed_by("cuda", "origin", "platforms")


class TorchRelease(Entry, frozen=True, kw_only=True):
    version: Dotted
    date: datetime.date
    archs: tuple[str, ...]  # names that its cpp_extension accepts
    cxx_default: int
    cxx_min: int
    gcc_min: int  # what its headers demand
    gcc_bounds: tuple[tuple[Minor, str], ...] = ()  # cpp_extension's gcc range for each nvcc
    torchvision: str = ""
    torchaudio: str = ""

    def __post_init__(self) -> None:
        for _, spec in self.gcc_bounds:
            specifier(spec)


class TorchBuild(Entry, frozen=True, kw_only=True):
    """The CUDA builds of one torch release, from one place, for one platform."""

    version: Dotted
    cuda: Minor
    origin: Origin
    platform: Platform
    pythons: tuple[Minor, ...]
    sms: tuple[int, ...]  # the GPUs that it holds native code for
    glibc: Dotted = "2.17"
    # Whether it installs NVIDIA's wheels with the cuBLAS, cuSPARSE and cuSOLVER headers.
    library_headers: bool = False
    local: bool = True  # on PyTorch's index: whether its version ends in a label such as +cu118
    torchvision_local: bool = True  # whether torchvision has that label too
    # The Pythons that the matching package exists for, where that differs from `pythons`.
    torchvision_pythons: tuple[Minor, ...] | None = None
    torchaudio_pythons: tuple[Minor, ...] | None = None

    key = keyed_by("version", "cuda", "origin", "platform")

    @property
    def variant(self) -> str:
        return "cu" + self.cuda.replace(".", "")

    def spec(self, name: str, version: str) -> str:
        """Return the pip or conda spec of this torch, or of its torchvision or torchaudio."""
        if self.origin == "conda-forge":
            build = f"cuda{self.cuda.replace('.', '')}*"
            return f"pytorch={version}={build}" if name == "torch" else f"{name}={version}=*{build}"
        # Old torchaudio wheels have no label. Without one, the index's own still beats PyPI's.
        labelled = name == "torch" or (name == "torchvision" and self.torchvision_local)
        label = f"+{self.variant}" if self.origin == "pytorch" and self.local and labelled else ""
        return f"{name}=={version}{label}"


class Architecture(Entry, frozen=True, kw_only=True):
    sm: int
    family: str
    isolated: bool = False  # an embedded part: it shares no native code with its neighbours
    joined_in: Minor | None = None  # the CUDA from which it runs its neighbours' code after all
    platform: Platform | None = None  # the only one that has it: it is built into an ARM chip
    cards: tuple[str, ...] = ()  # the best known, for people to find their own by
    driver_linux: Dotted = "0"  # the first driver that knows the family
    driver_windows: Dotted = "0"


class GpuModel(Entry, frozen=True, kw_only=True):
    name: str
    sm: int
    aliases: tuple[str, ...] = ()
    platform: Platform | None = None  # as in Architecture


class CompilerRelease(Entry, frozen=True, kw_only=True):
    name: Literal["gcc", "msvc"]
    version: Dotted  # gcc: the release that conda-forge is asked for, "11.4"; MSVC: "19.29"
    cxx_max: int
    platforms: tuple[Platform, ...]
    studio: str = ""  # MSVC: "Visual Studio 2019 16.11"
    component: str = ""  # MSVC: the installer's id for this toolset
    cuda_min: Minor = "0.0"  # MSVC: what its STL demands

    key = keyed_by("name", "version")


class When(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A condition: a PEP 440 spec for each thing that matters, all of which must hold."""

    python: str = ""
    torch: str = ""
    torch_cuda: str = ""
    cuda: str = ""
    gcc: str = ""
    msvc: str = ""
    glibc: str = ""  # of the machine that runs the code
    glibc_headers: str = ""  # that the compiler sees: a conda compiler brings its own
    sm: str = ""  # as a version: "==86"
    torch_origin: Origin | None = None
    platform: Platform | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__[:-2]:
            specifier(getattr(self, name))

    def terms(self) -> dict[str, str]:
        """Return the fields that are set. The result is shared, so leave it unchanged."""
        return _terms(self)

    def holds(self, **facts: str) -> bool:
        """Tell whether every term holds. One about an absent or empty fact does not."""
        for name, spec in _terms(self).items():
            fact = facts.get(name)
            exact = name in ("torch_origin", "platform")
            if not fact or not (fact == spec if exact else admits(spec, fact)):
                return False
        return True


@cache
def _terms(when: When) -> dict[str, str]:
    return {name: getattr(when, name) for name in when.__struct_fields__ if getattr(when, name)}


class ToolkitLayout(Entry, frozen=True, kw_only=True):
    """Where a toolkit's files lie."""

    id: str
    origin: str = ""
    platform: str = ""
    package: str = ""
    home: str = ""
    root: str = ""
    bin: tuple[str, ...] = ("bin",)
    include: tuple[str, ...] = ("include", "include/cccl")
    lib: tuple[str, ...] = ("lib", "lib/stubs")


class ToolkitPart(Entry, frozen=True, kw_only=True):
    """Where one kind of toolkit has a part that only some code needs."""

    name: str  # conda-forge's
    origin: Origin
    when: When = When()
    packages: tuple[str, ...]  # {cuda} becomes "11.8"

    key = keyed_by("name", "origin", "when")


class Break(Entry, frozen=True, kw_only=True):
    """A combination that passes every version gate and still fails."""

    id: str
    when: When
    why: str
    uses: tuple[str, ...] = ()  # if any, it builds, and only these names of torch fail as they run

    def __post_init__(self) -> None:
        if self.uses and self.when.terms().keys() - _OF_A_BUILD:
            raise ValueError(f"with `uses`, `when` takes only {', '.join(_OF_A_BUILD)}")


class Pin(Entry, frozen=True, kw_only=True):
    """A limit on another package that some toolchains need."""

    id: str
    package: str
    spec: str
    conda: bool = False
    when: When
    why: str

    def __post_init__(self) -> None:
        specifier(self.spec)


class Variable(Entry, frozen=True, kw_only=True):
    """An environment variable that some toolchains need."""

    id: str
    name: str
    value: str  # {arch_list} becomes "8.6;9.0", and {sms} "86;90"
    when: When = When()
    extension: str = ""  # only for a repo that builds this kind of extension: "cmake"
    why: str


class Default(Entry, frozen=True, kw_only=True):
    """What a plan takes where nothing else decides."""

    id: str
    value: str  # a list has spaces between its words
    why: str


class Probe(Entry, frozen=True, kw_only=True):
    """The outcome of compiling and importing the probe extension with one toolchain."""

    platform: Platform
    python: Minor
    torch: Dotted
    torch_cuda: Minor
    torch_origin: Origin
    cuda: Minor
    cuda_origin: Origin
    compiler: Dotted  # gcc's major, or MSVC's version
    built: bool
    error: str = ""

    key = keyed_by(
        "platform", "torch", "torch_cuda", "torch_origin", "cuda", "cuda_origin", "compiler"
    )


class TorchVariant(Entry, frozen=True, kw_only=True):
    """One CUDA flavour over a run of releases. What it leaves out is as in PyPI's wheel."""

    torch: str
    platforms: tuple[Platform, ...]
    cuda: Minor | None = None
    sms: tuple[int, ...] = ()
    python: str = ""  # narrows the Pythons that PyPI has wheels for
    glibc: Dotted | None = None
    local: bool = True
    torchvision_local: str = ""  # the torch releases whose torchvision has the label too
    torchaudio: bool = True  # whether the index has it beside this flavour
    library_headers: bool = False  # on Linux: Windows wheels bundle the libraries without headers

    def __post_init__(self) -> None:
        specifier(self.torch)
        specifier(self.torchvision_local)
        specifier(self.python)

    key = keyed_by("torch", "cuda", "platforms")

    def builds(
        self, on_pypi: dict[Platform, TorchBuild], pythons: dict[Platform, tuple[str, ...]]
    ) -> Iterator[TorchBuild]:
        """Yield this flavour of one release, given its CUDA builds and its Pythons on PyPI."""
        for platform in self.platforms:
            base = on_pypi.get(platform, on_pypi["linux-64"])
            if not admits(self.torch, base.version):
                return
            linux = platform != "win-64"
            offered = pythons.get(platform) or base.pythons
            yield TorchBuild(
                source=self.source,
                version=base.version,
                cuda=self.cuda or base.cuda,
                origin="pytorch",
                platform=platform,
                pythons=tuple(p for p in offered if admits(self.python, p)),
                sms=self.sms or base.sms,
                glibc=(self.glibc or base.glibc) if linux else "2.17",
                library_headers=self.library_headers and linux,
                local=self.local,
                torchvision_local=admits(self.torchvision_local, base.version),
                torchaudio_pythons=None if self.torchaudio else (),
            )
