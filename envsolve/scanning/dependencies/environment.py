"""Conda environment files. YAML is composed, not loaded: that keeps `3.10` and line numbers."""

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
    for line, channel in _scalars(_items(document, "channels")):
        conda.add_channel(found, channel, place.at(line))
    dependencies = _items(document, "dependencies")
    # mamba's selectors, as in `- sel(linux): triton`.
    selected = [v for n in dependencies for k in ("sel(linux)", "sel(unix)") for v in _values(n, k)]
    packages = _scalars([*dependencies, *selected])
    exported = any(spec.startswith(_ONLY_IN_EXPORTS) and "=" in spec for _, spec in packages)
    # pip runs after conda and replaces what it installed, so its lines count first.
    for_pip = [item for node in dependencies for item in _items(node, "pip")]
    pip.read_lines(found, _scalars(for_pip), place)
    for line, spec in packages:
        conda.add(found, spec, place.at(line), exported=exported)


def _values(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [
        v for name, v in pairs if isinstance(name, yaml.ScalarNode) and name.value.lower() == key
    ]


def _items(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    """The list under `key`, each node once however many aliases repeat it."""
    lists = (value.value for value in _values(node, key) if isinstance(value, yaml.SequenceNode))
    return list(dict.fromkeys(next(lists, [])))


def _scalars(nodes: list[yaml.Node]) -> list[tuple[int, str]]:
    scalars = (n for n in dict.fromkeys(nodes) if isinstance(n, yaml.ScalarNode) and n.value)
    return [(node.start_mark.line + 1, node.value) for node in scalars]
