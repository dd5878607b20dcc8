"""Reading the machine: its GPUs and driver, its C library, and the tools installed on it."""

import platform as machine
import re
import sys
from collections.abc import Sequence
from typing import cast, get_args

from msgspec.structs import replace

from envsolve.errors import InputError
from envsolve.host import installed, nvml, visual_studio
from envsolve.host.gpu_names import gpu_named
from envsolve.kb import Knowledge
from envsolve.plan import Gpu
from envsolve.request import ALL_SOURCES
from envsolve.target import Target
from envsolve.values import Origin, Platform

_PLATFORMS: dict[tuple[str, str], Platform] = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("win32", "amd64"): "win-64",
}


def native_platform() -> Platform | None:
    return _PLATFORMS.get((sys.platform, machine.machine().lower()))


def gpu_flags(knowledge: Knowledge, gpus: Sequence[str]) -> tuple[str, ...]:
    """`auto`, or the full name of each card that `gpus` names."""
    names = (part.strip() for name in gpus or ("auto",) for part in re.split("[,;]", name))
    full = ("auto" if n.lower() == "auto" else gpu_named(n, knowledge).name for n in names)
    return tuple(dict.fromkeys(full))


def probe(
    knowledge: Knowledge,
    gpus: Sequence[str] = ("auto",),
    *,
    platform: str | None = None,
    driver: str | None = None,
    glibc: str | None = None,
    sources: frozenset[Origin] = ALL_SOURCES,
) -> Target:
    """Describe the machine. What is named is taken as given, and needs no hardware."""
    chosen = _platform(platform)
    native = chosen == native_platform()
    cards: list[Gpu] = []
    seen_driver = ""
    for name in gpu_flags(knowledge, gpus):
        if name == "auto":
            found, seen_driver = nvml.visible_gpus()
            cards += found
        else:
            cards.append(gpu_named(name, knowledge))
    driver = _dotted("--driver", driver, r"\d{3,}", "535.104")
    glibc = _dotted("--glibc", glibc, "2", "2.28")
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
    asked = "system" in sources and sources != ALL_SOURCES
    without_conda = "conda-forge" not in sources
    if chosen == "win-64":
        compilers = visual_studio.toolsets()
    else:
        compilers = installed.compilers() if asked or without_conda else ()
    return replace(
        target,
        toolkits=installed.toolkits() if asked else (),
        compilers=compilers,
        pythons=installed.pythons() if asked or without_conda else (),
    )


def _platform(name: str | None) -> Platform:
    known = get_args(Platform)
    chosen = native_platform() if name is None else name.strip().lower()
    if chosen not in known:
        raise InputError(
            f"CUDA extensions are not built on {name or machine.platform(terse=True)}",
            f"Pass --platform with one of: {', '.join(known)}.",
        )
    return cast(Platform, chosen)


def _dotted(flag: str, text: str | None, major: str, example: str) -> str:
    if text is not None and not re.fullmatch(major + r"(\.\d+){0,2}", text.strip(), re.ASCII):
        raise InputError(f"{flag} {text!r} is not such a version", f"Write {flag} {example}.")
    return (text or "").strip()
