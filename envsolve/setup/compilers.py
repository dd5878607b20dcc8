"""Putting the cache between builds and the planned compilers."""

import contextlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envsolve.model.versions import parse
from envsolve.probe.files import fingerprint, write_atomic
from envsolve.setup.context import Setup
from envsolve.setup.links import add_link

_FORKING = (
    "import os; 'ENVSOLVE_PROGRESS' in os.environ and __import__('_envsolve_forking').install()"
)


def _quoted(*words: object) -> str:
    return " ".join(shlex.quote(str(word)) for word in words)


def _wrap(setup: Setup, path: Path, compiler: str, settings: dict[str, Any], *first: object) -> str:
    """A script that calls a compiler by way of the cache, and of the program `first`."""
    cached = (setup.python, "-IS", setup.probe / "caching.py", json.dumps(settings), compiler)
    again = (setup.python, "-IS", setup.probe / "pybind11_for.py", setup.state / "torch-pybind11")
    nested = f'[ -z "$ENVSOLVE_COMPILING" ] || exec {_quoted(compiler)} "$@"'
    command = _quoted(*first, *again, *cached, "--")
    write_atomic(path, os.fsencode(f'#!/bin/sh\n{nested}\nexec {command} "$@"\n'))
    path.chmod(0o755)
    return str(path)


def wrap(setup: Setup) -> None:
    """The scripts also serve builds that call a compiler by its plain name."""
    shutil.rmtree(setup.state / "torch-pybind11", ignore_errors=True)
    for headers in setup.in_sites("torch/include/pybind11"):
        add_link(setup, "torch-pybind11", "pybind11", headers)
    real = {
        name: setup.which(setup.variables[name]) or setup.variables[name] for name in ("CC", "CXX")
    }
    nvcc = os.path.join(setup.variables["CUDA_HOME"], "bin", "nvcc") if setup.plan.toolkit else ""
    versions = [
        setup.capture(program, "--version").stdout for program in (*real.values(), nvcc) if program
    ]
    settings = {
        "prefix": str(setup.prefix),
        "repo": str(setup.repo),
        "versions": fingerprint(versions),
        "maps_paths": parse(setup.plan.toolchain.gcc).major >= 8,  # -ffile-prefix-map
        "lists_headers": True,
    }
    for variable, names in (("CC", ("cc", "gcc")), ("CXX", ("c++", "g++"))):
        for name in names:
            setup.variables[variable] = _wrap(
                setup, setup.state / "bin" / name, real[variable], settings
            )
    if nvcc:
        # nvcc has -MD from 10.2 on.
        settings["lists_headers"] = parse(setup.plan.toolchain.cuda) >= parse("10.2")
        sms = ",".join(map(str, setup.plan.toolchain.sms))
        narrowing = (
            (setup.python, "-IS", setup.probe / "nvcc_for.py", sms)
            if setup.recipe.own_archs
            else ()
        )
        setup.variables["PYTORCH_NVCC"] = _wrap(
            setup, setup.state / "bin" / "torch-nvcc", nvcc, settings, *narrowing
        )
        # Old torch, and any torch without ninja, takes nvcc from CUDA_HOME alone.
        for part in Path(setup.variables["CUDA_HOME"]).iterdir():
            if part.name not in ("bin", setup.state.name):
                add_link(setup, "cuda", part.name, part)
        add_link(setup, "cuda/bin", "nvcc", setup.state / "bin" / "torch-nvcc")
        for program in Path(nvcc).parent.iterdir():
            add_link(setup, "cuda/bin", program.name, program)
    setup.add_to_site("forking", "_envsolve_forking.pth", _FORKING)


@contextlib.contextmanager
def for_builds(setup: Setup) -> Iterator[None]:
    home = {
        name: setup.variables[name] for name in ("CUDA_HOME",) if (setup.state / "cuda").is_dir()
    }
    setup.variables.update(dict.fromkeys(home, str(setup.state / "cuda")))
    try:
        yield
    finally:
        setup.variables.update(home)
