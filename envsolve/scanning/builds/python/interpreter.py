"""Following statements. Where a test cannot be decided, both of its branches are followed."""

import ast
import builtins
import posixpath
import sys
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from envsolve.scanning.builds.python.expressions import Exhausted, Expressions
from envsolve.scanning.builds.python.machine import ENVIRON, declared
from envsolve.scanning.builds.python.model import (
    ROOT,
    UNKNOWN,
    BuildCall,
    Function,
    Module,
    Object,
    Outside,
    Raised,
    Scope,
    Trace,
    items,
    truth,
)
from envsolve.scanning.builds.python.operations import attempt, operate
from envsolve.scanning.builds.sources import SourceFile

MAX_CALL_DEPTH = 12
MAX_ASIDE_STEPS = 1_500  # for a call that may not happen, or is not on the way to a wanted one
_NEVER_LOCAL = frozenset({"torch", "numpy", "setuptools", "distutils", *sys.stdlib_module_names})


def _declares(module: Outside, name: str) -> bool:
    """Tell whether `from MODULE import *` gives a name that matters here."""
    return module.name.endswith("cpp_extension") or bool(declared(f"{module.name}.{name}"))


class _Imported(Struct, eq=False):
    """A name from a module of the repo, which is followed only when the name is used."""

    module: Module
    name: str


class _Leave(Exception):
    """A return, break or continue."""

    def __init__(self, statement: ast.stmt, value: object = None) -> None:
        self.statement = statement
        self.value = value


