"""What a repo compiles, and what can go wrong when it does."""

from typing import Literal

from envsolve.project.needs import Requirement, Statement
from envsolve.values import Value

ExtensionKind = Literal["setup", "jit", "inline", "cmake", "runtime"]


HazardKind = Literal[
    "removed-torch-api",
    "hardcoded-arch",
    "cxx-standard",
    "joined-flag",
    "missing-include",
    "needs-gpu-at-build",
    "exact-cuda-match",
    "submodule",
    "host-math",
    "windows-long-type",
    "removed-cuda-api",
    "hardcoded-toolchain",
    "version-check",
]


class JitCall(Value, frozen=True, kw_only=True):
    """The arguments of a `load` or `load_inline` call, where all of them could be read."""

    function: Literal["load", "load_inline"]
    # A JSON object of keyword arguments. In its strings, `{repo}` stands for the repo's folder.
    arguments: str
    windows_arguments: str = ""  # the same for Windows, where they differ


class Extension(Value, frozen=True, kw_only=True):
    kind: ExtensionKind
    file: str  # the file that declares it
    line: int = 1
    modules: tuple[str, ...] = ()  # the names it is imported by, where they could be read
    sources: tuple[str, ...] = ()
    cuda: bool = True  # whether any CUDA code is compiled
    needs_toolkit: bool = True  # true too for a CUDAExtension with C++ sources alone
    built: bool = True  # false for a fallback, an example, a vendored copy or an unused CMake file
    switches: tuple[tuple[str, str], ...] = ()  # variables that turn its CUDA build on
    options: tuple[str, ...] = ()  # setup.py arguments that do: "--cuda_ext"
    jit: tuple[JitCall, ...] = ()
    # Folders that -I or include_dirs gives as relative paths, which fail as ninja runs elsewhere.
    relative_includes: tuple[str, ...] = ()
    package: str = ""  # the folder that pip installs to build it: "." for the root


class Span(Value, frozen=True, order=True):
    """The releases of torch or CUDA from `first` up to, not including, `stop`. Empty is open."""

    name: Literal["torch", "cuda"]
    first: str = ""
    stop: str = ""


class Edit(Value, frozen=True, order=True):
    """Bytes `start` to `end` of a file become `text`, with its @FIELDS@ taken from the plan."""

    start: int
    end: int
    text: str
    arch: str = ""  # the hard-coded architecture that it replaces


class Hazard(Value, frozen=True, kw_only=True):
    """A place in the sources that fails to build with some toolchains."""

    kind: HazardKind
    file: str
    line: int
    rule: str = ""  # the id of its entry in knowledge/sources/hazards.toml
    symbol: str = ""  # what stands there: "THC/THC.h", "-std=c++14", a submodule's path
    archs: tuple[str, ...] = ()  # for hardcoded-arch: "7.5", "3.7+PTX"
    # patch: a patch cures it; setup: a switch or a submodule checkout does; none: nothing does.
    remedy: Literal["patch", "setup", "none"] = "none"
    active: bool = True  # false in code that the plan does not build
    # Where the script chooses by version, the spans in which it gets here: one tuple for each
    # of `archs`, else a single one.
    spans: tuple[tuple[Span, ...], ...] = ()
    platform: Literal["", "linux", "win"] = ""  # where the script gets here on one system only
    edits: tuple[Edit, ...] = ()  # the patch
    checksum: int = 0  # CRC-32 of the file as it was scanned


class Submodule(Value, frozen=True, kw_only=True):
    """A git submodule whose folder is empty."""

    path: str
    url: str
    needed: bool = True  # whether a build, or an install that the authors ask for, reads it


class Builds(Value, frozen=True, kw_only=True):
    """What a repo compiles, and what can go wrong when it does."""

    extensions: tuple[Extension, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    submodules: tuple[Submodule, ...] = ()
    requirements: tuple[Requirement, ...] = ()  # Python packages that the build scripts import
    conda_packages: tuple[str, ...] = ()  # headers and tools from outside: "glm", "eigen", "cmake"
    torch_min: tuple[Statement, ...] = ()  # bounds that follow from the headers it includes
    warnings: tuple[str, ...] = ()
