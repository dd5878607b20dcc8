"""Where the toolkit and the compiler are, inside an environment."""

from collections.abc import Iterable

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import ToolkitLayout
from envsolve.model.plan import Toolkit
from envsolve.model.versions import parse

MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}


def of(toolkit: Toolkit, platform: str, python: str, conda: Iterable[str]) -> ToolkitLayout:
    """Return a toolkit's folders, given a recipe's `conda`. An installed one has no `home`."""
    packages = {"", *(spec.partition("=")[0] for spec in conda)}
    found = next(
        layout
        for layout in Knowledge().layouts
        if layout.origin in ("", toolkit.source)
        and layout.platform in ("", platform)
        and layout.package in packages
    )
    return replace(found, home=found.home.format(python=python, major=parse(toolkit.version).major))


def compilers(platform: str) -> tuple[str, str]:
    """Return the paths of conda-forge's gcc and g++."""
    start = f"bin/{MACHINES[platform]}-conda-linux-gnu"
    return f"{start}-gcc", f"{start}-g++"
