"""The CUDA toolkits, compilers and Pythons that are installed, and the torch of each Python."""

import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from envsolve.model import programs
from envsolve.model.files import text_of
from envsolve.model.plan import Framework
from envsolve.model.target import (
    InstalledCompiler,
    InstalledPython,
    InstalledToolkit,
    InstalledTorch,
)
from envsolve.model.versions import parse
from envsolve.probe.gpu_code import sms_in

WINDOWS_TOOLKITS = "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"
_TOOLKIT_FOLDERS = {"/usr/local": "cuda*", "/opt": "cuda*", WINDOWS_TOOLKITS: "v*"}
_LIBRARY_HEADERS = ("cublas_v2.h", "cusparse.h", "cusolverDn.h")
# For `python -S`. It does not run a sitecustomize.py that an editable install puts on the path.
_DESCRIBE_PYTHON = """
import sys
del sys.path[:sys.path[0] == ""]
import json, os, site
customize = site.execsitecustomize
site.execsitecustomize = site.execusercustomize = lambda: None
before = list(sys.path)
site.main()
added = [p for p in sys.path if p not in before and not p.endswith("-packages")]
if not any(os.path.exists(p + "/sitecustomize" + end) for p in added for end in ("", ".py")):
    customize()
import sysconfig
print(json.dumps(["%d.%d" % sys.version_info[:2], sys.executable, sysconfig.get_path("include"),
                  sys.prefix, sys.path]))
"""
# Without `-products *`, vswhere leaves out the Build Tools; without `-all`, a Visual Studio that
# awaits a restart, as one may after a toolset is added.
_VSWHERE_QUERY = ("-all", "-products", "*", "-prerelease", "-format", "json", "-utf8")


class Described(NamedTuple):
    version: str
    executable: str
    include: str
    prefix: str
    search: list[str]  # its sys.path


def output_of(*command: str | Path) -> str:
    """Return what a program prints, or nothing where it is missing or fails.

    It runs without the working folder and PYTHONPATH, from which Python would import a repo's code.
    """
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = programs.capture(command, cwd=Path(Path(__file__).anchor), env=env, timeout=20)
    return "" if done.code else done.stderr + done.stdout


def glibc() -> str:
    name, version = platform.libc_ver()
    return version if name == "glibc" else ""


def toolkits() -> tuple[InstalledToolkit, ...]:
    """Find them: first by the variables, then on PATH, then in the usual folders."""
    homes = [Path(v) for name in ("CUDA_HOME", "CUDA_PATH") if (v := os.environ.get(name))]
    if nvcc := shutil.which("nvcc"):
        homes.append(Path(nvcc).resolve().parent.parent)
        # It may be a wrapper script; nvcc itself says where it lives.
        plan = output_of(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)
        homes += [Path(here).parent for here in re.findall(r"_HERE_=(.+?)\r?\n", plan)]
    for folder, pattern in _TOOLKIT_FOLDERS.items():
        homes += sorted(Path(folder).glob(pattern))
    return tuple(filter(None, map(toolkit_at, dict.fromkeys(home.resolve() for home in homes))))


def toolkit_at(home: Path) -> InstalledToolkit | None:
    includes = [home / "include", *home.glob("targets/*/include")]
    if not holds(includes, "cuda_runtime.h") or not (version := nvcc_release(home)):
        return None
    whole = all(holds(includes, header) for header in _LIBRARY_HEADERS)
    return InstalledToolkit(version=version, home=str(home), library_headers=whole)


def nvcc_release(home: Path) -> str:
    """Return a version such as `12.1`; empty where the folder has no working nvcc."""
    release = re.search(r"release (\d+\.\d+)", output_of(home / "bin" / "nvcc", "--version"))
    return release[1] if release else ""


def compilers() -> tuple[InstalledCompiler, ...]:
    found: dict[str, InstalledCompiler] = {}
    named = shutil.which(os.environ.get("CXX", "g++"))
    for cxx in [named, *_on_path(r"g\+\+(-\d+)?")]:
        if cxx and (compiler := gcc_at(Path(cxx))):
            found.setdefault(compiler.version, compiler)
    return tuple(found.values())


def gcc_at(cxx: Path) -> InstalledCompiler | None:
    cc = cxx.with_name(cxx.name.replace("g++", "gcc").replace("c++", "cc"))
    version = output_of(cxx, "-dumpfullversion", "-dumpversion").strip()
    if not cc.exists() or not re.fullmatch(r"\d+(\.\d+)+", version):
        return None
    if "clang" in output_of(cxx, "--version"):
        return None
    return InstalledCompiler(name="gcc", version=version, cc=str(cc), cxx=str(cxx))


