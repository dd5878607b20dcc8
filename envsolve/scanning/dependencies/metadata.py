"""What a package declares: in setup.py, setup.cfg, pyproject.toml, a Pipfile or PKG-INFO."""

import ast
import configparser
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from envsolve.scanning.builds.python.model import Text, Trace, leaves
from envsolve.scanning.builds.python.runs import first_world, follow
from envsolve.scanning.builds.sources import repo_of
from envsolve.scanning.dependencies import pip, requirement, specs
from envsolve.scanning.dependencies.findings import ELSEWHERE, WINDOWS, Findings, Place
from envsolve.scanning.dependencies.layout import PROJECT_FILES, folder_of, inside
from envsolve.scanning.dependencies.names import normal

MAX_CONFIG_CHARS = 100_000
_LIST = re.compile(r"(?![\w./-]*(?i:version|readme|licen|cmake))[\w./-]{1,100}\.(?:txt|in)")
_ENTRY_POINT = re.compile(r"""(?<![\w-])([\w-]{1,60})["']? ?= ?["']?([\w.]{1,100}):\w""")
_ALWAYS_THERE = ("setuptools", "wheel", "pytest-runner", "oldest-supported-numpy")


def distribution_name(found: Findings, folder: str) -> str | None:
    for file in ("PKG-INFO", *PROJECT_FILES):
        path = inside(folder, file)
        if path is None or path not in found.tree:
            continue
        text = found.tree.text(path)
        if file == "setup.py":
            names = _strings(_arguments(_followed(found, path)).get("name"))
        else:
            section = re.split(r"(?m)^\[(?:project|tool\.poetry|metadata)\]", text)[1:2]
            head = text if file == "PKG-INFO" else "".join(section).partition("\n[")[0]
            names = re.findall(r"(?im)^name *[=:] *[\"']?([\w.-]+)", head)
        if names:
            return normal(names[0])
    return None


def console_scripts(found: Findings) -> dict[str, str]:
    """The module behind each command that installing the repo makes."""
    texts = (
        found.tree.text(file)[:MAX_CONFIG_CHARS] for file in PROJECT_FILES if file in found.tree
    )
    return {name: module for text in texts for name, module in _ENTRY_POINT.findall(text)}


def read_folder(found: Findings, folder: str, place: Place) -> None:
    for file in (*PROJECT_FILES, "Pipfile", "PKG-INFO"):
        path = inside(folder, file)
        if path is not None and path in found.tree:
            read_file(found, replace(place, file=path))


def read_file(found: Findings, place: Place) -> None:
    if not found.first_visit(place):
        return
    name = place.file.rpartition("/")[2].lower()
    if name.endswith(".py"):
        _read_script(found, place)
    elif name == "pkg-info":
        _read_pkg_info(found, place)
    elif len(found.tree.text(place.file)) > MAX_CONFIG_CHARS:
        found.warn(place, f"not read: it is over {MAX_CONFIG_CHARS:,} characters")
    elif name.endswith(".cfg"):
        _read_cfg(found, place)
    else:
        _read_toml(found, place)


def _optional(place: Place) -> Place:
    return replace(place, optional=True)


def _in_extra(found: Findings, place: Place, name: str) -> Place:
    extra = (folder_of(place.file), normal(name))
    found.offered |= set() if place.optional else {extra}
    return replace(place, optional=True, extra=extra)


def _locate(found: Findings, place: Place, text: str) -> Place:
    """The parsers of TOML and cfg keep no line numbers, so look for the text."""
    whole = found.tree.text(place.file)
    starts = (whole.find(form.format(text)) for form in ('"{}"', "'{}'", "\n{} ", "{}"))
    start = next((start for start in starts if start >= 0), 0)
    return place.at(whole.count("\n", 0, start + 1) + 1)


def _add(found: Findings, text: str, place: Place) -> None:
    """One or more requirements, or the name of a file of them."""
    if not text.endswith((".txt", ".in")):
        pip.read_lines(found, ((place.line, line) for line in text.split("\n")), place)
    elif path := _list_named(found, text, place):
        pip.read_file(found, replace(place, file=path))


