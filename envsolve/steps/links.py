"""Links that make torch's NVIDIA wheels serve as the toolkit's libraries. Written by envsolve.

The wheels hold the headers and libraries of cuBLAS, cuSPARSE and the rest, so the environment need
not download them again. They lack only the unversioned names that a linker asks for.
"""

import os
import re
import shutil
from pathlib import Path

from . import libraries
from .context import PLAN, STATE, in_site


def add_link(folder: str, name: str, target: Path) -> None:
    path = STATE / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        path.symlink_to(target)


def link() -> None:
    for folder in ("bin", "cuda", "include", "lib"):
        shutil.rmtree(STATE / folder, ignore_errors=True)
    libraries.preload_cxx()
    for library in libraries.lacking():
        add_link("lib", library.name, library)
    for ninja in in_site("../../../bin/ninja"):
        add_link("bin", "ninja", ninja)
    if not PLAN["toolkit"]:
        return
    home = Path(os.environ["CUDA_HOME"])
    for header in in_site("nvidia/*/include/*"):
        if header.parent.parent.name != "cuda_runtime" and not header.name.startswith("__"):
            add_link("include", header.name, header)
    for library in in_site("nvidia/*/lib/lib*.so.*"):
        if re.fullmatch(r"[\w-]+\.so\.\d+", library.name):
            add_link("lib", library.name.split(".")[0] + ".so", library)
    # -lcuda needs this name, and neither NVIDIA's wheels nor a container's driver need have it.
    for driver in libraries.driver():
        add_link("lib", "libcuda.so", driver)
    # Old torch wheels carry their runtime under a private name, so extensions need the toolkit's.
    for runtime in sorted(home.glob("lib*/libcudart.so.*")):
        major = ".".join(runtime.name.split(".")[:3])
        if not in_site(f"nvidia/*/lib/{major}*") and not in_site(f"torch/lib/{major}*"):
            add_link("lib", runtime.name, runtime)
