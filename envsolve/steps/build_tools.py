"""Showing the environment's tools where old builds look for them. Written by envsolve."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, Dict, List

from .context import PLAN
from .tools import write_atomic

_WRAPPERS = Path(__file__).with_name("wrappers.py")


def settings(toolkit: Path) -> Dict[str, Any]:
    """What wrappers.py needs. `usual` is how a Makefile that trusts CUDA_HOME calls nvcc."""
    home = PLAN["toolkit"] and os.environ["CUDA_HOME"]
    usual = os.path.join(home, "bin", "nvcc" + ".exe" * (os.name == "nt")) if home else ""
    return {
        "toolkit": str(toolkit),
        "usual": usual,
        "nvcc": os.environ.get("PYTORCH_NVCC") or usual,
        "gcc": _compiler("CC", "gcc"),
        "g++": _compiler("CXX", "g++"),
        "archs": PLAN["arch_list"],
        "standard": PLAN["toolchain"]["cxx_min"],
    }


def _compiler(variable: str, name: str) -> str:
    """By its whole path, since its plain name leads to the wrapper."""
    name = os.environ.get(variable, name)
    return shutil.which(name) or name


def make_toolkit(folder: Path, plain_c: List[Path]) -> None:
    """A toolkit laid out as NVIDIA's installer does, whose compilers are wrappers, and a shell."""
    shutil.rmtree(str(folder), ignore_errors=True)
    known = dict(settings(folder), plain_c=list(map(str, plain_c)))
    programs = {"bin/gcc": "gcc", "bin/g++": "g++", "sh": "sh"}
    programs.update({"bin/nvcc": "nvcc"} if known["usual"] else {})
    for name, program in programs.items():
        words = (sys.executable, "-IS", str(_WRAPPERS), json.dumps(known), program)
        command = " ".join(map(shlex.quote, words))
        write_atomic(folder / name, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        (folder / name).chmod(0o755)
    if known["usual"]:
        root = Path(os.environ.get("CUDAToolkit_ROOT") or os.environ["CUDA_HOME"])  # noqa: SIM112
        libraries = root / "lib64" if (root / "lib64").is_dir() else root / "lib"
        (folder / "include").symlink_to(root / "include")
        for name in ("lib", "lib64"):
            (folder / name).symlink_to(libraries)
        for other in Path(os.environ["CUDA_HOME"]).iterdir():
            if other.name in ("extras", "nvvm", "samples", "targets"):
                (folder / other.name).symlink_to(other)