def _list_named(found: Findings, text: str, place: Place) -> str | None:
    names = (text.lstrip("/"), f"requirements/{text}")
    paths = (found.layout.find(folder_of(place.file), name) for name in names)
    return next((path for path in paths if path and path in found.tree), None)


def _add_for_build(found: Findings, text: str, place: Place) -> None:
    """Builds run without isolation, so the environment must hold these. Any version will do."""
    name = re.split(r"[^\w.-]", text.strip())[0]
    if text.endswith((".txt", ".in")):
        path = _list_named(found, text, place)
        for number, line in pip.logical_lines(found.tree.text(path)) if path else ():
            if line[:1].isalpha() and not line.endswith((".txt", ".in")):
                _add_for_build(found, line, replace(place, file=path or "", line=number))
    elif normal(name) == "torch":
        _add(found, text, _optional(place))
    elif normal(name) not in _ALWAYS_THERE:
        _add(found, name + "".join(text.partition(";")[1:]), place)


def _requires_python(found: Findings, text: str, place: Place) -> None:
    found.state("python", specs.loose(text), place, enforced=not place.optional)


def _followed(found: Findings, path: str) -> Trace:
    repo = repo_of(found.tree)
    return follow(repo, repo[path], first_world(repo, repo[path]))


def _arguments(trace: Trace) -> dict[str, Any]:
    """Those of `setup()`, with the line of that call."""
    calls = [call for call in trace.calls if call.function == "setup"]
    return calls[-1].arguments | {"line": calls[-1].place.node.lineno} if calls else {}


def _read_script(found: Findings, place: Place) -> None:
    trace = _followed(found, place.file)
    if not (arguments := _arguments(trace)):
        if found.tree.text(place.file).strip() and not place.optional:
            found.warn(place, "not read: it could not be followed as far as a call of setup()")
        return

    def lines(key: str, value: object, where: Place) -> Iterator[tuple[str, Place]]:
        return _lines(found, trace, key, value, where.at(arguments["line"]))

    for text, here in _for_each_platform(found, trace, place):
        _add(found, text, here)
    for key, add in (
        ("python_requires", _requires_python),
        ("setup_requires", _add_for_build),
    ):
        for text, here in lines(key, arguments.get(key), place):
            add(found, text, here)
    for key, value in _table(arguments, "extras_require").items():
        # setuptools' `name:marker`. With no name, it is a requirement wherever the marker holds.
        name, _, marker = str(key).partition(":")
        for text, here in lines(str(key), value, _in_extra(found, place, name) if name else place):
            _add(found, f"{text} ; {marker}" if marker else text, here)


def _for_each_platform(found: Findings, trace: Trace, place: Place) -> Iterator[tuple[str, Place]]:
    """`install_requires`, with a marker on what the script lists for one platform alone."""
    traces = [trace]
    if "windows" in trace.asked:
        world = dataclasses.replace(trace.world, windows=True)
        traces.append(follow(trace.repo, trace.repo[place.file], world))
    key = "install_requires"
    lists = [
        dict(_lines(found, one, key, arguments.get(key), place.at(arguments["line"])))
        for one in traces
        if (arguments := _arguments(one))
    ]
    for text, here in (lists[0] | lists[-1]).items():
        if ";" in text or _LIST.fullmatch(text) or all(text in listed for listed in lists):
            yield text, here
        else:
            yield f"{text} ; {ELSEWHERE if text in lists[0] else WINDOWS}", here


