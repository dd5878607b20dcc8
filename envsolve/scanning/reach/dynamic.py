"""Imports that are made by a name in a string: importlib, plugin folders and config files."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.model.project import Evidence, Start
from envsolve.probe.uses import dotted
from envsolve.scanning.dependencies.layout import is_under
from envsolve.scanning.reach.modules import Modules

# Libraries that import what a config file names.
REGISTRIES = ("hydra", "mmcv", "mmengine", "gin", "jsonargparse")
_IMPORTERS = ("import_module", "__import__")
_UNNAMED = ("iter_modules", "walk_packages", "spec_from_file_location", "load_source", "run_path")
_CONFIG = lazy.compile(r"(?:^|.*/)(?:configs?|confs?|cfgs?|options)/.*\.py|.*\.ya?ml")
_DOTTED = r"[A-Za-z_]\w{0,80}(?:\.[A-Za-z_]\w{0,80}){1,12}"
_IN_YAML = lazy.compile(rf"(?m)(?:(target_?|class_path)|\w): {{1,9}}[\"']?({_DOTTED})[\"']? *$")
_IN_PYTHON = lazy.compile(rf"()[\"']({_DOTTED}|(?:\w{{1,80}}/){{2,6}})[\"']")
_MAX_CONFIGS = 2_000


class ModuleName(NamedTuple):
    text: str  # the module's name, or as much of its start as is written out
    whole: bool


def imported_by(call: ast.Call) -> ModuleName | None:
    """Return what a call of importlib or its like imports; None for any other call."""
    function = dotted(call.func).rpartition(".")[2]
    if function in _UNNAMED:
        return ModuleName("", False)
    if function not in _IMPORTERS or not call.args:
        return None
    found = _start_of(call.args[0])
    if found.text.startswith(".") and len(call.args) + len(call.keywords) > 1:
        package = _start_of([*call.args, *(word.value for word in call.keywords)][1])
        found = ModuleName(package.text + found.text, found.whole) if package.whole else found
    return found if re.fullmatch(r"[\w.]+", found.text) else ModuleName("", False)


def local_hub(modules: Modules, call: ast.Call, folder: str) -> str | None:
    """The hubconf.py that `torch.hub.load` runs, where it is given a folder of the repo."""
    if not (call.args and dotted(call.func).endswith("hub.load")):
        return None
    written = _start_of(call.args[0])
    return modules.layout.find(folder, f"{written.text}/hubconf.py") if written.whole else None


def _start_of(node: ast.expr) -> ModuleName:
    match node:
        case ast.Constant(str(text)):
            return ModuleName(text, True)
        case (
            ast.JoinedStr([first, *_]) | ast.BinOp(first) | ast.Call(ast.Attribute(first, "format"))
        ):
            return ModuleName(re.split(r"[%{]", _start_of(first).text)[0], False)
    return ModuleName("", False)


def configs(modules: Modules, start: Start) -> list[str]:
    found = (path for path in modules.tree.files if _CONFIG.fullmatch(path))
    own = (p for p in found if is_under(p, start.folder) and not modules.layout.is_vendored(p))
    return list(own)[:_MAX_CONFIGS]


def named(modules: Modules, paths: Iterable[str]) -> Iterator[tuple[str, Evidence, bool]]:
    """Each dotted name in the files, and whether it is surely an import's."""
    seen = set()
    for path in filter(None, paths):
        text, line, position = modules.tree.text(path), 1, 0
        for match in (_IN_PYTHON if path.endswith(".py") else _IN_YAML).finditer(text):
            line, position = line + text.count("\n", position, match.start()), match.start()
            if (name := match[2].strip("/").replace("/", ".")) not in seen:
                seen.add(name)
                yield name, Evidence(path, line), bool(match[1])
