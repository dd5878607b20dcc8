"""What a torch wheel says about itself, read from its files without running them."""

import datetime
import re
from collections.abc import Iterable
from email.parser import HeaderParser

from packaging.requirements import Requirement

from envsolve.index.listings import Release, installs_on, platform_of
from envsolve.kb.schema.toolchain import TorchBuild, TorchRelease
from envsolve.model.errors import EnvsolveError
from envsolve.model.values import Platform
from envsolve.packages.wheels import Excerpt
from envsolve.probe.gpu_code import sms_in

METADATA = r"[^/]+\.dist-info/METADATA"
MEMBERS = (
    r"torch/(version\.py|utils/cpp_extension\.py"
    r"|include/(ATen/cuda/CUDAConfig|c10/util/C\+\+17|ATen/ATen|torch/csrc/api/include/torch/all)"
    rf"\.h)|{METADATA}"
)
_OLDEST_PYTHON = (3, 6)
_LIBRARIES = {"cublas", "cusparse", "cusolver"}


def platforms(wheel: Release) -> set[Platform]:
    return {platform for tag in wheel.tags if (platform := platform_of(tag))}


def pythons(wheels: Iterable[Release], platform: Platform) -> tuple[str, ...]:
    """Return the CPythons that `wheels` were built for, free-threaded builds aside."""
    found = {
        (3, int(match[1]))
        for wheel in wheels
        for tag in wheel.tags
        if platform_of(tag) == platform
        and not tag.abi.endswith("t")
        and (match := re.fullmatch(r"cp3(\d+)", tag.interpreter))
    }
    return tuple(f"{a}.{b}" for a, b in sorted(found) if (a, b) >= _OLDEST_PYTHON)


def installable(
    wheels: list[Release], platform: Platform, offered: Iterable[str]
) -> tuple[str, ...]:
    """Return those of the `offered` Pythons that can install a compiled one of `wheels`."""
    tags = {tag for wheel in wheels for tag in wheel.tags if platform_of(tag) == platform}
    return tuple(python for python in offered if installs_on(tags, platform, python))


def requirements(excerpt: Excerpt) -> list[Requirement]:
    lines = HeaderParser().parsestr(excerpt.text("METADATA")).get_all("Requires-Dist", [])
    return [Requirement(line) for line in lines]


def release(wheel: Release, excerpt: Excerpt, date: datetime.date) -> TorchRelease:
    helper = excerpt.text("cpp_extension.py")
    headers = "".join(text for name, text in excerpt.files.items() if name.endswith(".h"))
    archs = need(r"supported_arches\b[^=\n]*= \[([^]]+)\]", helper, wheel, "architecture list")
    # Other standards appear too, in comments and for SYCL; the default is the one used throughout.
    need(r"(std=c\+\+\d+)", helper, wheel, "C++ standard")
    standards = re.findall(r"std=c\+\+(\d+)", helper)
    cxx_default = int(max(sorted(standards), key=standards.count))
    demanded = re.findall(r"__cplusplus < 20(\d\d)\d\dL[^#]{0,200}#\s*error", headers)
    floors = re.findall(r"__GNUC__ < (\d+)\s*#\s*error", headers)
    floors += re.findall(r"MINIMUM_GCC_VERSION = \((\d+)", helper)
    return TorchRelease(
        source=wheel.filename,
        version=str(wheel.version),
        date=date,
        archs=tuple(re.findall(r"\d+\.\d+[a-z]?", archs)),
        cxx_default=cxx_default,
        cxx_min=max(map(int, demanded), default=cxx_default),
        gcc_min=max(map(int, floors), default=0),
        gcc_bounds=_gcc_bounds(helper),
    )


def _gcc_bounds(helper: str) -> tuple[tuple[str, str], ...]:
    table = re.search(r"^CUDA_GCC_VERSIONS[^\n]*\{(.*?)^\}", helper, re.S | re.M)
    least = re.search(r"MINIMUM_GCC_VERSION = (\([\d, ]+\))", helper)
    if not table or not least:
        return ()
    upper = "<" if "max_excl_compiler_version" in helper else "<="
    rows = re.findall(
        r"""['"](\d+\.\d+)['"]: \(\(([\d, ]+)\), \(([\d, ]+)\)\)""",
        table[1].replace("MINIMUM_GCC_VERSION", least[1]),
    )
    return tuple(
        (cuda, f">={low.replace(', ', '.')},{upper}{high.replace(', ', '.')}")
        for cuda, low, high in rows
    )


def build(
    wheel: Release, excerpt: Excerpt, platform: Platform, for_pythons: tuple[str, ...]
) -> TorchBuild | None:
    """Describe a wheel. Return None for one that was built without CUDA."""
    pattern = r"""(?m)^cuda\b[^=\n]*= ['"]?(None|\d+\.\d+)"""
    cuda = need(pattern, excerpt.text("version.py"), wheel, "CUDA version")
    if cuda == "None":
        return None
    config = excerpt.text("CUDAConfig.h")
    flags = need(r"NVCC_FLAGS_EXTRA (.*code=sm_.*)", config, wheel, "GPU targets")
    brought = set()
    for requirement in requirements(excerpt):
        if requirement.name == "cuda-toolkit":
            brought |= requirement.extras
        elif named := re.fullmatch(r"nvidia-([a-z]+)(-cu\d+)?", requirement.name):
            brought.add(named[1])
    # A wheel with several tags installs wherever one of them holds.
    glibcs = [int(n) for n in re.findall(r"manylinux_2_(\d+)_", wheel.filename)]
    return TorchBuild(
        source=wheel.filename,
        version=str(wheel.version),
        cuda=cuda,
        origin="pypi",
        platform=platform,
        pythons=for_pythons,
        sms=sms_in(flags),
        glibc=f"2.{min(glibcs, default=17)}",
        library_headers=brought >= _LIBRARIES,
    )


def need(pattern: str, text: str, wheel: Release, what: str) -> str:
    """Return the pattern's first group. A wheel of a new layout is an error, never a guess."""
    if match := re.search(pattern, text):
        return match[1]
    raise EnvsolveError(
        f"cannot find the {what} in {wheel.filename}",
        "Upgrade envsolve, or add this release by hand; docs/knowledge.md says how.",
    )
