"""The solver's answer. Encoded as JSON, a `Plan` is envsolve.json."""

import datetime
import hashlib
from typing import Literal

import msgspec

from envsolve.model.plan.builds import Install
from envsolve.model.plan.packages import Deviation, Packages
from envsolve.model.plan.pins import Pins
from envsolve.model.private import same_anywhere
from envsolve.model.project import (
    ClonedFolder,
    Evidence,
    Hazard,
    JitCall,
    JitFile,
    LeftOut,
    Start,
    Submodule,
)
from envsolve.model.request import Request
from envsolve.model.requirements import simplified_line
from envsolve.model.values import Origin, Platform, Toolchain, Value, digest

Route = Literal["wheel", "source", "git", "conda"]


class Restored(Value, frozen=True):
    """Something that the repo uses, that a planned release lacks, and that setup puts back."""

    name: str
    removed_in: str  # "numpy 1.24"
    evidence: Evidence
    changed: bool = False  # it is still there, and does something else

    def __str__(self) -> str:
        verb = "changed in" if self.changed else "gone from"
        return f"{self.name}, {verb} {self.removed_in} ({self.evidence})"


class Authors(Value, frozen=True, kw_only=True):
    """What tells the releases that the repo's lines were written for."""

    stated: tuple[tuple[str, str], ...] = ()  # packages and specs, the most trusted first
    date: datetime.date | None = None  # of every line whose own date git does not tell
    doubted: tuple[str, ...] = ()  # entries of behaviours.toml on which the repo is of two minds


class Compat(Value, frozen=True, kw_only=True):
    """Every environment gets the entries of removals.toml that only turn an error into a run."""

    restored: tuple[Restored, ...] = ()
    enabled: tuple[str, ...] = ()  # the keys of the further entries that this one gets
    authors: Authors | None = None  # None in an older plan


class PlannedBuild(Value, frozen=True):
    path: str  # the folder; the file, for a JIT call or a script with another name than setup.py
    kind: str
    required: bool = True
    files: int = 0  # the sources that it is known to compile


class PlannedPackage(Value, frozen=True):
    name: str
    route: Route
    required: bool = True


class Gpu(Value, frozen=True):
    name: str
    sm: int


class Torch(Value, frozen=True):
    version: str
    cuda: str
    source: Origin


class Framework(Value, frozen=True):
    name: str  # torch, jax or tensorflow
    version: str
    cuda: str | None  # None where it runs on the CPU


class Toolkit(Value, frozen=True):
    version: str
    source: Origin


class Compiler(Value, frozen=True):
    name: Literal["gcc", "msvc"]
    version: str


class Patch(Value, frozen=True):
    kind: str
    file: str


