"""What every format of package metadata does with a requirement that it declares."""

import re

from msgspec.structs import replace

from envsolve.scanning.dependencies import pip, specs
from envsolve.scanning.dependencies.findings import Findings, Place
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import normal

_ALWAYS_THERE = ("setuptools", "wheel", "pytest-runner", "oldest-supported-numpy")


def add(found: Findings, text: str, place: Place) -> None:
    """Record one or more requirements, or those in the file that `text` names."""
    if not text.endswith((".txt", ".in")):
        pip.read_lines(found, ((place.line, line) for line in text.split("\n")), place)
    elif path := _list_named(found, text, place):
        pip.read_file(found, replace(place, file=path))


def _list_named(found: Findings, text: str, place: Place) -> str | None:
    names = (text.lstrip("/"), f"requirements/{text}")
    paths = (found.layout.find(folder_of(place.file), name) for name in names)
    return next((path for path in paths if path and path in found.tree), None)


def add_for_build(found: Findings, text: str, place: Place) -> None:
    """Record a build requirement at any version: builds run without isolation."""
    name = re.split(r"[^\w.-]", text.strip())[0]
    if text.endswith((".txt", ".in")):
        path = _list_named(found, text, place)
        for number, line in pip.logical_lines(found.tree.text(path)) if path else ():
            if line[:1].isalpha() and not line.endswith((".txt", ".in")):
                add_for_build(found, line, replace(place, file=path or "", line=number))
    elif normal(name) == "torch":
        add(found, text, place.as_optional())
    elif normal(name) not in _ALWAYS_THERE:
        add(found, name + "".join(text.partition(";")[1:]), replace(place, building=True))


def requires_python(found: Findings, text: str, place: Place) -> None:
    found.state("python", specs.loose(text), place, enforced=not place.optional)


def table_at(data: object, *keys: str) -> dict[str, object]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(value: object) -> list[str]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str)]


def tables(value: object) -> list[dict[str, object]]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, dict)]
