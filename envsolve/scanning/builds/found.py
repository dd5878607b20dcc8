"""What each reader of a build hands to `read_builds`."""

import itertools
import re

from msgspec import Struct, field
from msgspec.structs import replace

from envsolve.model.project import Evidence, Extension, Hazard
from envsolve.scanning.builds.python.model import BuildCall, Trace, is_path, leaves


class Found(Struct, eq=False):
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

    def update(self, **fields: object) -> None:
        """Change fields of the extension."""
        self.extension = replace(self.extension, **fields)

    def note_arguments(self, trace: Trace, call: BuildCall) -> None:
        """Keep the folders and macros that a call names."""
        arguments = call.arguments
        for folder in filter(is_path, leaves(arguments.get("include_dirs"))):
            self._note_include(trace, str(folder))
        self.paths.update(trace.paths(call, "extra_include_paths"), trace.paths(call, "sources"))
        for key in ("extra_objects", "libraries", "extra_link_args", "extra_ldflags"):
            stems = [stem_of(str(name)) for name in leaves(arguments.get(key)) if is_path(name)]
            self.links |= {*stems, *(f"lib{stem.removeprefix('-l')}" for stem in stems)}
        for folder in trace.paths(call, "library_dirs"):
            known = self.extension.library_folders
            if not folder.startswith("..") and folder not in known:
                self.update(library_folders=(*known, folder))
        self.macros |= {m for m in leaves(arguments.get("define_macros")) if isinstance(m, str)}
        for key in ("extra_compile_args", "extra_cflags", "extra_cuda_cflags"):
            flags = [flag for flag in leaves(arguments.get(key)) if isinstance(flag, str)]
            for before, flag in itertools.pairwise(["", *flags]):
                if before == "-I" or (flag.startswith("-I") and flag != "-I"):
                    self._note_include(trace, flag.removeprefix("-I").strip())
                elif flag.startswith("-D"):
                    self.macros.add(flag[2:].partition("=")[0])

    def _note_include(self, trace: Trace, folder: str) -> None:
        path = trace.relative(folder)
        self.paths.add(path)
        known = self.extension.relative_includes
        if not folder.startswith("/") and path not in known and trace.repo.under(path):
            self.update(relative_includes=(*known, path))


def stem_of(path: str) -> str:
    """Return `libop` for `build/libop.so.1`."""
    return re.split(r"[.$`]", re.sub(r"\$\(.*|`.*", "", path).rpartition("/")[2])[0]
