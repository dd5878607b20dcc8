"""The machine that a plan is for."""

from typing import Literal

from envsolve.model.plan import Framework, Gpu
from envsolve.model.values import Platform, Value

MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}


def conda_compilers(platform: str) -> tuple[str, str]:
    """Return the paths of conda-forge's gcc and g++, inside an environment."""
    start = f"bin/{MACHINES[platform]}-conda-linux-gnu"
    return f"{start}-gcc", f"{start}-g++"


class InstalledToolkit(Value, frozen=True, kw_only=True):
    version: str  # "12.1"
    home: str
    library_headers: bool = True  # whether it has those of cuBLAS, cuSPARSE and cuSOLVER


class InstalledCompiler(Value, frozen=True, kw_only=True):
    name: Literal["gcc", "msvc"]
    version: str  # "12.2.0", "19.29.30133"
    cc: str = ""
    cxx: str = ""


class InstalledTorch(Value, frozen=True, kw_only=True):
    version: str
    cuda: str  # empty for a CPU-only build
    sms: tuple[int, ...] = ()
    library_headers: bool = False


class InstalledPython(Value, frozen=True, kw_only=True):
    version: str  # "3.11"
    executable: str
    headers: bool = True
    torch: InstalledTorch | None = None
    frameworks: tuple[Framework, ...] = ()  # its JAX and TensorFlow


class Target(Value, frozen=True, kw_only=True):
    platform: Platform = "linux-64"
    gpus: tuple[Gpu, ...]
    gpu_visible: bool = False
    driver: str = ""  # empty where it is not known, as is glibc
    glibc: str = ""
    toolkits: tuple[InstalledToolkit, ...] = ()
    compilers: tuple[InstalledCompiler, ...] = ()
    pythons: tuple[InstalledPython, ...] = ()
