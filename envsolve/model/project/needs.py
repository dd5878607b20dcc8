"""The versions, packages and commands that a repo asks for."""

from collections import Counter
from typing import Literal

from envsolve.model.values import Value
from envsolve.model.versions import admits, admits_minor, without_labels

Variables = tuple[tuple[str, str], ...]  # in the values, `{repo}` stands for the repo's folder
# missing: the repo lacks its file. script: it runs one of the repo's scripts, `path` if that may be
# an entry. variable: it exports `arguments`. options: setup installs, but without `arguments`.
# placeholder: it holds one, or prose.
Reason = Literal[
    "",
    "system",
    "download",
    "outside",
    "unknown",
    "missing",
    "script",
    "variable",
    "options",
    "placeholder",
]
CommandKind = Literal["pip", "script", "make", "cmake", "compile", "generate", "run", "other"]
IndexOption = Literal["--index-url", "--extra-index-url", "--find-links"]
# Only a lock states JAX or TensorFlow. Anywhere else, they are requirements.
Subject = Literal["python", "torch", "cuda", "jax", "tensorflow"]
_PINS_OF_A_DUMP = 40


class Evidence(Value, frozen=True):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Statement(Value, frozen=True, kw_only=True):
    """Something the authors said about the version of Python, a framework or CUDA."""

    name: Subject
    spec: str  # PEP 440: "==1.11.0", "==3.8.*", ">=11.0"
    # enforced: installing fails outside it (python_requires); required: a pin or a bound;
    # tested: what the authors ran, which excludes nothing.
    strength: Literal["enforced", "required", "tested"]
    marker: str = ""  # PEP 508: it is said only of some platforms, or of some Pythons
    evidence: Evidence

    def admits(self, version: str) -> bool:
        """Whether it allows `version`: Python and CUDA by their minor, torch without `+cu113`."""
        if self.name not in ("python", "cuda"):
            return admits(without_labels(self.spec), version)
        return admits_minor(self.spec, version)


class Requirement(Value, frozen=True, kw_only=True):
    """A Python distribution that the repo needs, under its normalised PyPI name."""

    name: str
    spec: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""  # a wheel, an archive or git+https://...@ref#subdirectory=...
    name_from_url: bool = False  # the name is only the repo's: give pip the bare URL
    found: Literal["declared", "docs", "imported"] = "declared"
    optional: bool = False  # an extra, a guarded import, or called optional in the docs
    in_extras: tuple[str, ...] = ()  # the repo's extras that list it
    channel: str = ""  # the conda channel that it was asked of
    conda_name: str = ""  # as conda spells it, where it was asked of conda: "dgl-cuda11.1"
    # How the authors install it.
    editable: bool = False
    env: Variables = ()
    options: tuple[str, ...] = ()  # for its setup.py: ("--cpp_ext", "--cuda_ext")
    find_links: tuple[str, ...] = ()  # the `-f` pages given with it
    evidence: Evidence


class Locked(Value, frozen=True, kw_only=True):
    """A registry's package in the authors' lock: the version to prefer, which is no pin."""

    name: str
    version: str  # without a label such as +cu121
    marker: str = ""  # the Pythons that it is for, where the lock has several versions on Linux
    evidence: Evidence


class LocalPackage(Value, frozen=True, kw_only=True):
    """A folder of the repo that its authors say to install."""

    path: str  # "." for the root
    editable: bool = False  # `pip install -e`, `setup.py develop`
    evidence: Evidence


class Index(Value, frozen=True, kw_only=True):
    """A package index that the repo names. Its URL holds no credentials."""

    option: IndexOption
    url: str
    serves: tuple[str, ...] = ()  # where it is optional: the packages that it is named with
    evidence: Evidence


class Command(Value, frozen=True, kw_only=True):
    """One step of the authors' procedure."""

    # pip installs the folder `path`; script runs that Python file to build or install something;
    # make and cmake build in the folder `path`; compile calls the compiler that `arguments` starts
    # with, from the script `path`. A run starts one of the paper's own scripts, the
    # file `path`. generate makes code from the source `path`; `arguments` is its whole command.
    # Setup runs no step of the kind other.
    kind: CommandKind
    path: str = ""
    folder: str = "."  # where it is run
    # Those after the script, `make` or `cmake`. For pip, the options that it passes to setup.py.
    arguments: tuple[str, ...] = ()
    env: Variables = ()
    editable: bool = False  # `pip install -e`
    module: str = ""  # the name after `python -m`, for a run that is started so
    program: str = ""  # the console script, for a run that is started by one; `module` holds it
    brings: tuple[str, ...] = ()  # for a run: its extras, its launcher, and `uv run --with`
    optional: bool = False
    called_optional: bool = False  # by the authors, and not just for where it stands
    other_way: bool = False  # and only as another way: "or", "if that fails", in Docker
    platform: Literal["", "linux", "windows"] = ""  # where the docs give one for each
    # Why setup leaves a step of the kind other to the user.
    reason: Reason = ""
    installing: bool = False  # it stands in a section on installing
    text: str = ""  # as the authors wrote it
    evidence: Evidence

    def applies(self, platform: str) -> bool:
        """Whether it is for `platform`, which is conda's name for it, such as `win-64`."""
        return not self.platform or self.platform[:3] == platform[:3]


class ClonedFolder(Value, frozen=True, kw_only=True):
    """A folder of the repo that its authors say to fill from another repo, by `git clone`."""

    path: str
    url: str
    ref: str = ""
    source: str = "."  # the folder of the clone that goes there
    steps: tuple[str, ...] = ()  # the text of the commands that do it


class Needs(Value, frozen=True, kw_only=True):
    """The versions and packages that a repo asks for."""

    statements: tuple[Statement, ...] = ()  # most trusted first
    requirements: tuple[Requirement, ...] = ()  # without torch itself
    constraints: tuple[Requirement, ...] = ()  # from `-c`: limits that install nothing
    overrides: tuple[Requirement, ...] = ()  # uv's: they replace what any package asks for
    conda_packages: tuple[Requirement, ...] = ()  # asked of conda, with no PyPI counterpart
    local_packages: tuple[LocalPackage, ...] = ()
    indexes: tuple[Index, ...] = ()
    commands: tuple[Command, ...] = ()  # in the authors' order
    clones: tuple[ClonedFolder, ...] = ()
    python_path: tuple[str, ...] = ()  # the folders that they put on PYTHONPATH
    extras: tuple[str, ...] = ()  # those that the repo's packages offer
    advised_extras: tuple[str, ...] = ()  # those of them that the docs name, in the docs' order
    awaited: tuple[str, ...] = ()  # dependency files in submodules that are yet to be fetched
    computed: tuple[str, ...] = ()  # folders whose setup.py computes needs that were not read
    subprojects: tuple[str, ...] = ()  # folders with dependencies of their own, which are left out
    uses_torch: bool = False
    unknown_imports: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # contradictions, and lines that could not be read

    @property
    def dumps(self) -> set[str]:
        """The files that list all that the authors happened to have, as `pip freeze` does."""
        pins = Counter(r.evidence.file for r in self.requirements if r.spec.startswith("=="))
        return {file for file, count in pins.items() if count >= _PINS_OF_A_DUMP}

    def stated(self, name: str) -> Statement | None:
        return next((s for s in self.statements if s.name == name), None)
