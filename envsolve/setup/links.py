"""Links that make torch's NVIDIA wheels serve as the toolkit's libraries.

The wheels hold the headers and libraries of cuBLAS, cuSPARSE and the rest, so the environment need
not download them again. They lack only the unversioned names that a linker asks for.
"""

import os
import re
import shutil
from pathlib import Path

from envsolve.setup import libraries
from envsolve.setup.context import Setup


def add_link(setup: Setup, folder: str, name: str, target: Path) -> None:
    path = setup.state / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        path.symlink_to(target)


def link(setup: Setup) -> None:
    for folder in ("bin", "cuda", "include", "lib"):
        shutil.rmtree(setup.state / folder, ignore_errors=True)
    libraries.preload_cxx(setup)
    for library in libraries.lacking(setup):
        add_link(setup, "lib", library.name, library)
    for ninja in setup.in_sites("../../../bin/ninja"):
        add_link(setup, "bin", "ninja", ninja)
    if not setup.plan.toolkit:
        return
    home = Path(setup.variables["CUDA_HOME"])
    for header in setup.in_sites("nvidia/*/include/*"):
        if header.parent.parent.name != "cuda_runtime" and not header.name.startswith("__"):
            add_link(setup, "include", header.name, header)
    for library in setup.in_sites("nvidia/*/lib/lib*.so.*"):
        if re.fullmatch(r"[\w-]+\.so\.\d+", library.name):
            add_link(setup, "lib", library.name.split(".")[0] + ".so", library)
    # -lcuda needs this name, and neither NVIDIA's wheels nor a container's driver need have it.
    for driver in libraries.driver(setup):
        add_link(setup, "lib", "libcuda.so", driver)
    # Old torch wheels carry their runtime under a private name, so extensions need the toolkit's.
    for runtime in sorted(home.glob("lib*/libcudart.so.*")):
        major = ".".join(runtime.name.split(".")[:3])
        if not setup.in_sites(f"nvidia/*/lib/{major}*") and not setup.in_sites(
            f"torch/lib/{major}*"
        ):
            add_link(setup, "lib", runtime.name, runtime)
