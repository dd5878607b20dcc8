"""Putting the shim between every build and the planned compilers."""

import json
import os
import shlex
import shutil
from pathlib import Path

from envsolve.model.versions import parse
from envsolve.probe.files import fingerprint, write_atomic
from envsolve.probe.shim.settings import PROGRESS, WRAPPER, Settings
from envsolve.setup import probing
from envsolve.setup.context import Setup
from envsolve.setup.links import add_link

_FORKING = f"import os; {PROGRESS!r} in os.environ and __import__('_envsolve_forking').install()"
_ONLY_PREPROCESSING = '[ "$2" = -E ] || exec "$@"'
# What builds look for in a toolkit, besides nvcc, the headers and the libraries.
_TOOLKIT_PARTS = ("extras", "nvvm", "samples", "targets", "version.json", "version.txt")
_TOOLKIT_PROGRAMS = (
    *("bin2c", "crt", "cu++filt", "cudafe++", "cuobjdump", "fatbinary"),
    *("nvdisasm", "nvlink", "nvprune", "ptxas"),
)


def toolkit(setup: Setup) -> Path:
    """Return the toolkit that builds see. On Linux its nvcc is the shim."""
    return Path(setup.variables.get("CUDA_HOME", "")) if setup.windows else setup.state / "cuda"


def make_shell(setup: Setup) -> Path:
    return setup.state / "shim" / "sh"


def settings(setup: Setup) -> Settings:
    """Return what the shim knows of the plan. On Windows only compiler lines are fitted by it."""
    toolchain, variables = setup.plan.toolchain, setup.variables
    cc, cxx = variables.get("CC", "gcc"), variables.get("CXX", "g++")
    nvcc = "nvcc.exe" if setup.windows else "nvcc"
    return Settings(
        prefix=str(setup.prefix),
        repo=str(setup.repo),
        cc=setup.which(cc) or cc,
        cxx=setup.which(cxx) or cxx,
        standard=toolchain.cxx_min,
        nvcc=os.path.join(variables["CUDA_HOME"], "bin", nvcc) if setup.plan.toolkit else "",
        toolkit=str(toolkit(setup)),
        archs=setup.plan.arch_list,
        sms=toolchain.sms,
        nvcc_sms=toolchain.cuda_sms,
        isolated=toolchain.isolated,
    )


def wrap(setup: Setup) -> None:
    """Write the scripts that start the shim, and name them in setup's variables as env.sh does."""
    for folder in ("shim", "cuda"):
        shutil.rmtree(setup.state / folder, ignore_errors=True)
    known = _write_settings(setup)
    scripts = setup.state / "bin"
    for name in ("cc", "gcc"):
        _write_compiler(setup, scripts / name, "gcc", known.cc)
    for name in ("c++", "g++"):
        _write_compiler(setup, scripts / name, "g++", known.cxx)
    _write_script(make_shell(setup), _start(setup, "shell", _settings_file(setup)))
    _write_script(Path(known.wrapper, WRAPPER), _ONLY_PREPROCESSING, _start(setup, "lean"))
    setup.variables.update(CC=str(scripts / "gcc"), CXX=str(scripts / "g++"))
    first = [str(scripts)]
    if known.nvcc:
        nvcc = toolkit(setup) / "bin/nvcc"
        for script in (nvcc, scripts / "torch-nvcc"):
            _write_compiler(setup, script, "nvcc", known.nvcc)
        _link_toolkit(setup)
        setup.variables.update(CUDACXX=str(nvcc), PYTORCH_NVCC=str(scripts / "torch-nvcc"))
        first.append(str(nvcc.parent))
    rest = [folder for folder in setup.variables["PATH"].split(":") if folder not in first]
    setup.variables["PATH"] = ":".join(first + rest)
    setup.add_to_site("forking", "_envsolve_forking.pth", _FORKING)


def _settings_file(setup: Setup) -> Path:
    return setup.state / "shim/settings.json"


def _write_settings(setup: Setup) -> Settings:
    known, toolchain = settings(setup), setup.plan.toolchain
    programs = filter(None, (known.cc, known.cxx, known.nvcc))
    known = known._replace(
        versions=fingerprint([setup.capture(name, "--version").stdout for name in programs]),
        maps_paths=parse(toolchain.gcc).major >= 8,
        nvcc_lists_headers=bool(known.nvcc) and parse(toolchain.cuda) >= parse("10.2"),
        wrapper=str(setup.state / "shim/wrapper"),
    )
    for headers in setup.in_sites("torch/include/pybind11"):
        add_link(setup, "shim/torch", "pybind11", headers)
        known = known._replace(pybind11=str(setup.state / "shim/torch"))
    write_atomic(_settings_file(setup), json.dumps(known._asdict()).encode())
    return known


def _start(setup: Setup, module: str, *words: object) -> str:
    command = [*probing.command(setup, f"shim.{module}", "-IS"), *words]
    return f'exec {shlex.join(map(str, command))} "$@"'


def _write_compiler(setup: Setup, path: Path, program: str, real: str) -> None:
    nested = f'[ -z "$ENVSOLVE_COMPILING" ] || exec {shlex.quote(real)} "$@"'
    _write_script(path, nested, _start(setup, "compiler", _settings_file(setup), program))


def _write_script(path: Path, *lines: str) -> None:
    write_atomic(path, os.fsencode("\n".join(("#!/bin/sh", *lines, ""))))
    path.chmod(0o755)


def _link_toolkit(setup: Setup) -> None:
    """Lay the plan's toolkit out as NVIDIA's installer does, which is what old builds expect."""
    home = Path(setup.variables["CUDA_HOME"])
    root = Path(setup.variables.get("CUDAToolkit_ROOT") or home)
    add_link(setup, "cuda", "include", root / "include")
    for name in ("lib", "lib64"):
        add_link(setup, "cuda", name, root / ("lib64" if (root / "lib64").is_dir() else "lib"))
    for name in (*_TOOLKIT_PARTS, *(f"bin/{program}" for program in _TOOLKIT_PROGRAMS)):
        if (home / name).exists():
            add_link(setup, "cuda", name, home / name)


def for_builds(setup: Setup) -> dict[str, str]:
    """Return the variables that lead to the shim's toolkit. Old torch looks nowhere else for nvcc.

    A JIT build goes without them, since the paper's script must later run the very same commands.
    """
    if not setup.plan.toolkit:
        return {}
    # The second is where the scripts that descend from py-faster-rcnn's look.
    found = dict.fromkeys(("CUDA_HOME", "CUDAHOME"), str(toolkit(setup)))
    root = setup.variables.get("CUDAToolkit_ROOT")
    if root and root != setup.variables["CUDA_HOME"]:
        # find_package(Torch) misses the headers in conda's layout, and NVTX in torch's wheels.
        found.update(CUDA_INC_PATH=f"{root}/include", NVTOOLSEXT_PATH=str(setup.state))
    return found