class Recipe(Value, frozen=True, kw_only=True):
    """How to make the environment. The scripts and the locks are both written from it."""

    manager: Literal["conda", "venv"]
    channels: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()  # match specs: Python, toolkit, compiler, tools
    conda_libraries: tuple[str, ...] = ()  # left out of `conda`, as torch's wheels hold the same
    cuda_virtual: str = ""  # CONDA_OVERRIDE_CUDA, for conda packages that ask for a driver
    torch: tuple[str, ...] = ()  # pip requirements, installed first: torch and its family
    torch_index: str = ""
    toolkit: tuple[str, ...] = ()  # pip requirements that bring nvcc
    tools: tuple[str, ...] = ()  # pip requirements that building needs: setuptools, ninja
    packages: Packages = Packages()
    offline: bool = False  # no index is allowed: every package must be there already
    system_python: str = ""
    system_frameworks: tuple[str, ...] = ()  # those besides torch that are `system_python`'s own
    system_cuda: str = ""
    system_cc: str = ""
    system_cxx: str = ""
    submodules: tuple[Submodule, ...] = ()
    clones: tuple[ClonedFolder, ...] = ()
    installs: tuple[Install, ...] = ()
    jit: tuple[JitCall, ...] = ()
    jit_files: tuple[JitFile, ...] = ()
    patched: tuple[Hazard, ...] = ()
    compat: Compat = Compat()
    starts: tuple[Start, ...] = ()
    python_path: tuple[str, ...] = ()  # folders of the repo
    own_archs: bool = False  # a build script may name architectures beyond the plan's
    msvc_spans: tuple[tuple[str, str], ...] = ()  # the versions of cl that will do: first, stop

    def digest(self) -> str:
        """Return a digest of what a lock is solved from, and not of where the repo says it."""
        packages = self.packages
        solved_from = {
            "version": 2,  # of this input. 1 was the structs themselves; `emit` carries it over
            "conda": (self.channels, self.conda, self.cuda_virtual),
            "torch": (self.torch, self.torch_index, self.toolkit, self.tools),
            "requirements": (
                tuple(map(simplified_line, packages.requirements)),
                packages.constraints,
                packages.soft,
            ),
            "companions": [(c.requirement, c.compiled, c.with_deps) for c in packages.companions],
            "indexes": [(index.option, index.url) for index in packages.indexes],
            "date": (packages.as_of, packages.undated),
        }
        if any(further := (packages.locked, packages.earlier, packages.overrides)):
            solved_from["further"] = further  # only then, so that other plans keep their digest
        text = same_anywhere(msgspec.json.encode(solved_from).decode())
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class Plan(Value, frozen=True, kw_only=True):
    format: int = 1
    platform: Platform
    gpus: tuple[Gpu, ...]
    python: str
    torch: Torch | None
    frameworks: tuple[Framework, ...] = ()  # the main one first
    toolkit: Toolkit | None
    compiler: Compiler | None
    arch_list: tuple[str, ...]
    min_driver: str
    env: dict[str, str]
    patches: tuple[Patch, ...]
    deviations: tuple[Deviation, ...]
    reasons: tuple[str, ...]
    why: dict[str, str] = msgspec.field(default_factory=dict)  # `reasons`, by part
    warnings: tuple[str, ...]
    evidence: Literal["proven", "inferred"]  # whether the probe was built with this toolchain
    entries: tuple[str, ...] = ()
    builds: tuple[PlannedBuild, ...] = ()
    packages: tuple[PlannedPackage, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    computed: tuple[str, ...] = ()  # the packages whose build backend `install` asks for needs
    flags: tuple[str, ...]  # `request`, spelt as the flags of `resolve`
    sources: tuple[Origin, ...]
    digest: str  # of what the environment is made from; a lock with another digest is stale
    repo: str  # absolute; in envsolve.json, relative to that file's folder
    named_file: str = ""  # the file in `repo` that `resolve` was given, if it was given one
    repo_date: datetime.date | None = None  # what its history said then
    repo_date_basis: str | None = None  # as `Project.date_basis`; None in an older plan
    toolchain: Toolchain
    recipe: Recipe
    request: Request = Request()
    sources_read: bool = False  # whether the sources of compiled dependencies have been scanned
    scanned: str = ""  # a digest of the repo's needs, by which `install` sees that they changed
    pins: Pins | None = None
    others: tuple["Plan", ...] = ()  # of each repo of `--with`: its builds, patches and entries

    def __hash__(self) -> int:
        return hash((self.repo, self.toolchain, self.recipe))  # `env` is a dict

    @property
    def shares_system(self) -> bool:
        """Whether its environment sees the packages of an installed Python."""
        return bool(self.recipe.system_frameworks or (self.torch and self.torch.source == "system"))

    def toolchain_line(self) -> str:
        """Return what an environment cannot change without being made again."""
        parts = [self.recipe.manager, "python", self.python]
        if self.torch:
            parts += ["torch", self.torch.version, self.torch.cuda, self.torch.source]
        if self.toolkit:
            parts += ["nvcc", self.toolkit.version, self.toolkit.source]
        # MSVC is not part of the environment, which therefore outlives a change of it.
        if self.compiler and self.platform != "win-64":
            parts += [self.compiler.name, self.compiler.version]
        return " ".join(parts)

    def identity(self) -> str:
        """Return a hash of all that an environment is built for."""
        return digest(self.toolchain_line(), self.env, self.digest)