def _lines(
    found: Findings, trace: Trace, key: str, value: object, place: Place
) -> Iterator[tuple[str, Place]]:
    """The strings in one argument of `setup()`, each at the place where it was written."""
    source = trace.repo[place.file]
    listed = {
        line.strip(): replace(place, file=file, line=number)
        for file in sorted(filter(_LIST.fullmatch, trace.read))
        for number, line in enumerate(found.tree.text(file).split("\n"), 1)
    }
    for item in leaves(value):
        if isinstance(item, str):
            node = item.place.node if isinstance(item, Text) else None
            text, here = str(item), place.at(node.lineno) if node else place
            if not isinstance(node, ast.Constant):
                here = listed.get(text.strip(), here)
                if "torch" in trace.asked and here.file == place.file:  # the model's own version
                    text = re.sub(rf"[<>=~]=? ?{trace.world.torch}\b.*", "", text)
            yield text, _optional(here) if getattr(item, "doubts", ()) else here
        elif item is not None:
            # The script parses a list in a way of its own: take the list that it names.
            named = re.findall(rf"\b{re.escape(key)}\W.*?['\"]({_LIST.pattern})['\"]", source.text)
            if key == "install_requires":
                named = named or re.findall(rf"['\"]({_LIST.pattern})['\"]", source.text)
            if named:
                yield named[0], place
            elif not place.optional:
                found.warn(place, f"part of {key} is computed, and could not be read")


def _read_cfg(found: Findings, place: Place) -> None:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        # configparser's pattern for a key backtracks over a long run of spaces.
        config.read_string(re.sub(r"(?<=\S)[ \t]+", " ", found.pasted(place.file)))
    except configparser.Error:
        found.warn(place, "not read: it is not a valid setup.cfg")
        return
    section = config["options" if config.has_section("options") else "DEFAULT"]
    options = {key.replace("-", "_"): value for key, value in section.items()}
    if python := options.get("python_requires"):
        _requires_python(found, python, _locate(found, place, "python_requires"))
    lists = [(options.get("install_requires", ""), place)]
    if "options.extras_require" in config:
        extras = config["options.extras_require"].items()
        lists += [(value, _in_extra(found, place, name)) for name, value in extras]
    for value, where in lists:
        for line in _cfg_list(value):
            _add(found, line, _locate(found, where, line))
    for line in _cfg_list(options.get("setup_requires", "")):
        _add_for_build(found, line, _locate(found, place, line))


def _cfg_list(value: str) -> list[str]:
    """Files after `file:`, else one item a line, else items between semicolons."""
    if value.strip().startswith("file:"):
        items = value.strip().removeprefix("file:").split(",")
    else:
        # setuptools would split a lone line before its marker too, which nobody means.
        items = re.split(r"\n" if "\n" in value else r";(?![^;'\"]{0,60}['\"])", value)
    return [item.strip() for item in items if item.strip()]


def _table(data: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _strings(value: object) -> list[str]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, str)]


def _read_toml(found: Findings, place: Place) -> None:
    try:
        data = msgspec.toml.decode(found.pasted(place.file))
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        found.warn(place, f"not read as TOML: {error}")
        return
    project, poetry = _table(data, "project"), _table(data, "tool", "poetry")
    for text in _strings(project.get("requires-python")):
        _requires_python(found, text, _locate(found, place, text))
    for text in _strings(_table(data, "requires").get("python_version")):
        found.state("python", specs.loose(text), _locate(found, place, text))
    sources = {normal(name): s for name, s in _table(data, "tool", "uv", "sources").items()}
    for value, where in _requirement_lists(found, data, place):
        for text in _strings(value):
            _add(found, _from_source(text, sources), _locate(found, where, text))
    for text in _strings(_table(data, "tool", "uv").get("constraint-dependencies")):
        requirement.add(found, text, _locate(found, place, text), kind="constraint")
    for text in _strings(_table(data, "build-system").get("requires")):
        _add_for_build(found, text, _locate(found, place, text))
    _read_indexes(found, data, place)
    groups = [_table(group, "dependencies") for group in _table(poetry, "group").values()]
    spare = [_table(poetry, "dev-dependencies"), _table(data, "dev-packages"), *groups]
    for table in (_table(poetry, "dependencies"), _table(data, "packages"), *spare):
        where = _optional(place) if any(table is other for other in spare) else place
        for name, value in table.items():
            for choice in value if isinstance(value, list) else [value]:
                _add_poetry(found, name, choice, _locate(found, where, name))


