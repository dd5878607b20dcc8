"""What the readers find, before it is ranked and merged."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import (
    Command,
    Evidence,
    Index,
    LocalPackage,
    Locked,
    Requirement,
    Statement,
)
from envsolve.model.project.needs import Subject as Subject
from envsolve.model.values import Value
from envsolve.scanning.dependencies import secrecy
from envsolve.scanning.dependencies.layout import Layout, folder_of
from envsolve.scanning.dependencies.names import Names, letters, normal
from envsolve.scanning.tree import Tree

Extra = tuple[str, str]  # a package's folder, and the name of one of its extras
# constraint: from `-c`; frozen: pins what others ask for; conda: no known PyPI counterpart;
# exported: the same, in a dump of a whole environment; override: replaces what others ask for.
Kind = Literal["install", "constraint", "override", "frozen", "conda", "exported"]
ALL_EXTRAS = "all-extras"
WINDOWS = 'sys_platform == "win32"'
ELSEWHERE = 'sys_platform != "win32"'
MAX_LINE_CHARS = 4_000

# `cu113` in a local version, an index URL or a wheel's name; `cuda11.3` in a tag or a conda build.
_CUDA_TAG = lazy.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d|[89])\.?(\d)(?![\dx])")


class Trust(IntEnum):
    """How far a file speaks for the repo. Lower is better."""

    NAMED = 0  # the file that the user named
    FILE = 1  # the dependency files in use
    DOCS = 2  # the install instructions, and scripts that they run
    SPARE = 3  # Dockerfiles, extras, and dependency files that the instructions pass over
    ASIDE = 4  # subfolders and vendored packages


class Form(IntEnum):
    """How a version was given, to rank statements of equal trust. Lower is better."""

    OVERRIDING = -2  # by a command that replaces what the files gave
    LOCKED = -1
    RULE = 0  # a bound in prose: the commands under it are only examples
    DECLARED = 1
    PROSE = 2
    TESTED = 3
    IMPLIED = 4  # by a wheel's tag, an index URL or a torchvision pin


class Place(Value, frozen=True):
    """Where a reader is, and how much what it reads there counts."""

    file: str
    trust: Trust
    optional: bool = False
    line: int = 1
    found: Literal["declared", "docs"] = "declared"
    extra: Extra | None = None  # the one whose requirements are being read
    building: bool = False  # what is read is needed only to build the package
    platform: Literal["", "windows", "other"] = ""  # other: macOS, ROCm, or no GPU
    names_linux: bool = False  # a heading or a remark above says that it is for Linux
    called_optional: bool = False  # by the authors, and not just for where it stands
    purpose: bool = False  # a remark says what it is for, as "to speed up" does
    other_way: bool = False  # as `Command.other_way`
    alternative: bool = False  # optional only because it is a second way to install
    installing: bool = False  # the text is about installing
    usage: bool = False  # a script that it starts is one of the paper's
    lasting: bool = False  # what it exports stays in the user's shell
    # What holds the line: a script, or a document's block for a shell, for no language or for
    # another one. Empty within a sentence.
    block: Literal["", "script", "shell", "plain", "other"] = ""
    sourced: bool = False  # in a script that is read into the user's shell, as settings are

    def at(self, line: int) -> "Place":
        return replace(self, line=line)

    def as_optional(self) -> "Place":
        return replace(self, optional=True)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.file, self.line)


class Claim(Value, frozen=True):
    """A statement, before it is ranked."""

    statement: Statement
    trust: Trust
    form: Form
    place: Place


class Mention(Value, frozen=True):
    """A requirement, before it is merged with the others of its name."""

    requirement: Requirement
    place: Place
    kind: Kind


@dataclass
class GitClone:
    url: str  # empty for a downloaded archive
    ref: str = ""
    maybe_own: bool = False  # it is this repo, if the commands use this repo's files in it
    used: bool = False  # something was installed or built from it
    step: Command | None = None  # the `git clone`, while nothing installs from it
    path: str = ""  # its folder in the repo, where it lies in the repo
    entered: bool = False  # a command went into it
    checkouts: list[Command] = field(default_factory=list)  # listed while nothing installs from it
    # Each of its folders that is copied into the repo: that folder, its new path, and the command.
    copied: list[tuple[str, str, Command]] = field(default_factory=list)


class Findings:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.layout = Layout(tree)
        self.names = Names()
        self.claims: list[Claim] = []
        self.packages: list[Mention] = []
        self.locked: list[Locked] = []
        self.locals: list[tuple[LocalPackage, Trust]] = []
        self.awaited: list[str] = []  # dependency files in submodules that are yet to be fetched
        self.synced: list[str] = []  # folders of which only the dependencies are installed
        self.extras: list[tuple[Extra, Place]] = []  # as in `pip install .[a]`; "" for none
        self.indexes: list[tuple[Index, Place]] = []
        self.warnings: list[str] = []
        self.contradictions: list[str] = []  # the warnings that matter most
        self.own: dict[str, str] = {}  # the folder of each distribution that the repo holds
        self.mentioned: list[tuple[str, Place]] = []  # dependency files that commands name
        self.read: set[tuple[str, bool]] = set()  # each file read, and whether as optional
        self.uses_torch = False
        self.has_manifest = False  # a package of the repo's own declares what it needs
        self.offered: set[Extra] = set()
        self.projects: list[str] = []  # the root, and the subprojects that count as it
        self.subprojects: list[str] = []  # the folders whose dependencies are not the repo's
        self.commands: list[Command] = []
        self.clones: list[GitClone] = []
        self.python_path: list[str] = []
        self.skipped = 0  # how many requirements and options could not be read
        self.installs = 0  # how many commands have installed something that Linux requires
        self.script_reads: Counter[tuple[str, bool]] = Counter()  # by path, and whether optional
        self.console_scripts: dict[str, str] = {}  # the module of each of the repo's commands
        self.computed: list[str] = []  # the packages' folders whose needs could not all be read
        self.configured: dict[str, Command | None] = {}  # the step for each build folder of CMake's
        self.knows_its_url = False  # whether the docs give the URL of the repo itself

    @cached_property
    def _repo_names(self) -> set[str]:
        folder = re.sub(r"-(main|master)$", "", self.tree.root.name.rpartition("+")[2])
        title = re.search(r"(?m)^# +\W*(\w[^:\n(\[]*)", self.tree.readme[:5000])
        titled = [title[1], title[1].split()[0]] if title else []
        names = [folder, *(name for name, path in self.own.items() if path == ".")]
        names += [name for name in titled if not self.is_package(name)]
        return set(map(letters, names)) - {""}

    def is_named(self, name: str) -> bool:
        """Whether that is what the repo is called, by its folder, its package or its title."""
        return letters(name) in self._repo_names

    def is_package(self, url: str) -> bool:
        """Whether a git repo of that name holds a well-known package."""
        name = normal(url.rpartition("/")[2].removesuffix(".git"))
        return name in self.names.from_git or self.names.knows(name)

    def is_public(self, place: Place) -> bool:
        """Whether the text at `place` is the authors', and not perhaps the user's own."""
        if place.block == "script" and not place.file.lower().endswith((".md", ".rst")):
            return self.tree.is_in_git(place.file)
        return not self.tree.is_untracked(place.file)

    def withdraw(self, *steps: Command | None) -> None:
        """Take back steps that were left to the user, since setup covers them after all."""
        self.commands[:] = [c for c in self.commands if not any(c is step for step in steps)]

    def count_install(self, place: Place) -> None:
        if not (place.optional or place.platform):
            self.installs += 1

    def is_for_any_platform(self, file: str) -> bool:
        """Whether it is a README with no better instructions for Linux than those for Windows."""
        return not self.installs and file.lower().startswith("readme")

    def is_only_for_windows(self, place: Place) -> bool:
        return place.platform == "windows" and not self.is_for_any_platform(place.file)

    def in_other_subproject(self, path: str) -> bool:
        return path.startswith(tuple(f"{folder}/" for folder in self.subprojects))

    @contextmanager
    def forgetting(self, *, claims: bool) -> Iterator[None]:
        """Drop the packages, indexes and warnings that are found meanwhile, and the `claims`."""
        before = self.packages[:], self.indexes[:], self.warnings[:], self.mentioned[:]
        stated = len(self.claims)
        yield
        self.packages, self.indexes, self.warnings, self.mentioned = before
        if claims:
            del self.claims[stated:]

    def state(
        self,
        name: Subject,
        spec: str,
        place: Place,
        form: Form = Form.DECLARED,
        *,
        enforced: bool = False,
        marker: str = "",
    ) -> None:
        """Record what the authors say of the version of Python, torch or CUDA."""
        if not spec:
            return
        if name == "cuda":
            spec = re.sub(r"^==(\d+\.\d+)(\.\d+)*(\.\*)?$", r"==\1.*", spec)
        statement = Statement(
            name=name,
            spec=spec,
            strength="enforced" if enforced else "tested" if form == Form.TESTED else "required",
            marker=marker,
            evidence=place.evidence,
        )
        trust = max(place.trust, Trust.SPARE) if place.optional else place.trust
        self.claims.append(Claim(statement, trust, form, place))

    def imply_cuda(self, text: str, place: Place, form: Form = Form.IMPLIED) -> None:
        if tag := _CUDA_TAG.search(text):
            self.state("cuda", f"=={tag[1]}.{tag[2]}.*", place, form)

    def install_folder(self, path: str, place: Place, *, editable: bool = False) -> None:
        package = LocalPackage(path=path, editable=editable, evidence=place.evidence)
        # Wherever the docs install the repo itself, that is how it is used.
        spare = place.trust <= Trust.DOCS and (place.optional or place.platform) and path != "."
        self.locals.append((package, Trust.ASIDE if spare else place.trust))

    def mention(self, requirement: Requirement, place: Place, kind: Kind) -> None:
        self.packages.append(Mention(requirement, place, kind))

    def select_extras(self, path: str, written: str, place: Place) -> None:
        """Note the extras in `written`, such as `.[train,eval]`, of the package in `path`."""
        names = re.findall(r"[\w.-]+", written.partition("[")[2].partition("]")[0])
        self.extras += [((path, normal(name)), place) for name in names or [""]]

    def in_extra(self, place: Place, name: str) -> Place:
        """Note that the package at `place` offers an extra, and return the place within that."""
        extra = (folder_of(place.file), normal(name))
        if not place.optional:
            self.offered.add(extra)
        return replace(place, optional=True, extra=extra)

    def locate(self, place: Place, text: str) -> Place:
        """Return the place of `text` in its file: the parsers of TOML and cfg keep no lines."""
        whole = self.tree.text(place.file)
        starts = (whole.find(form.format(text)) for form in ('"{}"', "'{}'", "\n{} ", "{}"))
        start = next((start for start in starts if start >= 0), 0)
        return place.at(whole.count("\n", 0, start + 1) + 1)

    def pasted(self, path: str) -> str:
        """A dependency file's text, without what copying it from a web page leaves in it."""
        return re.sub(r"(?m)^```.*", "", self.tree.text(path).replace("\xa0", " "))

    def first_visit(self, place: Place) -> bool:
        """Whether the file is yet to be read: once, or twice if it turns out not to be optional."""
        if {(place.file, False), (place.file, place.optional)} & self.read:
            return False
        self.read.add((place.file, place.optional))
        return True

    def warn(self, place: Place, problem: str) -> None:
        self.warnings.append(f"{place.evidence}: {problem}")

    def skip(self, place: Place, text: str, why: str = "it is not a requirement") -> None:
        """Count a line that cannot be read, and warn if it is a dependency file's."""
        self.skipped += 1
        if place.found != "declared":
            return
        shown = secrecy.shown(text[:MAX_LINE_CHARS], public=self.tree.is_in_git(place.file))[:60]
        what = "a line" if self.tree.is_untracked(place.file) else repr(shown)
        self.warn(place, f"skipped {what}: {why}")
