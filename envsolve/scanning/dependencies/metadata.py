"""What a package declares: in setup.py, setup.cfg, pyproject.toml, a Pipfile or PKG-INFO."""

import re

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.scanning.dependencies import declarations, pip, pyproject, requirement, setup_call
from envsolve.scanning.dependencies.findings import Findings, Place
from envsolve.scanning.dependencies.layout import PROJECT_FILES, inside, name_of
from envsolve.scanning.dependencies.names import normal

MAX_CONFIG_CHARS = 100_000
_ENTRY_POINT = lazy.compile(r"""(?<![\w-])([\w-]{1,60})["']? ?= ?["']?([\w.]{1,100}):\w""")


def distribution_name(found: Findings, folder: str) -> str | None:
    for file in ("PKG-INFO", *PROJECT_FILES):
        path = inside(folder, file)
        if path is None or path not in found.tree:
            continue
        text = found.tree.text(path)
        if file == "setup.py":
            names = setup_call.names(found, path)
        else:
            section = re.split(r"(?m)^\[(?:project|tool\.poetry|metadata)\]", text)[1:2]
            head = text if file == "PKG-INFO" else "".join(section).partition("\n[")[0]
            names = re.findall(r"(?im)^name *[=:] *[\"']?([\w.-]+)", head)
        if names:
            return normal(names[0])
    return None


def console_scripts(found: Findings) -> dict[str, str]:
    """The module behind each command that installing the repo's packages makes."""
    own = [f for f in found.own.values() if not found.layout.is_side(f"{f}/")]
    paths = (inside(folder, file) for folder in (*own, ".") for file in PROJECT_FILES)
    texts = (found.tree.text(p)[:MAX_CONFIG_CHARS] for p in paths if p and p in found.tree)
    return {name: module for text in texts for name, module in _ENTRY_POINT.findall(text)}


def read_folder(found: Findings, folder: str, place: Place) -> None:
    for file in (*PROJECT_FILES, "pixi.toml", "Pipfile", "PKG-INFO"):
        path = inside(folder, file)
        if path is not None and path in found.tree:
            read_file(found, replace(place, file=path))


def read_file(found: Findings, place: Place) -> None:
    if not found.first_visit(place):
        return
    name = name_of(place.file)
    if name.endswith(".py"):
        setup_call.read_file(found, place)
    elif name == "pkg-info":
        _read_pkg_info(found, place)
    elif len(found.tree.text(place.file)) > MAX_CONFIG_CHARS:
        found.warn(place, f"not read: it is over {MAX_CONFIG_CHARS:,} characters")
    elif name.endswith(".cfg"):
        _read_cfg(found, place)
    else:
        pyproject.read_file(found, place)


def _read_cfg(found: Findings, place: Place) -> None:
    import configparser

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
        declarations.requires_python(found, python, found.locate(place, "python_requires"))
    lists = [(options.get("install_requires", ""), place)]
    if "options.extras_require" in config:
        extras = config["options.extras_require"].items()
        lists += [(value, found.in_extra(place, name)) for name, value in extras]
    for value, where in lists:
        for line in _cfg_list(value):
            declarations.add(found, line, found.locate(where, line))
    for line in _cfg_list(options.get("setup_requires", "")):
        declarations.add_for_build(found, line, found.locate(place, line))


def _cfg_list(value: str) -> list[str]:
    """Split a value into the files after `file:`, else lines, else items between semicolons."""
    if value.strip().startswith("file:"):
        items = value.strip().removeprefix("file:").split(",")
    else:
        # setuptools would split a lone line before its marker too, which nobody means.
        items = re.split(r"\n" if "\n" in value else r";(?![^;'\"]{0,60}['\"])", value)
    return [item.strip() for item in items if item.strip()]


def _read_pkg_info(found: Findings, place: Place) -> None:
    """Read what setup.py gave on the authors' machine. Older sdists keep it in requires.txt."""
    header = found.tree.text(place.file).partition("\n\n")[0]
    for number, line in enumerate(header.split("\n"), 1):
        key, _, value = line.partition(":")
        if key == "Requires-Python":
            declarations.requires_python(found, value, place.at(number))
        elif key == "Requires-Dist":
            extra = re.search(r"\bextra ?==", value)
            here = place.as_optional() if extra else place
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


def is_only_a_list(found: Findings, folder: str) -> bool:
    """Whether uv and Poetry install the folder's dependencies, and not the folder itself."""
    path = inside(folder, "pyproject.toml") or ""
    text = found.tree.text(path) if path in found.tree else ""
    if said := re.search(r"(?m)^package(?:-mode)? *= *(true|false)", text):
        return said[1] == "false"
    built = re.search(r"(?m)^\[(build-system|tool\.poetry)", text)
    return bool(text) and not built and (inside(folder, "setup.py") or "") not in found.tree
