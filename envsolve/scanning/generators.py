"""The readers of commands that generate code from a repo's sources.

Each says what one command reads and writes. The rest of scanning needs nothing else of a generator.
"""

import contextlib
import glob
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envsolve.scanning.tree import MAX_FILE_BYTES

# The outputs that grpcio-tools has a generator for, and how each file's name ends.
_PROTOC_OUTPUTS = {
    "--python_out": "_pb2.py",
    "--grpc_python_out": "_pb2_grpc.py",
    "--pyi_out": "_pb2.pyi",
}


class Generation(NamedTuple):
    """One run of a generator. Paths are relative to the repo's root, where setup runs it."""

    way: str  # the tag of its struct in model/plan/builds.py
    arguments: tuple[str, ...]
    sources: tuple[str, ...]  # the first gives the build its name
    outputs: tuple[str, ...]
    requirements: tuple[str, ...] = ()  # from PyPI
    conda_packages: tuple[str, ...] = ()


class WorkingFolder(NamedTuple):
    """The folder of a repo in which a command runs."""

    root: Path
    name: str

    def path(self, word: str) -> str:
        """Return the repo's path for a word. Empty if it holds a variable, or leads outside."""
        if word.startswith("{repo}"):
            path = posixpath.normpath("." + word.removeprefix("{repo}"))
        else:
            path = posixpath.normpath(posixpath.join(self.name, word))
        if set(path) & set("$<{%~`") or posixpath.isabs(path) or path.split("/")[0] == "..":
            return ""
        inside = Path(os.path.realpath(self.root / path)).is_relative_to(self.root.resolve())
        return path if inside else ""

    def files(self, word: str) -> list[str]:
        """Return the repo's files that a word names or matches."""
        found = glob.glob(self.path(word), root_dir=self.root)
        paths = (self.path("{repo}/" + Path(name).as_posix()) for name in found)
        return sorted(path for path in paths if path and (self.root / path).is_file())


def read(words: Sequence[str], folder: WorkingFolder) -> Generation | None:
    """Return what a command generates. None unless it is a generator's, and all of it is known."""
    match words:
        case ["python", "-m", "grpc_tools.protoc", *rest] | ["protoc", *rest]:
            return _protoc(rest, folder)
        case _:
            return None


def _protoc(words: Sequence[str], folder: WorkingFolder) -> Generation | None:
    includes: list[str] = []
    outs, named, arguments = {}, [], []
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if word.startswith("-I") or option == "--proto_path":
            value = word[2:].removeprefix("=") if word.startswith("-I") else value
            includes += map(folder.path, (value or next(rest, "")).split(":"))
        elif option in _PROTOC_OUTPUTS:
            outs[option] = folder.path(value or next(rest, ""))
        elif word == "--experimental_allow_proto3_optional":
            arguments.append(word)
        elif word.endswith(".proto"):
            named.append(word)
        else:
            return None
    includes = includes or [folder.name]
    if not (named and outs and all(includes) and all(outs.values())):
        return None
    searched = [WorkingFolder(folder.root, include) for include in includes]
    sources = []
    for word in named:  # it is a path from here, or else from a folder of the search path
        files = next(filter(None, (place.files(word) for place in (folder, *searched))), None)
        if not files:
            return None
        sources += files
    outputs = []
    for source in sources:
        home = next((include for include in includes if Path(source).is_relative_to(include)), "")
        if not home:
            return None  # protoc would refuse it
        module = Path(source).relative_to(home).with_suffix("").as_posix()
        module = module.replace("-", "_").replace(".", "/")
        outputs += [posixpath.normpath(f"{outs[o]}/{module}{_PROTOC_OUTPUTS[o]}") for o in outs]
    arguments += [f"--proto_path={include}" for include in includes]
    arguments += [f"{option}={out}" for option, out in outs.items()]
    arguments += [f"./{source}" for source in sources]
    inputs = _with_imports(sources, searched)
    return Generation("protoc", tuple(arguments), inputs, tuple(outputs), ("grpcio-tools",))


def _with_imports(sources: Sequence[str], searched: Sequence[WorkingFolder]) -> tuple[str, ...]:
    """Return .proto files, and those of the repo that they import."""
    found = list(sources)
    for source in found:
        with contextlib.suppress(OSError), (searched[0].root / source).open("rb") as file:
            for name in re.findall(rb'import[ a-z]+"([\w./-]+)"', file.read(MAX_FILE_BYTES)):
                files = (path for place in searched for path in place.files(name.decode()))
                found += [path for path in files if path not in found]
    return tuple(found)