def _requirement_lists(
    found: Findings, data: object, place: Place
) -> Iterator[tuple[object, Place]]:
    project, dynamic = _table(data, "project"), _table(data, "tool", "setuptools", "dynamic")
    yield project.get("dependencies"), place
    yield _table(dynamic, "dependencies").get("file"), place
    for name, value in _table(project, "optional-dependencies").items():
        yield value, _in_extra(found, place, name)
    for name, value in _table(dynamic, "optional-dependencies").items():
        yield _table(value).get("file"), _in_extra(found, place, name)
    for value in _table(data, "dependency-groups").values():
        yield value, _optional(place)


def _from_source(text: str, sources: dict[str, object]) -> str:
    """The requirement at the place that `tool.uv.sources` gives it, which is then not PyPI."""
    named = re.match(r"([\w.-]+)(\[[^\]]*\])?", text)
    source = sources.get(normal(named[1])) if named else None
    location = _location(_table(source[0] if isinstance(source, list) and source else source))
    return f"{named[0]} @ {location} ;{text.partition(';')[2]}" if named and location else text


def _location(table: dict[str, Any]) -> str:
    """The URL or folder in a dependency's table, as Poetry, Pipenv and uv write it."""
    fields = {key: text for key, text in table.items() if isinstance(text, str)}
    if "git" not in fields:
        return fields.get("url") or fields.get("path") or ""
    ref = next((f"@{fields[k]}" for k in ("rev", "tag", "branch", "ref") if k in fields), "")
    folder = f"#subdirectory={fields['subdirectory']}" if "subdirectory" in fields else ""
    return f"git+{fields['git'].removeprefix('git+')}{ref}{folder}"


def _read_indexes(found: Findings, data: object, place: Place) -> None:
    for tool, key in (("poetry", "source"), ("uv", "index"), ("pdm", "source")):
        sources = _table(data, "tool", tool).get(key)
        for source in sources if isinstance(sources, list) else ():
            for url in _strings(_table(source).get("url")):
                requirement.add_index(found, "--extra-index-url", url, _locate(found, place, url))


def _add_poetry(found: Findings, name: str, value: object, place: Place) -> None:
    """A dependency in the form that Poetry and Pipenv share."""
    table = value if isinstance(value, dict) else {"version": value}
    fields = {key: text for key, text in table.items() if isinstance(text, str)}
    version = fields.get("version", "")
    if name.lower() == "python":
        _requires_python(found, version, place)
        return
    if table.get("optional") is True:
        place = _optional(place)
    if extras := _strings(table.get("extras")):
        name += f"[{','.join(extras)}]"
    if location := _location(table):
        text = f"{name} @ {location}"
    else:
        text = name + specs.loose(version if not version[:1].isdigit() else f"=={version}")
        found.imply_cuda(version.partition("+")[2], place)
    pythons = re.findall(r"([<>=!]+)([\d.]*\d)", specs.loose(fields.get("python", "")))
    markers = [f"python_version {operator} '{python}'" for operator, python in pythons]
    markers += [f"({fields['markers']})"] if "markers" in fields else []
    markers += [f"sys_platform == '{fields['platform']}'"] if "platform" in fields else []
    requirement.add(found, f"{text} ; {' and '.join(markers)}", place, folder_of(place.file))


def _read_pkg_info(found: Findings, place: Place) -> None:
    """What setup.py gave on the authors' machine. Older sdists keep it in requires.txt."""
    header = found.tree.text(place.file).partition("\n\n")[0]
    for number, line in enumerate(header.split("\n"), 1):
        key, _, value = line.partition(":")
        if key == "Requires-Python":
            _requires_python(found, value, place.at(number))
        elif key == "Requires-Dist":
            extra = re.search(r"\bextra ?==", value)
            here = _optional(place) if extra else place
            requirement.add(found, value.partition(";")[0] if extra else value, here.at(number))
    files = [f for f in found.tree.files if f.endswith(".egg-info/requires.txt")]
    for file in files[:1] if place.file == "PKG-INFO" and "Requires-Dist" not in header else ():
        extra_name = marker = ""
        for number, line in pip.logical_lines(found.tree.text(file)):
            if line.startswith("["):
                extra_name, _, marker = line.strip("[]").partition(":")
            elif line:
                here = replace(place, file=file, line=number, optional=bool(extra_name))
                requirement.add(found, f"{line} ; {marker}", here)
