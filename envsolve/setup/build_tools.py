"""Showing the environment's tools where old builds look for them."""

import json
import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup


def settings(setup: Setup, toolkit: Path) -> dict[str, Any]:
    """What wrappers.py needs. `usual` is how a Makefile that trusts CUDA_HOME calls nvcc."""
    home = setup.variables["CUDA_HOME"] if setup.plan.toolkit else ""
    usual = os.path.join(home, "bin", "nvcc.exe" if setup.windows else "nvcc") if home else ""
    return {
        "toolkit": str(toolkit),
        "usual": usual,
        "nvcc": setup.variables.get("PYTORCH_NVCC") or usual,
        "gcc": _compiler(setup, "CC", "gcc"),
        "g++": _compiler(setup, "CXX", "g++"),
        "archs": setup.plan.arch_list,
        "standard": setup.plan.toolchain.cxx_min,
    }


def _compiler(setup: Setup, variable: str, name: str) -> str:
    """By its whole path, since its plain name leads to the wrapper."""
    name = setup.variables.get(variable, name)
    return setup.which(name) or name


def make_toolkit(setup: Setup, folder: Path, plain_c: list[Path]) -> None:
    """A toolkit laid out as NVIDIA's installer does, whose compilers are wrappers, and a shell."""
    shutil.rmtree(str(folder), ignore_errors=True)
    known = dict(settings(setup, folder), plain_c=list(map(str, plain_c)))
    programs = {"bin/gcc": "gcc", "bin/g++": "g++", "sh": "sh"}
    programs.update({"bin/nvcc": "nvcc"} if known["usual"] else {})
    for name, program in programs.items():
        words = (
            str(setup.python),
            "-IS",
            str(setup.probe / "wrappers.py"),
            json.dumps(known),
            program,
        )
        command = " ".join(map(shlex.quote, words))
        write_atomic(folder / name, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        (folder / name).chmod(0o755)
    if known["usual"]:
        root = Path(setup.variables.get("CUDAToolkit_ROOT") or setup.variables["CUDA_HOME"])
        libraries = root / "lib64" if (root / "lib64").is_dir() else root / "lib"
        (folder / "include").symlink_to(root / "include")
        for name in ("lib", "lib64"):
            (folder / name).symlink_to(libraries)
        for other in Path(setup.variables["CUDA_HOME"]).iterdir():
            if other.name in ("extras", "nvvm", "samples", "targets"):
                (folder / other.name).symlink_to(other)
