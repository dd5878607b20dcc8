"""The ways of building, each a struct that JSON tells by its `kind`.

A way also has a reader in `scanning`, which finds it in a repo, and a builder in setup/building.py.
"""

import posixpath
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeVar, get_args

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project.builds import (
    CompilerLine,
    Extension,
    Placement,
    is_goal,
    own_options,
    own_variables,
)
from envsolve.model.project.needs import Command, Variables
from envsolve.model.values import Value

_MACHINE_PATH = lazy.compile(r"=[\"']?(/|~|[A-Za-z]:)")
_Way = TypeVar("_Way", bound="_Build")


class _Build(Value, frozen=True, kw_only=True, tag_field="kind"):
    """One build. Paths are relative to its sources' root, which `{repo}` stands for in words.

    A digest of these fields tells whether a companion is built. A new one belongs in a subclass.
    """

    is_package: ClassVar[bool] = False  # setuptools or another backend builds it
    is_incremental: ClassVar[bool] = False  # it knows by itself what an edit makes stale

    path: str  # the folder that is built; the file, for a script not named setup.py
    file: str = ""
    folder: str = ""  # where it runs, if not in `path`
    editable: bool = False
    inplace: bool = False  # the modules are built beside their sources, and nothing is installed
    cuda: bool = True  # whether the result must hold GPU code
    modules: tuple[str, ...] = ()  # what it gives, as far as that could be read
    includes: tuple[str, ...] = ()  # folders to put on the include path
    python_path: tuple[str, ...] = ()  # folders that its script imports from
    library_folders: tuple[str, ...] = ()  # where its modules find libraries when loaded
    shells_out: bool = False  # its script runs a compiler or make by itself
    options: tuple[str, ...] = ()  # for the script, make or CMake
    env: Variables = ()
    lines: tuple[CompilerLine, ...] = ()
    generated: tuple[str, ...] = ()  # C files that Cython or SWIG is to make
    plain_c: tuple[str, ...] = ()  # C files that torch would compile as C++
    placements: tuple[Placement, ...] = ()
    after: tuple[str, ...] = ()  # the paths of the earlier builds that must have finished

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def name(self) -> str:
        """What records call it. One folder may have a Makefile and a setup.py."""
        return f"{self.path} ({self.kind})"

    @property
    def home(self) -> str:
        return self.folder or self.path

    @property
    def is_installed(self) -> bool:
        """Whether the environment gets a copy of it, or a link to it."""
        return self.is_package and (self.editable or not self.inplace)

    @property
    def is_copied(self) -> bool:
        return self.is_package and not (self.editable or self.inplace)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The files that it rests on, though no tracer may see them being read."""
        return (self.file,) if self.file.endswith(".sh") else ()

    @classmethod
    def of(cls: type[_Way], extensions: Sequence[Extension], commands: Sequence[Command]) -> _Way:
        """Return the build of these extensions. `commands` are the authors' for them."""
        first = extensions[0]
        modules = _joined(e.modules for e in extensions)
        # A program or an archive cannot be checked as a library is.
        checkable = cls.is_package or bool(modules)
        return cls(
            path=first.path,
            file="" if cls.is_package else first.file,
            folder=first.lines[0][0] if first.lines else "",
            cuda=checkable and any(e.cuda for e in extensions),
            modules=modules,
            includes=_joined(e.relative_includes for e in extensions),
            python_path=_joined(e.python_path for e in extensions),
            library_folders=_joined(e.library_folders for e in extensions),
            shells_out=any(e.shells_out for e in extensions),
            options=_joined(e.options for e in extensions),
            env=own_variables(commands[0]) if commands else (),
            lines=tuple(line for e in extensions for line in e.lines),
            generated=_joined(e.generated for e in extensions),
            plain_c=_joined(e.plain_c for e in extensions),
            placements=tuple(placement for e in extensions for placement in e.placements),
        )


class Pip(_Build, frozen=True, kw_only=True, tag="pip"):
    """pip installs the folder."""

    is_package: ClassVar[bool] = True


