"""Names and imports. A module of the repo is followed only when something in it is used."""

import ast
import builtins
import posixpath
import sys
from typing import Any

from envsolve.scanning.builds.python.expressions import Expressions
from envsolve.scanning.builds.python.machine import declared
from envsolve.scanning.builds.python.model import UNKNOWN, Module, Outside, Scope
from envsolve.scanning.builds.sources import SourceFile

_NEVER_LOCAL = frozenset({"torch", "numpy", "setuptools", "distutils", *sys.stdlib_module_names})


def _declares(module: Outside, name: str) -> bool:
    """Tell whether `from MODULE import *` gives a name that matters here."""
    return module.name.endswith("cpp_extension") or bool(declared(f"{module.name}.{name}"))


class _Imported:
    def __init__(self, module: Module, name: str) -> None:
        self.module = module
        self.name = name


class Imports(Expressions):
    """The part of `ScriptInterpreter` that resolves names."""

    _optional = 0  # how many `try` blocks are open

    def imported(self, source: SourceFile) -> Scope:
        raise NotImplementedError

    def member(self, module: Module, name: str) -> Any:
        repo, inner = self.trace.repo, posixpath.normpath(f"{module.path}/{name}")
        if f"{inner}.py" in repo or repo.under(inner):
            return Module(inner)
        for path in (f"{module.path}.py", posixpath.normpath(f"{module.path}/__init__.py")):
            if path in repo:
                return self._settle(self.imported(repo[path]).names.get(name, UNKNOWN))
        return UNKNOWN

    def _name(self, node: ast.Name, scope: Scope) -> Any:
        for names in scope.names.maps:
            if node.id in names:
                return self._settle(names[node.id])
        for module in () if hasattr(builtins, node.id) else scope.names.get("*", ()):
            found = self.attribute(module, node.id)
            if found is not UNKNOWN and (isinstance(module, Module) or _declares(module, node.id)):
                return found
        return Outside(node.id)

    def _settle(self, value: object) -> Any:
        """Look up a name that was imported from the repo, now that it is used."""
        return self.member(value.module, value.name) if isinstance(value, _Imported) else value

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                scope.set(alias.asname or name, self._module(name, 0, node, scope))
                continue
            module = self._module(node.module or "", node.level, node, scope)
            if alias.name == "*":
                scope.set("*", (module, *scope.names.get("*", ())))
            elif isinstance(module, Module):
                scope.set(alias.asname or alias.name, _Imported(module, alias.name))
            else:
                scope.set(alias.asname or alias.name, self.attribute(module, alias.name))

    def _module(self, name: str, level: int, node: ast.stmt, scope: Scope) -> Module | Outside:
        repo, path, here = self.trace.repo, name.replace(".", "/"), scope.source.path
        if level:
            return Module(posixpath.normpath(posixpath.join(here, *[".."] * level, path)))
        top = name.partition(".")[0]
        if top not in _NEVER_LOCAL:
            for tail in (f"{path}.py", f"{path}/__init__.py"):
                for found in repo.ending(tail, here):
                    base = found.removesuffix(tail)
                    if here.startswith(base) or f"{base}__init__.py" not in repo:
                        return self._local(base, path, here)
            for base in (posixpath.dirname(here), ""):
                if any(f.endswith(".py") for f in repo.under(posixpath.join(base, path))):
                    return self._local(base, path, here)
        if not self._optional and not self.doubts:
            self.trace.imports.setdefault(top, (here, node.lineno))
        return Outside(name)

    def _local(self, base: str, path: str, importer: str) -> Module:
        near = importer.startswith(posixpath.dirname(base.rstrip("/")))
        if near and not self._optional and not self.doubts:
            self.trace.roots.add(posixpath.normpath(base))
        return Module(posixpath.join(base, path))
