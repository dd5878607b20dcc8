"""What a repo compiles, and what can go wrong when it does."""

import posixpath
import re
from itertools import pairwise
from typing import Literal

from envsolve.model import lazy
from envsolve.model.project.needs import Command, Requirement, Statement, Variables
from envsolve.model.values import Value

ExtensionKind = Literal["setup", "jit", "inline", "cmake", "make", "runtime", "generate"]
Placement = tuple[str, str]  # a module's last name, and a folder that code imports it from
CompilerLine = tuple[str, tuple[str, ...]]  # a folder, and the words that are run there

# Variables that the plan sets for itself, whatever the authors did.
_PLANNED = lazy.compile(
    r"CC|CXX|NVCC|CUDA(HOSTCXX|CXX|_?HOME|_PATH|_ROOT|_DIR)|PATH"
    r"|MAX_JOBS|CUDA_VISIBLE_DEVICES|.*((CUDA|GPU|SM)_?ARCH|COMPUTE_CAP).*"
)
_PLANNED_VALUE = lazy.compile(r"/usr/local/cuda|-std=|compute_\d|sm_\d|_GLIBCXX_USE")
_SETUPTOOLS_OPTION = lazy.compile(
    r"--(user|prefix|home|root|record|force|inplace|verbose|quiet|parallel|debug|all|compiler"
    r"|no-deps|uninstall|single-version-externally-managed|old-and-unmanageable|skip-build"
    r"|(build|install|dist|script)-(base|lib|temp|dir|purelib|platlib|scripts))"
)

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
    "old-cython",
    "removed-python-api",
    "removed-numpy-api",
    "moved-source",
]


class JitCall(Value, frozen=True, kw_only=True):
    """The arguments of a `load` or `load_inline` call, where all of them could be read."""

    function: Literal["load", "load_inline"]
    # A JSON object of keyword arguments. In its strings, `{repo}` stands for the repo's folder.
    arguments: str
    windows_arguments: str = ""  # the same for Windows, where they differ


class JitFile(Value, frozen=True, kw_only=True):
    """A file that works out its JIT calls as it runs, so that setup has to run it."""

    file: str
    line: int  # of its last call
    functions: tuple[str, ...] = ()  # those that hold a call, and need no argument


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
    provides: tuple[str, ...] = ()  # the top-level names that it installs
    spare: str = ""  # why it is not built unless the user names it
    ffi: bool = False  # it is written for torch.utils.ffi
    asked: Literal["", "yes", "optional"] = ""  # whether the authors' procedure builds it
    called_optional: bool = False  # as `Command.called_optional`
    other_way: bool = False  # as `Command.other_way`
    folder: str = ""  # where it is run, if not in the folder of `file`
    python_path: tuple[str, ...] = ()  # other folders that its script imports from
    generated: tuple[str, ...] = ()  # what Cython, SWIG or another generator makes
    plain_c: tuple[str, ...] = ()  # of modules with no C++, which torch would compile as C++
    placements: tuple[Placement, ...] = ()
    lines: tuple[CompilerLine, ...] = ()  # those of a shell script or a page, or a generator's
    inplace: bool = False  # its script builds beside the sources, whatever it is told
    several: bool = False  # its script calls setup() more than once
    shells_out: bool = False  # its script runs a compiler or make by itself
    library_folders: tuple[str, ...] = ()  # where it links the repo's own libraries from
    needs: tuple[str, ...] = ()  # the files of the builds whose results it uses

    @property
    def way(self) -> str:
        """The tag of its struct in model/plan/builds.py. Empty where Python code compiles it."""
        if self.package:
            return "setup"
        if self.kind == "generate":
            _, (way, *_) = self.lines[0]
            return way
        if self.lines:
            return "compile"
        return self.kind if self.kind in ("setup", "make", "cmake") else ""

    @property
    def is_jit(self) -> bool:
        return self.kind in ("jit", "inline")

    @property
    def needs_compiler(self) -> bool:
        return self.kind not in ("runtime", "generate")

    @property
    def path(self) -> str:
        """The folder that is built; the file for a JIT call, or a script not named setup.py."""
        if self.way in ("make", "cmake"):
            return posixpath.dirname(self.file) or "."
        return self.package or self.file

    @property
    def for_windows(self) -> bool:
        return bool(re.search(r"(?i)(^|[_-])win", posixpath.basename(self.file)))

    def is_variant_of(self, other: "Extension") -> bool:
        """Tell whether both build the same, as setup_linux.py and setup_windows.py do."""
        beside = posixpath.dirname(self.file) == posixpath.dirname(other.file)
        same = bool(self.modules) and set(self.modules) == set(other.modules)
        return beside and same and self.kind == other.kind == "setup"

    def is_built_by(self, command: Command) -> bool:
        if self.way == "setup":
            return command.kind in ("pip", "script") and path_of(command) == self.path
        named = [word for before, word in pairwise(command.arguments) if before == "-f"]
        if command.kind == "make" and named and posixpath.basename(self.file) not in named:
            return False
        kind = "generate" if self.kind == "generate" else self.way
        return (command.kind, command.path) == (kind, self.path)


def path_of(command: Command) -> str:
    """Return what a command builds, in the terms of `Extension.path`."""
    folder, name = posixpath.split(command.path)
    return (folder or ".") if name == "setup.py" else command.path


def is_goal(target: str) -> bool:
    """Tell whether a target of make builds something, and stays inside the repo."""
    return not re.fullmatch(r"(dist|real)?clean\w*|(un)?install|tests?|check|docs?", target)


def own_variables(command: Command) -> Variables:
    """Return those of the authors' variables that do not choose the toolchain."""
    return tuple((name, value) for name, value in command.env if not is_planned(name, value))


def is_planned(name: str, value: str) -> bool:
    """Tell whether a variable chooses the toolchain, as the plan does in its place."""
    return bool(_PLANNED.fullmatch(name) or _PLANNED_VALUE.search(value))


def own_options(command: Command) -> tuple[str, ...]:
    """Return the options that a setup script reads itself, and setuptools does not know."""
    return tuple(
        word
        for word in command.arguments
        if word.startswith("--") and not _SETUPTOOLS_OPTION.fullmatch(word.partition("=")[0])
    )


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
    # patch: a patch fixes it; setup: a switch or a submodule checkout does; none: nothing does.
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
