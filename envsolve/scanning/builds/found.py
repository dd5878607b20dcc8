"""What each reader of a build hands to `read_builds`."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from msgspec.structs import replace

from envsolve.model.project import Evidence, Extension, Hazard
from envsolve.scanning.builds.python.model import BuildCall, Trace, leaves
from envsolve.scanning.builds.sources import COMPILED, Repo, folder_of


@dataclass(eq=False)
class Found:
    extension: Extension
    hazards: list[Hazard] = field(default_factory=list)  # in the build script itself
    # The files whose code it compiles: C++, CUDA, or Python that holds those in strings.
    code: list[str] = field(default_factory=list)
    unused_code: list[str] = field(default_factory=list)  # of parts that stay switched off
    paths: set[str] = field(default_factory=set)  # other folders and files that it names
    macros: set[str] = field(default_factory=set)  # defined on the command line
    imports: dict[str, tuple[str, int]] = field(default_factory=dict)
    requirements: dict[str, Evidence] = field(default_factory=dict)  # from PyPI, by name
    products: set[str] = field(default_factory=set)  # the stems of the files that it makes
    links: set[str] = field(default_factory=set)  # and of those that it links
    recipes: str = ""  # the shell commands that a Makefile runs
    opt_in: bool = False  # as the authors run it, it compiles nothing
    python_module: bool = False  # whether a CMake project gives one
    conda_packages: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


def stem_of(path: str) -> str:
    """Return `libop` for `build/libop.so.1`."""
    return re.split(r"[.$`]", re.sub(r"\$\(.*|`.*", "", path).rpartition("/")[2])[0]


def is_path(value: object) -> bool:
    return isinstance(value, str | PurePosixPath)


def source_paths(trace: Trace, call: BuildCall) -> list[str]:
    return [trace.relative(s) for s in leaves(call.arguments.get("sources")) if is_path(s)]


def sources_known(call: BuildCall) -> bool:
    given = leaves(call.arguments.get("sources"))
    return all(map(is_path, given))


def nearby_sources(repo: Repo, script: str) -> list[str]:
    """Return the best guess at what a script compiles, where its own list could not be read."""
    return [path for path in repo.under(folder_of(script)) if path.endswith(COMPILED)]


def note_arguments(found: Found, trace: Trace, call: BuildCall) -> None:
    """Keep the folders and macros that a call names."""
    arguments = call.arguments
    for folder in filter(is_path, leaves(arguments.get("include_dirs"))):
        _note_include(found, trace, str(folder))
    for key in ("extra_include_paths", "sources"):
        found.paths |= {trace.relative(p) for p in leaves(arguments.get(key)) if is_path(p)}
    for key in ("extra_objects", "libraries", "extra_link_args", "extra_ldflags"):
        stems = [stem_of(str(name)) for name in leaves(arguments.get(key)) if is_path(name)]
        found.links |= {*stems, *(f"lib{stem.removeprefix('-l')}" for stem in stems)}
    for folder in map(trace.relative, filter(is_path, leaves(arguments.get("library_dirs")))):
        known = found.extension.library_folders
        if not folder.startswith("..") and folder not in known:
            found.extension = replace(found.extension, library_folders=(*known, folder))
    found.macros |= {str(m) for m in leaves(arguments.get("define_macros")) if isinstance(m, str)}
    for key in ("extra_compile_args", "extra_cflags", "extra_cuda_cflags"):
        flags = [flag for flag in leaves(arguments.get(key)) if isinstance(flag, str)]
        for before, flag in itertools.pairwise(["", *flags]):
            if before == "-I" or (flag.startswith("-I") and flag != "-I"):
                _note_include(found, trace, flag.removeprefix("-I").strip())
            elif flag.startswith("-D"):
                found.macros.add(flag[2:].partition("=")[0])


def _note_include(found: Found, trace: Trace, folder: str) -> None:
    path = trace.relative(folder)
    found.paths.add(path)
    known = found.extension.relative_includes
    if not folder.startswith("/") and path not in known and trace.repo.under(path):
        found.extension = replace(found.extension, relative_includes=(*known, path))
