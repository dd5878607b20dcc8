"""Deriving the torch and CUDA tables from the packages on an index."""

import datetime
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.index.listings import Release
from envsolve.kb.schema.toolchain import TorchBuild, TorchRelease, TorchVariant
from envsolve.model import events
from envsolve.model.values import Platform, Value
from envsolve.model.versions import minor
from envsolve.packages import torch_wheels
from envsolve.packages.torch_wheels import need
from envsolve.packages.wheels import Excerpt, WheelReader

_OLDEST_TORCH = Version("1.4")
_COMPANION_LAG = datetime.timedelta(days=7)
_HOST_CONFIG_PROJECTS = ("nvidia-cuda-nvcc-cu11", "nvidia-cuda-nvcc-cu12", "nvidia-cuda-crt")


class CompilerLimits(Value, frozen=True, kw_only=True):
    """The host compilers that one nvcc accepts."""

    cuda: str
    gcc_max: int
    msvc_min: int
    msvc_max: int
    source: str


class Derived(Value, frozen=True, kw_only=True):
    releases: tuple[TorchRelease, ...]
    builds: tuple[TorchBuild, ...]
    gates: tuple[CompilerLimits, ...]
    pip_toolkits: dict[str, tuple[Platform, ...]]  # the CUDA releases whose nvcc is a wheel
    dated: bool  # whether the index gave upload times; if not, dates are those inside the wheels


class _Companion(NamedTuple):
    version: str
    date: datetime.date
    torch: SpecifierSet
    wheels: list[Release]


def derive(index: WheelReader, variants: Iterable[TorchVariant]) -> Derived:
    def read(what: str, wheels: list[Release], members: str) -> dict[Release, Excerpt]:
        excerpts: dict[Release, Excerpt] = {}
        events.step(f"Reading {len(wheels)} wheels of {what}")
        pool = ThreadPoolExecutor(8)
        try:
            results = pool.map(lambda wheel: index.read(wheel, members), wheels)
            for wheel, excerpt in zip(wheels, results, strict=True):
                excerpts[wheel] = excerpt
                events.detail(f"downloading {len(excerpts)} of {len(wheels)}")
        finally:
            pool.shutdown(cancel_futures=True)
        return excerpts

    def companions(project: str) -> list[_Companion]:
        groups = [g for g in _releases(index.wheels(project)) if "linux-64" in _samples(g)]
        excerpts = read(project, [_samples(g)["linux-64"] for g in groups], torch_wheels.METADATA)
        return [_companion(g, e) for g, e in zip(groups, excerpts.values(), strict=True)]

    torches = [w for w in index.wheels("torch") if w.version >= _OLDEST_TORCH]
    groups = [g for g in _releases(torches) if "linux-64" in _samples(g)]
    excerpts = read(
        "torch", [w for g in groups for w in _samples(g).values()], torch_wheels.MEMBERS
    )
    visions, audios = companions("torchvision"), companions("torchaudio")
    releases: list[TorchRelease] = []
    builds: list[TorchBuild] = []
    for group in groups:
        wheel = _samples(group)["linux-64"]
        release = torch_wheels.release(wheel, excerpts[wheel], _date(group, excerpts[wheel]))
        vision, audio = _pair(release, visions), _pair(release, audios)
        releases.append(
            replace(
                release,
                torchvision=vision.version if vision else "",
                torchaudio=audio.version if audio else "",
            )
        )
        builds += [_accompanied(b, vision, audio) for b in _builds(group, excerpts, variants)]
    newest = {
        minor(str(wheel.version)): wheel
        for project in _HOST_CONFIG_PROJECTS
        for wheel in index.wheels(project)
        if "linux-64" in torch_wheels.platforms(wheel)
    }
    headers = read("CUDA", list(newest.values()), r".*/crt/host_config\.h")
    return Derived(
        releases=tuple(releases),
        builds=tuple(builds),
        gates=tuple(_compiler_limits(wheel, excerpt) for wheel, excerpt in headers.items()),
        pip_toolkits=_pip_toolkits(index),
        dated=all(wheel.date for wheel in torches),
    )


