"""Putting the cache between builds and the planned compilers. Written by envsolve."""

import contextlib
import json
import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any, Dict, Iterator

from .context import OUT, PLAN, RECIPE, REPO, STATE, capture, in_site
from .links import add_link
from .tools import fingerprint, write_atomic

_PYTHON = (sys.executable, "-IS")
_TOOLS = ("caching.py", "nvcc_for.py", "gpu_code.py", "pybind11_for.py")
_FORKING = (
    b"import os; 'ENVSOLVE_PROGRESS' in os.environ and __import__('_envsolve_forking').install()\n"
)


def _quoted(*words: object) -> str:
    return " ".join(shlex.quote(str(word)) for word in words)


def _wrap(path: Path, compiler: str, settings: Dict[str, Any], *first: object) -> str:
    """A script that calls a compiler by way of the cache, and of the program `first`."""
    cached = (*_PYTHON, STATE / "tools" / "caching.py", json.dumps(settings), compiler)
    again = (*_PYTHON, STATE / "tools" / "pybind11_for.py", STATE / "torch-pybind11")
    nested = f'[ -z "$ENVSOLVE_COMPILING" ] || exec {_quoted(compiler)} "$@"'
    command = _quoted(*first, *again, *cached, "--")
    write_atomic(path, os.fsencode(f'#!/bin/sh\n{nested}\nexec {command} "$@"\n'))
    path.chmod(0o755)
    return str(path)


def wrap() -> None:
    """The scripts also serve builds that call a compiler by its plain name."""
    for name in _TOOLS:  # OUT may change before setup runs
        write_atomic(STATE / "tools" / name, (OUT / "steps" / name).read_bytes())
    shutil.rmtree(STATE / "torch-pybind11", ignore_errors=True)
    for headers in in_site("torch/include/pybind11"):
        add_link("torch-pybind11", "pybind11", headers)
    real = {name: shutil.which(os.environ[name]) or os.environ[name] for name in ("CC", "CXX")}
    nvcc = os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc") if PLAN["toolkit"] else ""
    versions = [
        capture(program, "--version").stdout for program in (*real.values(), nvcc) if program
    ]
    settings = {
        "prefix": str(STATE.parent),
        "repo": str(REPO),
        "versions": fingerprint(versions),
        "maps_paths": int(PLAN["compiler"]["version"].split(".")[0]) >= 8,  # -ffile-prefix-map
        "lists_headers": True,
    }
    for variable, names in (("CC", ("cc", "gcc")), ("CXX", ("c++", "g++"))):
        for name in names:
            os.environ[variable] = _wrap(STATE / "bin" / name, real[variable], settings)
    if nvcc:
        # nvcc has -MD from 10.2 on.
        settings["lists_headers"] = tuple(map(int, PLAN["toolkit"]["version"].split("."))) >= (
            10,
            2,
        )
        sms = ",".join(map(str, PLAN["toolchain"]["sms"]))
        narrowing = (*_PYTHON, STATE / "tools" / "nvcc_for.py", sms) if RECIPE["own_archs"] else ()
        os.environ["PYTORCH_NVCC"] = _wrap(STATE / "bin" / "torch-nvcc", nvcc, settings, *narrowing)
        # Old torch, and any torch without ninja, takes nvcc from CUDA_HOME alone.
        for part in Path(os.environ["CUDA_HOME"]).iterdir():
            if part.name not in ("bin", STATE.name):
                add_link("cuda", part.name, part)
        add_link("cuda/bin", "nvcc", STATE / "bin" / "torch-nvcc")
        for program in Path(nvcc).parent.iterdir():
            add_link("cuda/bin", program.name, program)
    site = Path(sysconfig.get_paths()["purelib"])
    write_atomic(site / "_envsolve_forking.py", (OUT / "steps" / "forking.py").read_bytes())
    write_atomic(site / "_envsolve_forking.pth", _FORKING)


@contextlib.contextmanager
def for_builds() -> Iterator[None]:
    home = {name: os.environ[name] for name in ("CUDA_HOME",) if (STATE / "cuda").is_dir()}
    os.environ.update(dict.fromkeys(home, str(STATE / "cuda")))
    try:
        yield
    finally:
        os.environ.update(home)
