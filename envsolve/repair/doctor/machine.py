"""The active environment, as a build that is started in it would see it."""

import importlib.metadata
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve import host
from envsolve.host import installed
from envsolve.host.installed import toolsets
from envsolve.kb import Knowledge
from envsolve.model.errors import InputError
from envsolve.model.request import Request
from envsolve.model.target import InstalledCompiler, InstalledPython, InstalledToolkit, Target
from envsolve.model.values import Value
from envsolve.model.versions import admits, parse

_DEFAULT_HOME = Path("/usr/local/cuda")
_LIBRARY = re.compile(r"cublas|cusparse|cusolver|cu\d+")


class ActiveMachine(Value, frozen=True, kw_only=True):
    target: Target  # its GPUs, of which there may be none, and every toolkit and compiler it has
    python: InstalledPython | None = None
    conda: bool = False  # whether that Python is conda's
    packages: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    cuda_home: str = ""  # where torch would look, and what makes it look there
    cuda_home_from: str = ""
    toolkit: InstalledToolkit | None = None  # the one in that folder
    runtime_headers: bool = True  # whether the compiler would find cuda_runtime.h
    wheel_headers: tuple[str, ...] = ()  # include folders of NVIDIA's wheels
    compiler: InstalledCompiler | None = None  # CXX, or the cl that would be used
    nvcc_compiler: InstalledCompiler | None = None  # where nvcc would run another
    compiler_on_path: bool = True  # if so and `compiler` is None, it is neither gcc nor MSVC
    ninja: bool = True
    variables: dict[str, str] = {}  # noqa: RUF012


def read_machine(knowledge: Knowledge, gpus: Sequence[str] = ()) -> ActiveMachine:
    target = _target(knowledge, gpus)
    windows = target.platform == "win-64"
    program = _which("python") or _which("python3")
    python = installed.python_at(program) if program else None
    described = installed.describe(program) if python else None
    prefix, search = (described.prefix, described.search) if described else ("", [])
    home, reason = _cuda_home(windows)
    includes, toolkit = _includes(Path(home)), None
    if home and (version := installed.nvcc_release(Path(home))):  # it may lack its headers
        whole = installed.holds(includes, "cusparse.h")
        toolkit = InstalledToolkit(version=version, home=home, library_headers=whole)
    wheels = [folder for site in search for folder in sorted(Path(site).glob("nvidia/*/include"))]
    compiler, nvcc_compiler, on_path = _msvc(target) if windows else _gcc(python, toolkit)
    return ActiveMachine(
        target=target,
        python=python,
        conda=bool(python) and Path(prefix, "conda-meta").is_dir(),
        packages=_packages(prefix, search),
        cuda_home=home,
        cuda_home_from=reason,
        toolkit=toolkit,
        runtime_headers=installed.holds(includes, "cuda_runtime.h"),
        wheel_headers=tuple(str(f) for f in wheels if _LIBRARY.fullmatch(f.parent.name)),
        compiler=compiler,
        nvcc_compiler=nvcc_compiler if nvcc_compiler != compiler else None,
        compiler_on_path=on_path,
        ninja=bool(_which("ninja")),
        variables=dict(os.environ),
    )


def _target(knowledge: Knowledge, gpus: Sequence[str]) -> Target:
    """Return this machine, with the named GPUs in place of its own."""
    try:
        seen = host.probe(knowledge, Request())
    except InputError:
        seen = replace(host.probe(knowledge, Request(gpu=("sm_75",))), gpus=())
    named = seen
    if set(gpus) - {"auto"}:
        named = host.probe(knowledge, Request(gpu=tuple(gpus)))
    compilers = toolsets() if seen.platform == "win-64" else installed.compilers()
    return replace(seen, gpus=named.gpus, toolkits=installed.toolkits(), compilers=compilers)


def _which(name: str) -> str:
    found = shutil.which(name)
    return os.path.abspath(found) if found else ""


def _packages(prefix: str, search: list[str]) -> dict[str, str]:
    """Return the versions of pip's packages and conda's. The first on the path wins."""
    found: dict[str, str] = {}
    for package in importlib.metadata.distributions(path=search):
        about = package.metadata
        if "Name" in about and "Version" in about:
            found.setdefault(about["Name"].lower(), about["Version"])
    for record in Path(prefix, "conda-meta").glob("*-*-*.json") if prefix else ():
        name, version, _ = record.stem.rsplit("-", 2)
        found.setdefault(name, version)
    return found


def _cuda_home(windows: bool) -> tuple[str, str]:
    """Return the folder that `_find_cuda_home` of torch's cpp_extension takes, and why."""
    for name in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(name):
            return os.path.abspath(os.environ[name]), name
    if nvcc := _which("nvcc"):
        return str(Path(nvcc).parent.parent), "PATH"
    usual = sorted(Path(installed.WINDOWS_TOOLKITS).glob("v*.*")) if windows else [_DEFAULT_HOME]
    return (str(usual[0]), "torch's default") if usual and usual[0].exists() else ("", "")


def _includes(home: Path) -> list[Path]:
    listed = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE"))
    folders = [Path(folder) for value in listed for folder in value.split(os.pathsep) if folder]
    return [home / "include", *home.glob("targets/*/include"), *folders]


_Compilers = tuple[InstalledCompiler | None, InstalledCompiler | None, bool]


def _gcc(python: InstalledPython | None, toolkit: InstalledToolkit | None) -> _Compilers:
    """Find the compilers. torch runs CXX and gives nvcc CC; nvcc obeys its last -ccbin."""
    env, rules = dict(os.environ), Knowledge().hazards
    if python and python.torch and admits(rules["cc-ignored"].torch, python.torch.version):
        env.pop("CC", None)
    if toolkit and admits(rules["nvcc-ccbin-ignored"].cuda, toolkit.version):
        env.pop("NVCC_CCBIN", None)
    named = _ccbin("NVCC_APPEND_FLAGS") or env.get("CC") or _ccbin("NVCC_PREPEND_FLAGS")
    named = named or env.get("NVCC_CCBIN") or "gcc"
    named = os.path.join(named, "gcc") if os.path.isdir(named) else named
    cxx, cc = _program(env.get("CXX") or "c++"), _program(named)
    compiler, other = (installed.gcc_at(Path(path)) if path else None for path in (cxx, cc))
    same = compiler and other and compiler.version == other.version
    return compiler, compiler if same else other, bool(cxx and cc)


def _ccbin(variable: str) -> str:
    named = re.findall(r"(?:-ccbin|--compiler-bindir)[= ]+(\S+)", os.environ.get(variable, ""))
    return named[-1] if named else ""


def _program(command: str) -> str:
    """Find the program in CC, which may be a path with spaces, or `ccache gcc -m64`."""
    words = [word for word in command.split() if not word.startswith("-")]
    return _which(command) or (_which(words[-1]) if words else "")


def _msvc(target: Target) -> _Compilers:
    """Find the cl on PATH, else the newest, which setuptools would enter by itself."""
    cl = _which("cl")
    toolset = re.search(r"MSVC[\\/]14(\.\d+\.\d+)", cl, re.IGNORECASE)
    if toolset:
        return InstalledCompiler(name="msvc", version="19" + toolset[1]), None, True
    newest = max(target.compilers, key=lambda c: parse(c.version), default=None)
    return None if cl else newest, None, bool(cl)
