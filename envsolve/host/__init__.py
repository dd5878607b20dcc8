"""Reading the machine: its GPUs and driver, its C library, and the tools installed on it."""

import platform as machine
import re
import sys
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from envsolve.host import installed
from envsolve.host.gpu_names import ONLY_NVIDIA, gpu_named, gpus_named
from envsolve.kb import Knowledge
from envsolve.model.errors import InputError
from envsolve.model.plan import Gpu
from envsolve.model.request import ALL_SOURCES, Request
from envsolve.model.target import Target
from envsolve.model.values import Platform

_PLATFORMS: dict[tuple[str, str], Platform] = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("win32", "amd64"): "win-64",
}
# A platform as people, Docker, wheel tags and Rust spell it, in lower case without separators.
_SPELLINGS: dict[Platform, str] = {
    "win-64": "win(dows)?(1[01]|32|64)?(x64|x8664|amd64)?|x8664pcwindowsmsvc",
    "linux-64": "(linux|ubuntu|wsl2?)(64|x64|x8664|amd64)?|x8664(unknownlinuxgnu)?|amd64",
    "linux-aarch64": "(linux)?(aarch64|arm(64)?|sbsa)(unknownlinuxgnu)?|jetson",
}


def native_platform() -> Platform | None:
    return _PLATFORMS.get((sys.platform, machine.machine().lower()))


def gpu_flags(knowledge: Knowledge, gpus: Sequence[str]) -> tuple[str, ...]:
    """Return `auto`, or the full name of each card that `gpus` names."""
    names = []
    for part in re.split("[,;]", ",".join(gpus or ["auto"])):
        if part.strip().lower() == "auto":
            names.append("auto")
        else:
            names += (gpu.name for gpu in gpus_named(part.strip(), knowledge))
    return tuple(dict.fromkeys(names))


def probe(knowledge: Knowledge, request: Request) -> Target:
    """Describe the machine. What the request names is taken as given, and needs no hardware."""
    cards: list[Gpu] = []
    seen_driver = ""
    for name in gpu_flags(knowledge, request.gpu):
        if name == "auto":
            from envsolve.host import nvml  # ctypes is slow to import

            found, seen_driver = nvml.visible_gpus()
            cards += found
        else:
            cards.append(gpu_named(name, knowledge))
    chosen = _platform_for(cards, request.platform, knowledge)
    native = chosen == native_platform()
    driver = _dotted("--driver", request.driver, r"\d{3,}", "535.104")
    glibc = _dotted("--glibc", request.glibc, "2", "2.28")
    target = Target(
        platform=chosen,
        gpus=tuple(dict.fromkeys(cards)),
        gpu_visible=native and bool(seen_driver),
        driver=driver or seen_driver,
        glibc=glibc or (installed.glibc() if native else ""),
    )
    if not native:
        return target
    # With every source allowed the environment brings its own tools, so none are looked for.
    sources = request.sources - {outage.source for outage in request.outages if not outage.part}
    without_conda = "conda-forge" not in sources
    with_system = "system" in sources and (without_conda or request.sources != ALL_SOURCES)
    if chosen == "win-64":
        compilers = installed.toolsets()
    else:
        compilers = installed.compilers() if with_system or without_conda else ()
    return replace(
        target,
        toolkits=installed.toolkits() if with_system else (),
        compilers=compilers,
        pythons=installed.pythons() if with_system or without_conda else (),
    )


def platform_named(name: str) -> Platform:
    """Read a platform as people spell it. Without a name, return this machine's."""
    typed = re.sub(r"[\s/_-]", "", name.lower())
    spelt = (platform for platform, names in _SPELLINGS.items() if re.fullmatch(names, typed))
    chosen = next(spelt, None) if name else native_platform()
    if chosen is None:
        raise InputError(
            f"there is no CUDA for {name or machine.platform(terse=True)}, and {ONLY_NVIDIA}",
            f"To plan for another machine, pass --platform: {', '.join(get_args(Platform))}.",
        )
    return chosen


def _platform_for(cards: list[Gpu], name: str, knowledge: Knowledge) -> Platform:
    """Choose the platform. A GPU that is built into an ARM chip brings its own."""
    for gpu in cards:
        entries = (
            *(m for m in knowledge.gpus if m.name == gpu.name),
            knowledge.architectures.get(gpu.sm),
        )
        only = next((entry.platform for entry in entries if entry and entry.platform), None)
        if only and name and platform_named(name) != only:
            raise InputError(
                f"{gpu.name} comes only with an ARM processor, and the platform is {name}",
                f"Pass --platform {only}, or name another GPU.",
            )
        if only:
            return only
    return platform_named(name)


def _dotted(flag: str, text: str, major: str, example: str) -> str:
    if text and not re.fullmatch(major + r"(\.\d+){0,2}", text.strip(), re.ASCII):
        raise InputError(f"{flag} {text!r} is not such a version", f"Write {flag} {example}.")
    return text.strip()
