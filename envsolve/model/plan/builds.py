"""What a plan builds in the repo."""

from typing import Literal

from envsolve.model.project.builds import CompilerLine, Placement
from envsolve.model.project.needs import Variables
from envsolve.model.values import Value


class Install(Value, frozen=True, kw_only=True):
    """One build. Paths are relative to its sources' root, which `{repo}` stands for in words."""

    path: str  # the folder that is built; the file, for a script not named setup.py
    # pip installs the folder; setup runs the setuptools script `file`; compile runs `lines`.
    kind: Literal["pip", "setup", "make", "cmake", "compile"] = "pip"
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
