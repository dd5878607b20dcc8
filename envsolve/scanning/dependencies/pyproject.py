"""pyproject.toml, pixi.toml and Pipfile, with the tables of Poetry, uv, PDM and pixi."""

import re
from collections.abc import Iterator

import msgspec

from envsolve.scanning.dependencies import (
    conda,
    cues,
    declarations,
    lock_formats,
    requirement,
    specs,
)
from envsolve.scanning.dependencies.declarations import strings, table_at
from envsolve.scanning.dependencies.findings import Findings, Place
from envsolve.scanning.dependencies.layout import folder_of, name_of
from envsolve.scanning.dependencies.names import normal


def read_file(found: Findings, place: Place) -> None:
    try:
        data = msgspec.toml.decode(found.pasted(place.file))
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        found.warn(place, f"not read as TOML: {error}")
        return
    project, poetry = table_at(data, "project"), table_at(data, "tool", "poetry")
    for text in strings(project.get("requires-python")):
        declarations.requires_python(found, text, found.locate(place, text))
    for text in strings(table_at(data, "requires").get("python_version")):
        found.state("python", specs.loose(text), found.locate(place, text))
    sources = {normal(name): s for name, s in table_at(data, "tool", "uv", "sources").items()}
    for value, where in _requirement_lists(found, data, place):
        for text in strings(value):
            declarations.add(found, _from_source(text, sources), found.locate(where, text))
    for text in strings(table_at(data, "tool", "uv").get("constraint-dependencies")):
        requirement.add(found, text, found.locate(place, text), kind="constraint")
    for text in strings(table_at(data, "tool", "uv").get("override-dependencies")):
        requirement.add(found, text, found.locate(place, text), kind="override")
    is_pixi = name_of(place.file) == "pixi.toml"
    _read_pixi(found, data if is_pixi else table_at(data, "tool", "pixi"), place)
    for text in strings(table_at(data, "build-system").get("requires")):
        declarations.add_for_build(found, text, found.locate(place, text))
    _read_indexes(found, data, place)
    tables = [(table_at(poetry, "dependencies"), place), (table_at(data, "packages"), place)]
    spare = [table_at(poetry, "dev-dependencies"), table_at(data, "dev-packages")]
    for name, group in table_at(poetry, "group").items():
        tables.append((table_at(group, "dependencies"), found.in_extra(place, name)))
    in_extras = {
        normal(n): e for e, names in table_at(poetry, "extras").items() for n in strings(names)
    }
    for table, where in tables + [(table, place.as_optional()) for table in spare]:
        for name, value in table.items():
            for choice in value if isinstance(value, list) else [value]:
                extra = table_at(choice).get("optional") and in_extras.get(normal(name))
                here = found.in_extra(place, extra) if isinstance(extra, str) else where
                _add_poetry(found, name, choice, found.locate(here, name))


def _requirement_lists(
    found: Findings, data: object, place: Place
) -> Iterator[tuple[object, Place]]:
    project, dynamic = table_at(data, "project"), table_at(data, "tool", "setuptools", "dynamic")
    yield project.get("dependencies"), place
    yield table_at(dynamic, "dependencies").get("file"), place
    for name, value in table_at(project, "optional-dependencies").items():
        yield value, found.in_extra(place, name)
    for name, value in table_at(dynamic, "optional-dependencies").items():
        yield table_at(value).get("file"), found.in_extra(place, name)
    defaults = strings(table_at(data, "tool", "uv").get("default-groups"))
    for name, value in table_at(data, "dependency-groups").items():
        used = name in defaults and cues.is_for_users(name)
        yield value, place if used else found.in_extra(place, name)


def _read_pixi(found: Findings, data: object, place: Place) -> None:
    """Read pixi's tables for Linux. A feature is an extra, unless the GPU's environment has it."""
    environments = table_at(data, "environments")
    chosen = environments.get(lock_formats.for_gpu([*environments, "default"]))
    used = strings(table_at(chosen).get("features", chosen))
    parts = [(data, place)]
    for name, feature in table_at(data, "feature").items():
        parts.append((feature, place if name in used else found.in_extra(place, name)))
    for part, where in parts:
        for table in (part, *(table_at(part, "target", t) for t in ("unix", "linux", "linux-64"))):
            for name, value in table_at(table, "dependencies").items():
                version = "".join(strings(table_at(value).get("version", value))).lstrip("*")
                operator = "=" if version[:1].isdigit() else ""
                conda.add(found, name + operator + version, found.locate(where, name))
            for name, value in table_at(table, "pypi-dependencies").items():
                _add_poetry(found, name, value, found.locate(where, name))


def _from_source(text: str, sources: dict[str, object]) -> str:
    """The requirement at the place that `tool.uv.sources` gives it, which is then not PyPI."""
    named = re.match(r"([\w.-]+)(\[[^\]]*\])?", text)
    source = sources.get(normal(named[1])) if named else None
    location = _location(table_at(source[0] if isinstance(source, list) and source else source))
    return f"{named[0]} @ {location} ;{text.partition(';')[2]}" if named and location else text


def _location(table: dict[str, object]) -> str:
    """The URL or folder in a dependency's table, as Poetry, Pipenv and uv write it."""
    fields = {key: text for key, text in table.items() if isinstance(text, str)}
    if "git" not in fields:
        return fields.get("url") or fields.get("path") or ""
    ref = next((f"@{fields[k]}" for k in ("rev", "tag", "branch", "ref") if k in fields), "")
    folder = f"#subdirectory={fields['subdirectory']}" if "subdirectory" in fields else ""
    return f"git+{fields['git'].removeprefix('git+')}{ref}{folder}"


def _read_indexes(found: Findings, data: object, place: Place) -> None:
    for tool, key in (("poetry", "source"), ("uv", "index"), ("pdm", "source")):
        sources = table_at(data, "tool", tool).get(key)
        for source in sources if isinstance(sources, list) else ():
            for url in strings(table_at(source).get("url")):
                requirement.add_index(found, "--extra-index-url", url, found.locate(place, url))


def _add_poetry(found: Findings, name: str, value: object, place: Place) -> None:
    """Record a dependency in the form that Poetry and Pipenv share."""
    table = value if isinstance(value, dict) else {"version": value}
    fields = {key: text for key, text in table.items() if isinstance(text, str)}
    version = fields.get("version", "")
    if name.lower() == "python":
        declarations.requires_python(found, version, place)
        return
    if table.get("optional") is True:
        place = place.as_optional()
    if extras := strings(table.get("extras")):
        name += f"[{','.join(extras)}]"
    if location := _location(table):
        text = f"{name} @ {location}"
    else:
        text = name + specs.loose(version if not version[:1].isdigit() else f"=={version}")
        found.imply_cuda(version.partition("+")[2], place)
    pythons = re.findall(r"([<>=!]+)([\d.]*\d)", specs.loose(fields.get("python", "")))
    markers = [f"python_version {operator} '{python}'" for operator, python in pythons]
    if "markers" in fields:
        markers.append(f"({fields['markers']})")
    if "platform" in fields:
        markers.append(f"sys_platform == '{fields['platform']}'")
    requirement.add(found, f"{text} ; {' and '.join(markers)}", place, folder_of(place.file))