def pythons() -> tuple[InstalledPython, ...]:
    """Find the distinct Pythons, the active one first."""
    from concurrent.futures import ThreadPoolExecutor

    usual = [*filter(None, map(shutil.which, ("python", "python3"))), sys.executable]
    with ThreadPoolExecutor() as pool:
        found = pool.map(python_at, [*usual, *_on_path(r"python3\.\d+")])
    distinct: dict[object, InstalledPython] = {}
    for python in filter(None, found):
        distinct.setdefault(
            (python.version, python.headers, python.torch, python.frameworks), python
        )
    return tuple(distinct.values())


def describe(program: str | Path) -> Described | None:
    try:
        answer = output_of(program, "-S", "-c", _DESCRIBE_PYTHON).splitlines()[-1]
        found = Described(*json.loads(answer))
    except (IndexError, TypeError, ValueError):
        return None
    first = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return found._replace(search=[*first, *found.search])


def python_at(program: str | Path) -> InstalledPython | None:
    if (found := describe(program)) is None:
        return None
    version, executable, include, _, search = found
    return InstalledPython(
        version=version,
        executable=executable,
        headers=Path(include, "Python.h").exists(),
        torch=next(filter(None, (_torch_in(Path(folder)) for folder in search)), None),
        frameworks=tuple(frameworks_in(search)),
    )


def frameworks_in(search: Iterable[str]) -> Iterator[Framework]:
    """Describe JAX and TensorFlow by the names and files of what is installed."""
    sites = list(map(Path, search))

    def version(distribution: str) -> str:
        found = (path for site in sites for path in site.glob(f"{distribution}-[0-9]*.dist-info"))
        return next((path.stem.partition("-")[2] for path in found), "")

    if jax := version("jax"):
        cudas = (major for major in ("13", "12") if version(f"jax_cuda{major}_plugin"))
        yield Framework("jax", jax, next(cudas, None))
    if tensorflow := version("tensorflow") or version("tensorflow_[cg]pu"):
        about = "".join(
            text_of(site / "tensorflow/python/platform/build_info.py") for site in sites
        )
        cuda = re.search(r"cuda_version\W+(\d+\.\d+)", about)
        yield Framework("tensorflow", tensorflow, cuda[1] if cuda else None)


def _torch_in(site: Path) -> InstalledTorch | None:
    """Describe torch by its files: an import takes seconds, and fails in a broken environment."""
    about = text_of(site / "torch" / "version.py")
    version = re.search(r"__version__ = ['\"](\d+\.\d+\.\d+)", about)
    if version is None:
        return None
    cuda = re.search(r"^cuda\b.*= ['\"](\d+\.\d+)", about, re.MULTILINE)
    config = text_of(site / "torch" / "include" / "ATen" / "cuda" / "CUDAConfig.h")
    includes = list(site.glob("nvidia/*/include"))
    return InstalledTorch(
        version=version[1],
        cuda=cuda[1] if cuda else "",
        sms=sms_in(config),
        library_headers=all(holds(includes, header) for header in _LIBRARY_HEADERS),
    )


def holds(folders: Iterable[Path], name: str) -> bool:
    return any(os.path.exists(folder / name) for folder in folders)


def _on_path(pattern: str) -> list[Path]:
    """Find the programs whose name matches, each from the first folder on PATH that has it."""
    found: dict[str, Path] = {}
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for path in sorted(Path(folder).glob(pattern[0] + "*")):
            if re.fullmatch(pattern, path.name):
                found.setdefault(path.name, path)
    return list(found.values())


def toolsets() -> tuple[InstalledCompiler, ...]:
    """Find the MSVC toolsets for x64, newest first. A Visual Studio may hold several."""
    found: dict[str, InstalledCompiler] = {}
    for studio in _studios():
        if not (studio / "VC/Auxiliary/Build/vcvarsall.bat").is_file():
            continue
        # An update leaves the old toolset's folder behind, without a compiler in it.
        for cl in studio.glob("VC/Tools/MSVC/*/bin/Hostx64/x64/cl.exe"):
            if folder := re.fullmatch(r"14(\.\d+\.\d+)", cl.parents[3].name):
                version = "19" + folder[1]
                compiler = InstalledCompiler(name="msvc", version=version, cc=str(cl), cxx=str(cl))
                found.setdefault(version, compiler)
    return tuple(found[version] for version in sorted(found, key=parse, reverse=True))


def _studios() -> list[Path]:
    folder = os.environ.get("ProgramFiles(x86)", "C:/Program Files (x86)")  # noqa: SIM112
    usual = Path(folder, "Microsoft Visual Studio/Installer/vswhere.exe")
    vswhere = usual if usual.is_file() else shutil.which("vswhere.exe")
    if vswhere is None:
        return []
    try:
        instances = json.loads(output_of(vswhere, *_VSWHERE_QUERY))
    except ValueError:
        return []
    return [Path(path) for instance in instances if (path := instance.get("installationPath"))]