class SetupScript(_Build, frozen=True, kw_only=True, tag="setup"):
    """Python runs the setuptools script `file`."""

    is_package: ClassVar[bool] = True


def package_build(
    extensions: Sequence[Extension], commands: Sequence[Command], *, editable: bool
) -> Pip | SetupScript:
    """Return the build of a Python package: by pip, where that can do it.

    pip cannot run another script, one from another folder or one that makes several distributions,
    and old versions of it and of setuptools lose a script's options.
    """
    first, scripts = extensions[0], [command for command in commands if command.kind == "script"]
    words = {word for command in scripts for word in command.arguments}
    inplace = first.inplace or not words.isdisjoint(("--inplace", "-i"))
    if inplace:
        editable = len(commands) > len(scripts) or not words.isdisjoint(("install", "develop"))
    elif "develop" in words or first.several:  # setuptools makes one wheel in a process
        editable = True
    file = posixpath.normpath(f"{first.package}/setup.py") if first.package else first.file
    home = posixpath.dirname(file) or "."
    folder = first.folder or (scripts[0].folder if scripts else home)
    script = SetupScript.of(extensions, commands)
    is_followed = first.kind == "setup" and first.cuda  # which has shown the options that it needs
    options = _joined([script.options, *map(own_options, [] if is_followed else commands[:1])])
    inplace = inplace and not editable
    unusual = inplace or first.inplace or first.several or options
    if first.package and folder == home and not unusual:
        return replace(Pip.of(extensions, commands), editable=editable)
    return replace(
        script, file=file, folder=folder, editable=editable, inplace=inplace, options=options
    )


class Make(_Build, frozen=True, kw_only=True, tag="make"):
    """make runs the Makefile `file`."""

    @classmethod
    def of(cls, extensions: Sequence[Extension], commands: Sequence[Command]) -> "Make":
        build, words = super().of(extensions, commands), _portable_arguments(commands)
        options = ["-j"] if any(word.startswith(("-j", "--jobs")) for word in words) else []
        for word in words:
            is_option = word.startswith("-") or word.isdigit()
            if not is_option and is_goal(word) and word != posixpath.basename(build.file):
                options.append(word)
        return replace(build, options=_joined([options, build.options]))


class CMake(_Build, frozen=True, kw_only=True, tag="cmake"):
    """CMake configures and builds in `folder`."""

    is_incremental: ClassVar[bool] = True

    @classmethod
    def of(cls, extensions: Sequence[Extension], commands: Sequence[Command]) -> "CMake":
        build = super().of(extensions, commands)
        options = [
            word
            for word in _portable_arguments(commands)
            if word == "install" or (word.startswith("-D") and "CUDA_ARCH" not in word)
        ]
        folder = commands[0].folder if commands else posixpath.normpath(f"{build.path}/build")
        return replace(build, folder=folder, options=(*options, *build.options))


class CompilerLines(_Build, frozen=True, kw_only=True, tag="compile"):
    """The nvcc and gcc commands in `lines` are run."""


class Generator(_Build, frozen=True, kw_only=True):
    """The base of the ways that generate code. Each of `lines` has the tag, then the arguments."""

    sources: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()  # the commands, as the authors wrote them

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.sources

    @classmethod
    def of(cls: type[_Way], extensions: Sequence[Extension], commands: Sequence[Command]) -> _Way:
        build = super().of(extensions, commands)
        sources = _joined(e.sources for e in extensions)
        steps = tuple(command.text for command in commands)
        return replace(build, sources=sources, outputs=build.generated, generated=(), steps=steps)


class Protoc(Generator, frozen=True, kw_only=True, tag="protoc"):
    """grpcio-tools makes Python modules of .proto files."""


Install = Pip | SetupScript | Make | CMake | CompilerLines | Protoc
WAYS: dict[str, type[Install]] = {way.__struct_config__.tag: way for way in get_args(Install)}


def _joined(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _portable_arguments(commands: Sequence[Command]) -> list[str]:
    return [word for c in commands for word in c.arguments if not _MACHINE_PATH.search(word)]