class ScriptInterpreter(Expressions):
    def __init__(self, trace: Trace, wanted: set[ast.AST]) -> None:
        super().__init__(trace)
        self.wanted = wanted
        self._optional = 0  # how many `try` blocks are open
        self._too_long: set[ast.AST] = set()
        self._modules: dict[str, Scope] = {}
        self._returns: list[list[Any]] = []  # for each open call, what doubtful branches returned

    def load(self, source: SourceFile, name: str) -> None:
        names = {"__file__": f"{ROOT}/{source.path}", "__name__": name}
        scope = self._modules[source.path] = Scope(source, ChainMap(names))
        self.trace.read.add(source.path)
        with suppress(_Leave):
            self.run(self._top_level(source), scope)

    def _top_level(self, source: SourceFile) -> list[ast.stmt]:
        """Return a module's statements, up to the wanted call if that is made on import."""
        body = source.syntax.body if source.syntax else []
        wanted = [node for node in body if node in self.wanted]
        if wanted and not isinstance(wanted[-1], ast.FunctionDef | ast.ClassDef):
            return body[: body.index(wanted[-1]) + 1]
        return body

    def imported(self, source: SourceFile) -> Scope:
        if source.path not in self._modules:
            doubts, self.doubts = self.doubts, ()
            with suppress(Raised):
                self.load(source, source.path)
            self.doubts = doubts
        return self._modules[source.path]

    def invoke(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> Any:
        if len(self._returns) >= MAX_CALL_DEPTH or function.node in self._too_long:
            return UNKNOWN
        limit = self.limit
        if function.node not in self.wanted and (self.wanted or len(self.doubts) > 1):
            self.limit = min(limit, self.steps + MAX_ASIDE_STEPS)
        try:
            return self._invoke(function, args, keywords)
        except Exhausted:
            self._too_long.add(function.node)
            if self.steps > limit:
                raise
            return UNKNOWN
        finally:
            self.limit = limit

    def _invoke(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> Any:
        scope = self._bind(function, [*function.bound, *args], dict(keywords))
        doubtful: list[Any] = []
        self._returns.append(doubtful)
        try:
            if isinstance(function.node, ast.Lambda):
                return self.evaluate(function.node.body, scope)
            self.run(function.node.body, scope)
            value = None
        except _Leave as leave:
            value = leave.value
        except Raised:
            if not doubtful:
                raise
            value = UNKNOWN
        finally:
            self._returns.pop()
        if not doubtful:
            return value
        lists = [found for found in (value, *doubtful) if isinstance(found, list)]
        return [*max(lists, key=len), UNKNOWN] if lists else UNKNOWN

    def _bind(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> Scope:
        spec, scope = function.node.args, function.scope.child()
        positional = [*spec.posonlyargs, *spec.args]
        defaults = dict(zip(reversed(positional), reversed(spec.defaults), strict=False))
        defaults |= {a: d for a, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}
        keywords |= {parameter.arg: arg for parameter, arg in zip(positional, args, strict=False)}
        for parameter in (*positional, *spec.kwonlyargs):
            if parameter.arg in keywords or parameter not in defaults:
                scope.set(parameter.arg, keywords.pop(parameter.arg, UNKNOWN))
            else:
                scope.set(parameter.arg, self.evaluate(defaults[parameter], function.scope))
        if spec.vararg:
            scope.set(spec.vararg.arg, tuple(args[len(positional) :]))
        if spec.kwarg:
            scope.set(spec.kwarg.arg, keywords)
        return scope

    def assign(self, target: ast.expr, value: object, scope: Scope) -> None:
        self.spend(1)
        if isinstance(target, ast.Name):
            scope.set(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            values = items(value)
            if len(values) != len(target.elts):
                values = [UNKNOWN] * len(target.elts)
            for element, item in zip(target.elts, values, strict=True):
                self.assign(element, item, scope)
        elif isinstance(target, ast.Subscript):
            owner, key = self.evaluate(target.value, scope), self.evaluate(target.slice, scope)
            if owner == ENVIRON:
                self.machine.export(key, value)
            elif isinstance(owner, dict | list) and isinstance(key, str | int):
                attempt(owner.__setitem__, key, value)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value, scope)
            if isinstance(owner, Object | BuildCall):
                fields = owner.attributes if isinstance(owner, Object) else owner.arguments
                fields[target.attr] = value

    def run(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        for node in body:
            self.spend(1)
            try:
                self._statement(node, scope)
            except Raised as error:
                error.where = error.where or (scope.source, node)
                if not self._leads_on(node, body):
                    raise
            except _Leave:
                if not self._leads_on(node, body):
                    raise

    def _leads_on(self, node: ast.stmt, body: Sequence[ast.stmt]) -> bool:
        """Tell whether a wanted call comes later in this block."""
        return bool(self.wanted) and not self.wanted.isdisjoint(body[body.index(node) + 1 :])

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Expr():
                self.evaluate(node.value, scope)
            case ast.Assign():
                value = self.evaluate(node.value, scope)
                for target in node.targets:
                    self.assign(target, value, scope)
            case ast.AnnAssign(value=ast.expr() as expression):
                self.assign(node.target, self.evaluate(expression, scope), scope)
            case ast.AugAssign():
                self._augment(node, scope)
            case ast.If():
                self._if(node, scope)
            case ast.For():
                self._for(node, scope)
            case ast.Try():
                self._try(node, scope)
            case ast.With():
                for item in node.items:
                    value = self.evaluate(item.context_expr, scope)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value, scope)
                self.run(node.body, scope)
            case ast.While():
                self._maybe(node, node.body, scope)
            case ast.FunctionDef():
                scope.set(node.name, Function(node, scope))
            case ast.ClassDef():
                self.run(node.body, inner := scope.child())
                scope.set(node.name, Object(dict(inner.names.maps[0])))
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.Global() | ast.Nonlocal():
                scope.shared.update(node.names)
            case ast.Return():
                raise _Leave(node, node.value and self.evaluate(node.value, scope))
            case ast.Break() | ast.Continue():
                raise _Leave(node)
            case ast.Raise() if self.trace.assumed.strict:
                raise Raised
            case ast.Assert() if self.trace.assumed.strict:
                if truth(self.evaluate(node.test, scope)) is False:
                    raise Raised

    def _augment(self, node: ast.AugAssign, scope: Scope) -> None:
        old, new = self.evaluate(node.target, scope), self.evaluate(node.value, scope)
        if isinstance(old, list) and isinstance(node.op, ast.Add):
            old += items(new)
        else:
            self.assign(node.target, operate(node.op, old, new), scope)

    def _if(self, node: ast.If, scope: Scope) -> None:
        decision = truth(self.evaluate(node.test, scope))
        leading = [not self.wanted.isdisjoint(branch) for branch in (node.body, node.orelse)]
        if leading[0] != leading[1]:
            decision = leading[0]
        if decision is not None:
            self.run(node.body if decision else node.orelse, scope)
            return
        # What is assigned last stays, and the branch where something holds is the likelier one.
        negated = isinstance(node.test, ast.UnaryOp)
        for branch in (node.body, node.orelse) if negated else (node.orelse, node.body):
            self._maybe(node, branch, scope)

    def _maybe(self, node: ast.AST, body: list[ast.stmt], scope: Scope) -> None:
        before = dict(names := scope.names.maps[0])
        self.spend(len(before) // 20)
        try:
            with self.doubting(node):
                self.run(body, scope)
        except _Leave as leave:
            if isinstance(leave.statement, ast.Return) and self._returns:
                self._returns[-1].append(leave.value)
        for name, value in names.items():
            if (value is None or isinstance(value, bool)) and before.get(name, value) is not value:
                names[name] = UNKNOWN

    def _for(self, node: ast.For, scope: Scope) -> None:
        for item in items(self.evaluate(node.iter, scope)):
            self.assign(node.target, item, scope)
            if item is UNKNOWN:
                self._maybe(node, node.body, scope)
                continue
            try:
                self.run(node.body, scope)
            except _Leave as leave:
                if isinstance(leave.statement, ast.Return):
                    raise
                if isinstance(leave.statement, ast.Break):
                    return
        if node.orelse:  # a doubtful branch may have left the loop
            self._maybe(node, node.orelse, scope)

    def _try(self, node: ast.Try, scope: Scope) -> None:
        handler = next((h for h in node.handlers if h in self.wanted), None)
        self._optional += 1
        try:
            self.run(node.body, scope)
        except Raised:
            if not node.handlers:
                raise
            handler = handler or node.handlers[-1]
        except _Leave:
            if not handler:
                raise
        finally:
            self._optional -= 1
        self.run([*(handler.body if handler else node.orelse), *node.finalbody], scope)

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
