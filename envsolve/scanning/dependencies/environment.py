"""Conda environment files. YAML is composed, not loaded: that keeps `3.10` and line numbers."""

import re

import yaml

from envsolve.scanning.dependencies import conda, pip
from envsolve.scanning.dependencies.findings import Findings, Place

MAX_CHARS = 200_000
_MAX_BRACKETS = 200  # PyYAML takes quadratic time over nested ones
_ONLY_IN_EXPORTS = ("_libgcc_mutex", "ca-certificates", "ld_impl", "vs2015_runtime", "ncurses")


def read_file(found: Findings, place: Place) -> None:
    if not found.first_visit(place):
        return
    text = found.pasted(place.file).expandtabs(2)
    # Without its space, `-python=3.8` is no item of a list.
    text = re.sub(r"(?m)^( *)-(?=[A-Za-z_])(?![ercfi] )", r"\1- ", text)
    if len(text) > MAX_CHARS or text.count("[") + text.count("{") > _MAX_BRACKETS:
        found.warn(place, "not read: it is too large or too nested for a conda environment file")
        return
    try:
        document = next(yaml.compose_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it cannot be parsed"
        found.warn(place.at(mark.line + 1 if mark else 1), f"not read as YAML: {problem}")
        return
    channels = _scalars(_items(document, "channels"))
    for line, channel in channels:
        conda.add_channel(found, channel, place.at(line))
    dependencies = _items(document, "dependencies")
    packages = _scalars(dependencies)
    for node in dependencies:
        packages += _mapped(found, node, place)
    exported = any(spec.startswith(_ONLY_IN_EXPORTS) and "=" in spec for _, spec in packages)
    # pip runs after conda and replaces what it installed, so its lines count first.
    for_pip = [item for node in (*dependencies, document) for item in _items(node, "pip")]
    pip.read_lines(found, _scalars(for_pip), place)
    for node in for_pip:
        if isinstance(node, yaml.MappingNode):
            written = text[node.start_mark.index :][:100].partition("\n")[0]
            found.skip(place.at(node.start_mark.line + 1), written)
    names = [channel for _, channel in channels]
    for line, spec in packages:
        conda.add(found, spec, place.at(line), exported=exported, channels=names)


def _mapped(found: Findings, node: yaml.Node, place: Place) -> list[tuple[int, str]]:
    """Return the package of mamba's `- sel(linux): triton`, or of the slip `- python: 3.10`."""
    packages = []
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        line, name = key.start_mark.line + 1, str(key.value).lower()
        if name == "pip" and not isinstance(value, yaml.MappingNode):
            continue
        if not isinstance(value, yaml.ScalarNode) or not isinstance(key, yaml.ScalarNode):
            found.warn(place.at(line), "skipped: it is neither a conda package nor pip's list")
        elif name in ("sel(linux)", "sel(unix)"):
            packages.append((line, value.value))
        elif not name.startswith("sel("):
            operator = "=" if value.value[:1].isdigit() else ""
            packages.append((line, name + operator + value.value))
    return packages


def _items(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    """The list under `key`, each node once however many aliases repeat it."""
    for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
        is_key = isinstance(name, yaml.ScalarNode) and name.value.lower() == key
        if is_key and isinstance(value, yaml.SequenceNode):
            return list(dict.fromkeys(value.value))
    return []


def _scalars(nodes: list[yaml.Node]) -> list[tuple[int, str]]:
    scalars = (n for n in dict.fromkeys(nodes) if isinstance(n, yaml.ScalarNode) and n.value)
    return [(node.start_mark.line + 1, node.value) for node in scalars]
