"""The arguments of `setup()`, as far as a syntax tree shows them."""

import ast
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_MAX_DEPTH = 12
_MAX_KEYS = 40
_MAX_TEXTS_OF_A_KEY = 200  # many keys may share one long list


class Text(NamedTuple):
    value: str
    line: int
    conditional: bool  # added under an `if`


class SetupScript:
    def __init__(self, module: ast.Module) -> None:
        self._values: dict[str, list[tuple[ast.AST, bool]]] = {}
        self._arguments: dict[str, ast.AST] = {}
        pending: list[tuple[ast.AST, bool]] = [(module, False)]
        while pending:
            node, conditional = pending.pop()
            self._note(node, conditional)
            conditional |= isinstance(node, ast.If) and not _is_main_test(node.test)
            pending += [(child, conditional) for child in ast.iter_child_nodes(node)][::-1]

    def _note(self, node: ast.AST, conditional: bool) -> None:
        def bind(target: ast.AST, value: ast.AST) -> None:
            if isinstance(target, ast.Name):
                self._values.setdefault(target.id, []).append((value, conditional))

        match node:
            case ast.Assign(targets=[target, *_], value=value) | ast.AugAssign(target, _, value):
                bind(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                bind(target, value)
            case ast.withitem(context_expr=value, optional_vars=ast.expr() as target):
                bind(target, value)
            case ast.For(target=target, iter=value):
                bind(target, value)
            case ast.FunctionDef(name=name):
                self._values.setdefault(name, []).append((node, False))
            case ast.Call(func=ast.Attribute(value=target, attr="append" | "extend"), args=[value]):
                bind(target, value)
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                self._arguments |= self._keywords(node)

    def _keywords(self, node: ast.AST, depth: int = 0) -> dict[str, ast.AST]:
        """The entries of a call or a dict, also where a variable holds it."""
        entries: dict[str, ast.AST] = {}
        if isinstance(node, ast.Name) and depth < 3:
            for value, _ in self._values.get(node.id, ())[:1]:
                entries |= self._keywords(value, depth + 1)
        elif isinstance(node, ast.Call):
            entries = {k.arg: k.value for k in node.keywords if k.arg}
            for spread in [k.value for k in node.keywords if not k.arg][:3]:
                entries |= self._keywords(spread, depth + 1)
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            entries = {str(k.value): v for k, v in pairs if isinstance(k, ast.Constant)}
        return entries

    def texts(self, argument: str) -> list[Text]:
        """The strings that `argument` is made of, and the names of text files read to make it."""
        node = self._arguments.get(argument)
        return list(self._texts(node, False, False, set(), 0)) if node else []

    def texts_by_key(self, argument: str) -> dict[str, list[Text]]:
        """The same for each entry of an `argument` that is a dict."""
        node = self._arguments.get(argument)
        entries = list(self._keywords(node).items())[:_MAX_KEYS] if node else []
        return {
            key: list(islice(self._texts(value, False, False, set(), 0), _MAX_TEXTS_OF_A_KEY))
            for key, value in entries
        }

    def _texts(
        self, node: ast.AST, conditional: bool, files_only: bool, seen: set[str], depth: int
    ) -> Iterator[Text]:
        parts: list[tuple[ast.AST, bool]] = []
        match node:
            case ast.Constant(value=str(value)):
                if not files_only or value.endswith((".txt", ".in")):
                    yield Text(value, node.lineno, conditional)
            case ast.Name(id=name):
                if name not in seen:
                    seen.add(name)
                    parts = self._values.get(name, [])
            case ast.IfExp(body=body, orelse=orelse):
                parts = [(body, True), (orelse, True)]
            case ast.Dict(values=values):
                parts = [(value, False) for value in values]
            case ast.Call(func=ast.Name(id="dict" | "list" | "sorted" | "tuple")):
                parts = [(child, False) for child in (*node.args, *node.keywords)]
            case ast.Call(func=ast.Name() as function, args=[]):
                parts = [(function, False)]
            case ast.Call(func=ast.Name(), args=[ast.Constant() as file, *_]):
                files_only, parts = True, [(file, False)]  # not the function's default file
            case ast.Call(func=ast.Attribute(value=ast.Constant() as text, attr="split")):
                parts = [(text, False)]
            case ast.FunctionDef():
                returns = (n.value for n in ast.walk(node) if isinstance(n, ast.Return))
                parts = [(value, False) for value in (*returns, *node.args.defaults) if value]
            case _:
                plain = ast.List | ast.Tuple | ast.Set | ast.Starred | ast.keyword
                files_only |= not (isinstance(node, plain) or _joins_lists(node))
                parts = [(child, False) for child in ast.iter_child_nodes(node)]
        if depth < _MAX_DEPTH:
            for part, guarded in parts:
                yield from self._texts(part, conditional or guarded, files_only, seen, depth + 1)


def _joins_lists(node: ast.AST) -> bool:
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)):
        return False
    return not isinstance(node.left, ast.Constant) and not isinstance(node.right, ast.Constant)


def _is_main_test(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and getattr(test.left, "id", "") == "__name__"
