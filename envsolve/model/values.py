"""What every stage shares: the base of its values, and the toolchain that they all talk about."""

import re
from typing import Literal, NoReturn

import msgspec

from envsolve.probe.files import fingerprint
from envsolve.probe.gpu_code import arch_name

Platform = Literal["linux-64", "linux-aarch64", "win-64"]
Origin = Literal["pypi", "conda-forge", "pytorch", "nvidia", "system", "vendor"]
_POSITIONS = ("line", "edits", "checksum")


class Value(msgspec.Struct, frozen=True):
    """An immutable, hashable record. Change one with `msgspec.structs.replace`."""


class Toolchain(Value, frozen=True, kw_only=True):
    """One candidate of the solver, as far as a repo's sources and packages can tell."""

    platform: Platform
    python: str  # "3.10"
    torch: str  # "2.1.2"; empty where none is installed
    torch_cuda: str  # "12.1"; without torch, the CUDA that the packages are chosen for
    torch_origin: Origin
    torch_archs: tuple[str, ...]  # names that its cpp_extension accepts: "8.6", "9.0a"
    cxx_default: int  # the standard that cpp_extension passes: 17
    cxx_min: int  # the least standard that torch's headers accept
    sms: tuple[int, ...]  # the user's GPUs: (89,)
    gpu_visible: bool  # whether the machine that builds can see them
    # The rest is empty when nothing needs compiling.
    cuda: str = ""  # nvcc's version: "12.1"
    cuda_sms: tuple[int, ...] = ()  # what that nvcc can compile for
    arch_list: tuple[str, ...] = ()  # what the plan compiles for: ("8.6",)
    gcc: str = ""  # "11.4"
    msvc: str = ""  # "19.29"; with its build number for an installed one: "19.28.29910"
    isolated: tuple[int, ...] = ()  # embedded parts, which share no native code with other GPUs
    glibc: str = ""  # of the machine that runs it; empty where it is not known, as is the driver
    driver: str = ""

    @property
    def archs(self) -> tuple[str, ...]:
        """`arch_list`, or the GPUs' own architectures where nothing needs compiling."""
        return self.arch_list or tuple(map(arch_name, self.sms))


def assert_never(value: NoReturn) -> NoReturn:
    """End a `match` that mypy is to find complete. `typing` has this only from Python 3.11."""
    raise AssertionError(value)


def digest(*values: object) -> str:
    """Return a short hash of values, which depends on their JSON alone."""
    return fingerprint(*msgspec.to_builtins(values, order="deterministic"))


def without_positions(value: object) -> object:
    """Drop from plain data what an edit elsewhere in a file, or its line endings, would change."""
    if isinstance(value, dict):
        return {k: without_positions(v) for k, v in value.items() if k not in _POSITIONS}
    if isinstance(value, list | tuple):
        return [without_positions(item) for item in value]
    return re.sub(r"(?<=\w):\d+\b(?!/)", "", value) if isinstance(value, str) else value
