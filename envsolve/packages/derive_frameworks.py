"""Read from wheels the CUDA builds of JAX and TensorFlow, and what torch shares with them."""

import datetime
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envsolve.index.listings import Release
from envsolve.kb import Knowledge
from envsolve.kb.schema.frameworks import FrameworkBuild, FrameworkCuda
from envsolve.model.versions import admits, both
from envsolve.packages import torch_wheels
from envsolve.packages.wheels import WheelReader

_MEMBERS = rf"{torch_wheels.METADATA}|tensorflow(_core)?/python/platform/build_info.py"
_SHARED = re.compile(
    r"numpy|scipy|ml-dtypes|protobuf|typing-extensions"
    r"|nvidia-(cublas|cudnn|cusolver|nccl|nvjitlink|nvshmem|cuda-runtime)(-cu\d+)?"
)


def _needs(lines: Iterable[Requirement], *extras: str) -> list[Requirement]:
    """Return those that hold with these extras, on Linux or for some Python."""
    wanted = {canonicalize_name(extra) for extra in extras}

    def holds(line: Requirement) -> bool:
        extra = re.search(r'extra == "(.*?)"', str(line.marker))
        return not extra or canonicalize_name(extra[1]) in wanted

    return list(filter(holds, lines))


def _shared(needs: Iterable[Requirement]) -> dict[str, str]:
    found: dict[str, str] = {}
    for need in needs:
        name = canonicalize_name(need.name)
        if _SHARED.fullmatch(name) and need.specifier:
            found.setdefault(name, str(need.specifier))
    return found


class _Deriver:
    def __init__(self, reader: WheelReader) -> None:
        self._reader = reader
        self.releases = cache(self._releases)

    def _releases(self, project: str) -> dict[str, list[Release]]:
        found: dict[str, list[Release]] = {}
        for wheel in self._reader.wheels(project):
            if torch_wheels.pythons([wheel], "linux-64") or wheel.filename.endswith("any.whl"):
                found.setdefault(str(wheel.version), []).append(wheel)
        return found

    def _lines(self, wheel: Release) -> list[Requirement]:
        return torch_wheels.requirements(self._reader.read(wheel, torch_wheels.METADATA))

    def build(self, variant: FrameworkCuda, version: str) -> FrameworkBuild | None:
        """Return None for a release whose wheels, or whose plugin's, the index lacks."""
        project = variant.project or variant.name
        compiled = wheels = self.releases(project)[version]
        excerpt = self._reader.read(wheels[0], _MEMBERS)
        own = torch_wheels.requirements(excerpt)
        needs = _needs(own, variant.extra) + list(map(Requirement, variant.packages))
        if variant.plugin:
            spec = next((n.specifier for n in needs if n.name == variant.plugin), None)
            plugins = list(spec.filter(self.releases(variant.plugin))) if spec else []
            if not plugins:
                return None
            compiled = self.releases(variant.plugin)[plugins[-1]]
            needs += _needs(self._lines(compiled[0]), "with-cuda")
        extra, libraries = variant.extra and f"[{variant.extra}]", variant.packages
        # TensorRT is not needed, and its package downloads from NVIDIA's index as it is built.
        if any(need.name == "tensorrt" for need in needs):
            brought = (need for need in needs if need.name.startswith("nvidia"))
            extra, libraries = "", tuple(f"{need.name}{need.specifier}" for need in brought)
        if not (pythons := torch_wheels.pythons(compiled, "linux-64")):
            return None
        targets = re.findall(r"'(?:sm|compute)_(\d+)'", excerpt.text("build_info.py"))
        glibcs = re.findall(r"manylinux_2_(\d+)_", compiled[0].filename)
        return FrameworkBuild(
            source=compiled[0].filename,
            name=variant.name,
            version=version,
            cuda=variant.cuda,
            platforms=variant.platforms,
            date=self._date(wheels),
            pythons=pythons,
            glibc=f"2.{min(map(int, glibcs), default=17)}",
            gpus=variant.gpus,
            sms=tuple(map(int, targets)),
            project=variant.project,
            extra=variant.extra,
            lines=(f"{project}{extra}=={version}", *libraries),
            conda=variant.conda,
            limits=variant.limits,
            requires={n: both(s, variant.limits.get(n, "")) for n, s in _shared(needs).items()},
        )

    def torch(self, version: str, cuda: str) -> FrameworkBuild:
        wheels = self.releases("torch")[version]
        return FrameworkBuild(
            source=wheels[0].filename,
            name="torch",
            version=version,
            cuda=cuda,
            date=self._date(wheels),
            requires=_shared(_needs(self._lines(wheels[0]))),
        )

    def _date(self, wheels: list[Release]) -> datetime.date:
        """Return the day of the first upload; on a mirror without dates, that of the packing."""
        days = [wheel.date for wheel in wheels if wheel.date]
        return min(days or [self._reader.read(wheels[0], torch_wheels.METADATA).packed])


def new_builds(name: str, reader: WheelReader, kb: Knowledge) -> list[FrameworkBuild]:
    """Return the builds of that framework which the tables lack."""
    deriver, known = _Deriver(reader), {build.key for build in kb.framework_builds}
    jobs: list[Callable[[], FrameworkBuild | None]] = [
        partial(deriver.build, variant, version)
        for variant in kb.framework_cudas
        if variant.name == name
        for version in deriver.releases(variant.project or name)
        if admits(variant.versions, version)
        and (name, version, variant.cuda, variant.platforms) not in known
    ]
    jobs += (
        partial(deriver.torch, build.version, build.cuda)
        for build in kb.torch_builds
        if (name, build.origin, build.platform) == ("torch", "pypi", "linux-64")
        and build.library_headers
        and (name, build.version, build.cuda, (build.platform,)) not in known
        and build.version in deriver.releases(name)
    )
    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(lambda job: job(), jobs)))
