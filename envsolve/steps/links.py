"""Links that make torch's NVIDIA wheels serve as the toolkit's libraries. Written by envsolve.

The wheels hold the headers and libraries of cuBLAS, cuSPARSE and the rest, so the environment need
not download them again. They lack only the unversioned names that a linker asks for.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import List

from . import libraries
from .context import OUT, PLAN, RECIPE, STATE, site_folders
from .tools import write_atomic


def _in_site(pattern: str) -> List[Path]:
    return [path for site in site_folders() for path in sorted(site.glob(pattern))]


def _link(folder: str, name: str, target: Path) -> None:
    path = STATE / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        path.symlink_to(target)


def _script(name: str, *words: object) -> Path:
    path, command = STATE / "bin" / name, " ".join(shlex.quote(str(word)) for word in words)
    write_atomic(path, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    path.chmod(0o755)
    return path


def link() -> None:
    for folder in ("bin", "include", "lib"):
        shutil.rmtree(STATE / folder, ignore_errors=True)
    libraries.preload_cxx()
    for library in libraries.lacking():
        _link("lib", library.name, library)
    # For build scripts that call the compiler by its plain name.
    for variable, names in (("CC", ("gcc", "cc")), ("CXX", ("g++", "c++"))):
        for name in names if PLAN["compiler"] else ():
            _script(name, os.environ[variable])
    for ninja in _in_site("../../../bin/ninja"):
        _link("bin", "ninja", ninja)
    if not PLAN["toolkit"]:
        return
    home = Path(os.environ["CUDA_HOME"])
    if RECIPE["own_archs"]:  # compile for the planned GPUs alone
        sms = ",".join(map(str, PLAN["toolchain"]["sms"]))
        narrowing = (sys.executable, "-IS", OUT / "steps" / "nvcc_for.py", sms, home / "bin/nvcc")
        os.environ["PYTORCH_NVCC"] = str(_script("torch-nvcc", *narrowing))
    for header in _in_site("nvidia/*/include/*"):
        if header.parent.parent.name != "cuda_runtime" and not header.name.startswith("__"):
            _link("include", header.name, header)
    for library in _in_site("nvidia/*/lib/lib*.so.*"):
        if re.fullmatch(r"[\w-]+\.so\.\d+", library.name):
            _link("lib", library.name.split(".")[0] + ".so", library)
    # Old torch wheels carry their runtime under a private name, so extensions need the toolkit's.
    for runtime in sorted(home.glob("lib*/libcudart.so.*")):
        major = ".".join(runtime.name.split(".")[:3])
        if not _in_site(f"nvidia/*/lib/{major}*") and not _in_site(f"torch/lib/{major}*"):
            _link("lib", runtime.name, runtime)
