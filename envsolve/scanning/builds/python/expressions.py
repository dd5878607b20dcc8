"""The value of an expression, as far as it can be told."""

import ast
import operator
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from packaging.version import Version

from envsolve.scanning.builds.python import operations
from envsolve.scanning.builds.python.machine import DECLARATIONS, ENVIRON, Machine, Output, declared
from envsolve.scanning.builds.python.model import (
    UNKNOWN,
    BuildCall,
    Function,
    Method,
    Module,
    Object,
    Outside,
    Raised,
    Scope,
    ScriptPlace,
    Text,
    Trace,
    items,
    leaves,
    size,
    truth,
)
from envsolve.scanning.builds.python.operations import attempt, operate, pure

MAX_STEPS = 100_000
_FIELDS = frozenset(
    {"parent", "parents", "name", "stem", "suffix", "parts", "major", "minor", "release"}
)
_SIZED = (str, list, tuple, dict)


class Exhausted(Exception):
    """The script is too long a computation to follow."""


class Expressions:
    """The part of `ScriptInterpreter` that evaluates."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.machine = Machine(trace)
        self.doubts: tuple[ast.AST, ...] = ()
        self.steps = 0
        self.limit = MAX_STEPS

    def invoke(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def member(self, module: Module, name: str) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: object, scope: Scope) -> None:
        raise NotImplementedError

    @contextmanager
    def doubting(self, node: ast.AST) -> Iterator[None]:
        """Follow a branch that may not be taken, whose failure therefore proves nothing."""
        before = self.doubts
        self.doubts = (*before, node)
        try:
            yield
        except Raised:
            pass
        finally:
            self.doubts = before

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.limit:
            raise Exhausted

    def evaluate(self, node: ast.expr, scope: Scope) -> Any:
        handler = getattr(self, "_" + type(node).__name__.lower(), None)
        value = handler(node, scope) if handler else UNKNOWN
        self.spend(1 + len(value) // 100 if isinstance(value, _SIZED) else 1)
        return self.mark(value, ScriptPlace(scope.source, node)) if type(value) is str else value

    def mark(self, value: str, place: ScriptPlace, *parts: object) -> Text:
        text = Text(value)
        text.place = place
        text.doubts = self.doubts
        for part in parts:
            if isinstance(part, Text) and len(part.doubts) > len(text.doubts):
                text.doubts = part.doubts
        return text

    def _constant(self, node: ast.Constant, _: Scope) -> Any:
        return node.value

    def _list(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> list[Any]:
        return self._spread(node.elts, scope)

    def _tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        return tuple(self._list(node, scope))

    def _set(self, node: ast.Set, scope: Scope) -> Any:
        return pure(set, self._list(node, scope))

    def _spread(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += items(self.evaluate(node.value, scope))
            else:
                values.append(self.evaluate(node, scope))
        return values

    def _dict(self, node: ast.Dict, scope: Scope) -> Any:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            found = self.evaluate(value, scope)
            if key is not None:
                name = self.evaluate(key, scope)
                result[name if isinstance(name, str | int) else UNKNOWN] = found
            else:
                result |= found if isinstance(found, dict) else {UNKNOWN: UNKNOWN}
        return result

    def _joinedstr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        parts = [self.evaluate(part, scope) for part in node.values]
        text = pure("".join, parts)
        return text if text is UNKNOWN else self.mark(text, ScriptPlace(scope.source, node), *parts)

    def _formattedvalue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        value = self.evaluate(node.value, scope)
        if node.format_spec or node.conversion not in (-1, ord("s")):
            return UNKNOWN
        return value if isinstance(value, str) else pure(str, value)

    def _lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return Function(node, scope)

    def _namedexpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        self.assign(node.target, value := self.evaluate(node.value, scope), scope)
        return value

    def _binop(self, node: ast.BinOp, scope: Scope) -> Any:
        left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
        value = operate(node.op, left, right)
        if type(value) is str:
            return self.mark(value, ScriptPlace(scope.source, node), left, right)
        return value

    def _unaryop(self, node: ast.UnaryOp, scope: Scope) -> Any:
        value = self.evaluate(node.operand, scope)
        if isinstance(node.op, ast.Not):
            return UNKNOWN if truth(value) is None else not value
        return pure(operator.neg, value) if isinstance(node.op, ast.USub) else UNKNOWN

    def _boolop(self, node: ast.BoolOp, scope: Scope) -> Any:
        decisive, undecided = isinstance(node.op, ast.Or), False
        for operand in node.values:
            value = self.evaluate(operand, scope)
            if truth(value) is decisive:
                return decisive if undecided else value
            undecided |= truth(value) is None
        return UNKNOWN if undecided else value

    def _compare(self, node: ast.Compare, scope: Scope) -> Any:
        left = self.evaluate(node.left, scope)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand, scope)
            if right is self.machine.argv and isinstance(left, str):
                self.trace.options.append(str(left))
            if right == ENVIRON:
                self.machine.variable(left, ScriptPlace(scope.source, node))
                right = self.machine.environ
            result = operate(op, left, right)
            if result is not True:
                return result
            left = right
        return True

    def _ifexp(self, node: ast.IfExp, scope: Scope) -> Any:
        decision = truth(self.evaluate(node.test, scope))
        if decision is not None:
            return self.evaluate(node.body if decision else node.orelse, scope)
        value = UNKNOWN
        with self.doubting(node):
            value = self.evaluate(node.body, scope) or self.evaluate(node.orelse, scope)
        return value if isinstance(value, Text | list | dict | Outside | BuildCall) else UNKNOWN

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp, scope: Scope) -> Any:
        inner = scope.child()
        return [self.evaluate(node.elt, inner) for _ in self._rounds(node.generators, inner)]

    _generatorexp = _setcomp = _listcomp

    def _dictcomp(self, node: ast.DictComp, scope: Scope) -> Any:
        inner = scope.child()
        rounds = self._rounds(node.generators, inner)
        return pure(
            dict, [[self.evaluate(n, inner) for n in (node.key, node.value)] for _ in rounds]
        )

    def _rounds(self, generators: list[ast.comprehension], scope: Scope) -> Iterator[None]:
        if not generators:
            yield
            return
        for item in items(self.evaluate(generators[0].iter, scope)):
            self.assign(generators[0].target, item, scope)
            if False not in [truth(self.evaluate(test, scope)) for test in generators[0].ifs]:
                yield from self._rounds(generators[1:], scope)

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        owner = self.evaluate(node.value, scope)
        if isinstance(node.slice, ast.Slice):
            bounds = (node.slice.lower, node.slice.upper, node.slice.step)
            key = slice(*(bound and self.evaluate(bound, scope) for bound in bounds))
        elif size(key := self.evaluate(node.slice, scope)) is None:
            return UNKNOWN
        if owner == ENVIRON:
            return self.machine.variable(key, ScriptPlace(scope.source, node), UNKNOWN)
        return attempt(operator.getitem, owner, key)

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self.attribute(self.evaluate(node.value, scope), node.attr)

    def attribute(self, owner: object, name: str) -> Any:
        if isinstance(owner, Outside):
            return UNKNOWN if owner is UNKNOWN else self.machine.value(f"{owner.name}.{name}")
        if isinstance(owner, Module):
            return self.member(owner, name)
        if isinstance(owner, BuildCall):
            return owner.arguments.get(name, UNKNOWN)
        if isinstance(owner, Object):
            value = owner.attributes.get(name, UNKNOWN)
            if isinstance(value, Function) and _takes_self(value.node):
                return Function(value.node, value.scope, (owner,))
            return value
        if isinstance(owner, PurePosixPath | Version) and name in _FIELDS:
            value = getattr(owner, name, UNKNOWN)
            return list(owner.parents) if name == "parents" and hasattr(owner, "parents") else value
        plain = (*_SIZED, set, PurePosixPath, re.Match)
        return Method(owner, name) if isinstance(owner, plain) else UNKNOWN

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        function = self.evaluate(node.func, scope)
        args = self._spread(node.args, scope)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg:
                keywords[keyword.arg] = value
            else:
                known = isinstance(value, dict) and all(isinstance(key, str) for key in value)
                keywords |= value if known else {"**": UNKNOWN}
        return self.apply(function, args, keywords, ScriptPlace(scope.source, node))

    def apply(
        self, function: object, args: list[Any], keywords: dict[str, Any], place: ScriptPlace
    ) -> Any:
        if isinstance(function, Function):
            return self.invoke(function, args, keywords)
        if isinstance(function, Output):
            return str(function)
        if isinstance(function, Object) and function.arguments is None:
            instance = Object(dict(function.attributes), (*args, *keywords.values()))
            self.apply(self.attribute(instance, "__init__"), args, keywords, place)
            return instance
        if isinstance(function, Method):
            return self._method(function, args, keywords, place)
        if isinstance(function, Outside):
            return self._outside(function.name, args, keywords, place)
        return UNKNOWN

    def _method(
        self, method: Method, args: list[Any], keywords: dict[str, Any], place: ScriptPlace
    ) -> Any:
        owner, name = method.owner, method.name
        if isinstance(owner, PurePosixPath):
            self.spend(100 if name in ("glob", "rglob", "iterdir") else 0)
            if (answer := self.machine.path_method(owner, name, args)) is not None:
                return answer
        value = operations.call_method(owner, name, args, keywords)
        if isinstance(owner, Text) and name == "split" and isinstance(value, list):
            return [self.mark(piece, owner.place, owner) for piece in value]
        return self.mark(value, place, owner, *args) if type(value) is str else value

    def _outside(
        self, name: str, args: list[Any], keywords: dict[str, Any], place: ScriptPlace
    ) -> Any:
        if kind := declared(name):
            arguments = dict(zip(DECLARATIONS[kind], args, strict=False)) | keywords
            self.trace.calls.append(call := BuildCall(kind, arguments, place, self.doubts))
            return UNKNOWN if kind.startswith("load") else call
        if name in ("map", "filter") and len(args) == 2:
            pairs = [(x, self.apply(args[0], [x], {}, place)) for x in items(args[1])]
            if name == "map":
                return [result for _, result in pairs]
            return [item for item, result in pairs if truth(result) is not False]
        if name == "getattr" and len(args) > 1 and isinstance(args[1], str):
            return self.attribute(args[0], args[1])
        if name in ("types.SimpleNamespace", "argparse.Namespace"):
            return Object(keywords, ())
        if name.endswith(".cythonize") and args:
            return [made for given in leaves(args[0]) for made in self._cythonized(given, place)]
        if name in operations.STRUCTURAL:
            return attempt(operations.STRUCTURAL[name], *args, **keywords)
        if name in operations.PURE:
            return pure(operations.PURE[name], *args, **keywords)
        self.spend(100 if name.startswith(("glob.", "os.listdir", "os.walk")) else 0)
        return self.machine.call(name, args, keywords, place)

    def _cythonized(self, given: object, place: ScriptPlace) -> list[Any]:
        """Return a module for each file that a pattern matches, named by its package."""
        if not isinstance(given, str | PurePosixPath):
            return [given]
        made = []
        for path in items(self.machine.call("glob.glob", [given], {}, place)):
            module = PurePosixPath(self.trace.relative(path)).with_suffix("")
            tops = (p for p in module.parents if f"{p}/__init__.py" not in self.trace.repo)
            name = ".".join(module.relative_to(next(tops, ".")).parts)
            made.append(self._outside("setuptools.Extension", [name, [path]], {}, place))
        return made


def _takes_self(node: ast.FunctionDef | ast.Lambda) -> bool:
    decorators = getattr(node, "decorator_list", [])
    return not any(getattr(decorator, "id", "") == "staticmethod" for decorator in decorators)