def _releases(wheels: list[Release]) -> list[list[Release]]:
    plain = (wheel for wheel in wheels if not wheel.version.is_postrelease)
    return [list(group) for _, group in groupby(plain, lambda wheel: wheel.version)]


def _samples(group: list[Release]) -> dict[Platform, Release]:
    """Return one wheel of a release for each platform."""
    return {
        platform: wheel for wheel in group for platform in sorted(torch_wheels.platforms(wheel))
    }


def _date(group: list[Release], excerpt: Excerpt) -> datetime.date:
    return min((wheel.date for wheel in group if wheel.date), default=excerpt.packed)


def _builds(
    group: list[Release], excerpts: dict[Release, Excerpt], variants: Iterable[TorchVariant]
) -> Iterator[TorchBuild]:
    pythons = {platform: torch_wheels.pythons(group, platform) for platform in _samples(group)}
    on_pypi = {
        platform: build
        for platform, wheel in sorted(_samples(group).items())
        if (build := torch_wheels.build(wheel, excerpts[wheel], platform, pythons[platform]))
    }
    yield from on_pypi.values()
    if "linux-64" in on_pypi:
        for variant in variants:
            yield from variant.builds(on_pypi, pythons)


def _companion(group: list[Release], excerpt: Excerpt) -> _Companion:
    specs = (r.specifier for r in torch_wheels.requirements(excerpt) if r.name == "torch")
    return _Companion(
        str(group[0].version), _date(group, excerpt), next(specs, SpecifierSet()), group
    )


def _pair(release: TorchRelease, companions: list[_Companion]) -> _Companion | None:
    """Return the newest that pins this torch; else, as pinning stopped, the newest of its day."""
    for companion in reversed(companions):
        if companion.torch == SpecifierSet(f"=={release.version}"):
            return companion
    for companion in reversed(companions):
        if any(spec.operator == "==" for spec in companion.torch):
            break
        if release.version in companion.torch and companion.date <= release.date + _COMPANION_LAG:
            return companion
    return None


def _accompanied(
    build: TorchBuild, vision: _Companion | None, audio: _Companion | None
) -> TorchBuild:
    return replace(
        build,
        torchvision_pythons=_served(build, vision),
        torchaudio_pythons=() if build.torchaudio_pythons == () else _served(build, audio),
    )


def _served(build: TorchBuild, companion: _Companion | None) -> tuple[str, ...] | None:
    """Return the build's Pythons that the companion exists for; None if that is all of them."""
    if not companion:
        return ()
    # Until 2021, the Windows companions were published on PyTorch's index alone.
    unlisted = build.origin == "pytorch" and build.platform not in _samples(companion.wheels)
    platform = "linux-64" if unlisted else build.platform
    served = torch_wheels.installable(companion.wheels, platform, build.pythons)
    return None if served == build.pythons else served


def _compiler_limits(wheel: Release, excerpt: Excerpt) -> CompilerLimits:
    header = excerpt.text("host_config.h")
    msvc = "_MSC_VER < {} [|]{{2}} _MSC_VER >= {}"
    return CompilerLimits(
        cuda=minor(str(wheel.version)),
        gcc_max=int(need(r"#if __GNUC__ > (\d+)", header, wheel, "gcc limit")),
        msvc_min=int(need(msvc.format(r"(\d+)", r"\d+"), header, wheel, "MSVC limits")),
        msvc_max=int(need(msvc.format(r"\d+", r"(\d+)"), header, wheel, "MSVC limits")) - 1,
        source=f"crt/host_config.h in {wheel.filename}",
    )


def _pip_toolkits(index: WheelReader) -> dict[str, tuple[Platform, ...]]:
    """Return each CUDA whose nvcc is a wheel, and whose parts `cuda-toolkit` keeps together."""
    bundled = {minor(str(wheel.version)) for wheel in index.wheels("cuda-toolkit")}
    return {
        cuda: tuple(sorted(_samples(list(group))))
        for cuda, group in groupby(
            index.wheels("nvidia-cuda-nvcc"), lambda w: minor(str(w.version))
        )
        if cuda in bundled
    }
