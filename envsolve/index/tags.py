"""Which platforms and Pythons a wheel's tags stand for."""

from collections.abc import Iterable
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags

from envsolve.model.values import Platform
from envsolve.model.versions import parse


def platform_of(tag: Tag) -> Platform | None:
    """Return None for a pure wheel, and for a platform that envsolve does not plan for."""
    if tag.platform.startswith(("linux", "manylinux")):
        if tag.platform.endswith("_x86_64"):
            return "linux-64"
        if tag.platform.endswith("_aarch64"):
            return "linux-aarch64"
    return "win-64" if tag.platform == "win_amd64" else None


def installs_on(tags: Iterable[Tag], platform: Platform, python: str = "") -> bool:
    """Tell whether a wheel with these tags installs there; without `python`, on some Python."""
    return any(
        (tag.platform == "any" or platform_of(tag) == platform)
        and (not python or (tag.interpreter, tag.abi) in _interpreters(python))
        for tag in tags
    )


@cache
def _interpreters(python: str) -> set[tuple[str, str]]:
    major, minor = version = parse(python).release[:2]
    abi = f"cp{major}{minor}m" if version < (3, 8) else f"cp{major}{minor}"
    tags = (*cpython_tags(version, [abi], ["any"]), *compatible_tags(version, None, ["any"]))
    return {(tag.interpreter, tag.abi) for tag in tags}
