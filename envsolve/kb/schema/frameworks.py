"""The shape of the tables on torch, JAX and TensorFlow as alternatives."""

import datetime

from envsolve.kb.schema.toolchain import Minor
from envsolve.kb.tables import Entry, keyed_by
from envsolve.model.values import Platform
from envsolve.model.versions import specifier


class FrameworkSigns(Entry, frozen=True, kw_only=True):
    """The head of frameworks.toml explains."""

    name: str
    packages: tuple[str, ...]
    brought_by: tuple[str, ...] = ()
    assumed_by: tuple[str, ...] = ()
    family: tuple[str, ...] = ()
    computing: tuple[str, ...]
    cpu_packages: tuple[str, ...] = ()
    passed_over: str = ""
    ended: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)


class FrameworkCuda(Entry, frozen=True, kw_only=True):
    """The head of framework_cudas.toml explains."""

    name: str
    project: str = ""
    versions: str
    cuda: Minor
    gpus: str
    extra: str = ""
    plugin: str = ""
    packages: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    limits: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    platforms: tuple[Platform, ...]

    def __post_init__(self) -> None:
        specifier(f"{self.versions},{self.gpus}")

    key = keyed_by("name", "versions", "cuda", "platforms")


class FrameworkBuild(Entry, frozen=True, kw_only=True):
    """A CUDA build on PyPI. Those of torch are here only for what they require."""

    name: str
    version: str
    cuda: Minor
    platforms: tuple[Platform, ...] = ("linux-64",)
    date: datetime.date
    pythons: tuple[Minor, ...] = ()
    glibc: str = "2.17"
    gpus: str = ""
    sms: tuple[int, ...] = ()  # that it holds native code for, where the driver compiles the rest
    project: str = ""
    extra: str = ""  # the build that it is asked for by, even where `lines` stand in for it
    lines: tuple[str, ...] = ()  # that install it
    conda: tuple[str, ...] = ()
    limits: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    # Its specs on the packages that frameworks share: NVIDIA's libraries, NumPy and a few more.
    requires: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)

    key = keyed_by("name", "version", "cuda", "platforms")
