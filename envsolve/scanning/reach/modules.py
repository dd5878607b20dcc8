"""Which file of the repo an import means."""

import ast
import re
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.model.project import Needs
from envsolve.probe.uses import ALWAYS, Import, ModuleCode, dotted
from envsolve.scanning.dependencies.layout import Layout, folder_of, is_under
from envsolve.scanning.dependencies.names import ModuleProviders, Names
from envsolve.scanning.imports import import_of
from envsolve.scanning.reach.paths import path_edits
from envsolve.scanning.tree import MAX_SYNTAX_CHARS, Tree

_MAX_PARSED_CHARS = 12_000_000  # past it, imports are matched by line and names are not read
_IMPORTS_PATH = lazy.compile(r"from sys import .*\bpath")
IMPORTERS = ("import_module", "__import__")
UNNAMED = ("iter_modules", "walk_packages", "spec_from_file_location", "load_source", "run_path")


class Resolved(NamedTuple):
    files: list[str]  # those that the import runs: each package's __init__.py, then the module
    folder: str = ""  # the package that it ends in, if it ends in one
    absent: str = ""  # the path of a module that is not there: it is compiled, or in a submodule


def join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


class Modules:
    """The repo's Python modules, and the distributions that hold the others."""

    def __init__(self, tree: Tree, needs: Needs) -> None:
        self.tree, self.names = tree, Names()
        self.layout = Layout(tree, (clone.path for clone in needs.clones))
        self.children: dict[str, list[str]] = {}  # the Python files in each folder
        self._holders: dict[str, set[str]] = {}  # the folders that hold each module or package
        for path in (*tree.python_files, *(p for p in tree.files if p.endswith(".pyx"))):
            self.children.setdefault(folder_of(path), []).append(path)
            while path != ".":
                name, path = path.rpartition("/")[2].partition(".")[0], folder_of(path)
                self._holders.setdefault(name, set()).add(path)
        held = {folder for folders in self._holders.values() for folder in folders}
        self.empty = tuple(path for path in self.layout.submodules if path not in held)
        self.provider = ModuleProviders(self.names, needs.requirements).of
        self._declared = {
            r.name for r in needs.requirements if r.found != "imported" and not r.optional
        }
        self._installed = {package.path for package in needs.local_packages}
        self._parsed = 0
        self.is_standard = cache(self.names.is_standard)
        self.code = cache(self._read)
        # Each entry's walk passes through much the same files.
        self.path_edits = cache(self._path_edits)
        self.importing_calls = cache(_importing_calls)
        self.first_holder = cache(self._first_holder)

    def is_declared(self, module: str) -> bool:
        return self.provider(module) in self._declared

    def is_heavy(self, module: str) -> bool:
        known = self.names.by_module.get(module)
        return known is None or known.heavy

    def is_package(self, folder: str) -> bool:
        return folder != "." and f"{folder}/__init__.py" in self.tree

    def hides_standard(self, folder: str) -> bool:
        """Whether, on the path, it would hide a module of Python's own from every program."""
        names = (path.rpartition("/")[2] for path in self.children.get(folder, ()))
        return any(name.endswith(".py") and self.is_standard(name[:-3]) for name in names)

    def below(self, root: str, parts: Iterable[str]) -> Resolved:
        """Follow the parts of a dotted name down from the folder `root`."""
        found = Resolved([], root)
        for part in parts:
            path = join(found.folder, part)
            if self.is_package(path):
                found = Resolved([*found.files, f"{path}/__init__.py"], path)
            elif f"{path}.py" in self.tree:
                return Resolved([*found.files, f"{path}.py"])
            elif path in self.layout.folders and path not in self.empty:
                found = Resolved(found.files, path)
            else:
                return Resolved(found.files, absent=path)
        return found

    def exported(self, package: str) -> list[str]:
        """The modules that `import *` loads: those in `__all__`, which may list the folder."""
        text = self.tree.text(f"{package}/__init__.py")
        listed = re.search(r"(?m)^__all__ ?= ?[\[(]([^\])]*)", text)
        files = [path for path in self.children[package] if path.endswith(".py")]
        if not listed or re.search(r"\b(glob|listdir|iter_modules)\(", text):
            return files if listed else []
        names = re.findall(r"""["'](\w+)["']""", listed[1])
        return [path for path in files if path.rpartition("/")[2][:-3] in names]

    def holds(self, root: str, item: Import) -> bool:
        """Whether the import is of a module in `root`. A bare folder hides no installed package."""
        top, *rest = item.module.split(".")
        path = join(root, top)
        if self.is_package(path) or f"{path}.py" in self.tree or f"{path}.pyx" in self.tree:
            return True
        if path not in self.layout.folders or self.is_standard(top):
            return False
        inner = self._holders.get(top, set()) & {path, f"{path}/src"}
        if not (rest or item.names) and f"{path}/{top}.py" in self.tree:
            inner = set()  # `import util` finds util/, not util/util.py
        if not (self.provider(top) or inner):  # kit/ is not the module where there is a kit/kit/
            return root in self._holders.get(top, ()) or any(is_under(s, path) for s in self.empty)
        return any(not self.below(path, [name]).absent for name in rest[:1] or item.names)

    def _first_holder(
        self, path: tuple[str, ...], module: str, names: tuple[str, ...]
    ) -> str | None:
        """Return the first folder on the path that holds the module, whole if any does."""
        item = import_of(module, 0, ALWAYS, names)
        roots = [root for root in path if self.holds(root, item)]
        whole = (root for root in roots if not self.below(root, module.split(".")).absent)
        return next(whole, roots[0]) if len(roots) > 1 else next(iter(roots), None)

    def inside_itself(self, item: Import) -> Import | None:
        """Return the import without its first part, if that is the name of the repo's folder."""
        top, _, rest = item.module.partition(".")
        if item.level or top != self.tree.root.name or top in self._holders or self.provider(top):
            return None
        first = rest.partition(".")[0] or "".join(item.names[:1])
        return item._replace(module=rest) if "." in self._holders.get(first, ()) else None

    def elsewhere(self, item: Import, importer: str) -> str | None:
        """The folder off the known path that holds the module, the nearest to its importer."""
        top = item.module.partition(".")[0]
        if top == "torch" or self.is_standard(top) or self.is_declared(top):
            return None
        roots = [root for root in self._holders.get(top, ()) if self.holds(root, item)]
        if top in self.names.by_module:  # `utils/wandb.py` does not hide the published package
            roots = [r for r in roots if r in (".", "src", "lib") or self.layout.is_project(r)]
            roots = [r for r in roots if join(r, f"{top}.py") != importer]
        rest = item.module.split(".")

        def rank(root: str) -> tuple[object, ...]:
            whole = not self.below(root, rest).absent
            near = -shared(root, importer), root not in self._installed
            return not whole, near, self.is_package(root), root.count("/"), root

        return min(roots, key=rank, default=None)

    def _read(self, path: str, main: bool) -> ModuleCode | list[Import]:
        """Return what a file imports and uses, or only its imports if it does not parse."""
        text = self.tree.text(path)
        self._parsed += len(text)
        small = len(text) <= MAX_SYNTAX_CHARS and self._parsed <= _MAX_PARSED_CHARS
        if small and "import" in text and (syntax := self.tree.syntax(path)):
            try:
                return ModuleCode(syntax, main=main)
            except RecursionError:
                pass
        return self.tree.imports(path)

    def _path_edits(self, file: str, cwd: str) -> tuple[tuple[int, str | None], ...]:
        text = self.tree.text(file)
        edits = "sys.path" in text or "addsitedir" in text or _IMPORTS_PATH.search(text)
        syntax = self.tree.syntax(file) if edits else None
        try:
            return tuple(path_edits(syntax, file, cwd)) if syntax else ()
        except RecursionError:
            return ((0, None),)


def _importing_calls(code: ModuleCode) -> list[tuple[ast.Call, int]]:
    """Return the calls that may import by name, each with its certainty."""
    functions = (*IMPORTERS, *UNNAMED, "hub.load")
    return [pair for pair in code.calls if dotted(pair[0].func).endswith(functions)]


def shared(one: str, other: str) -> int:
    """How many leading folders two paths have in common."""
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
