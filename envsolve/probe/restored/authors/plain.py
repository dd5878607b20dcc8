"""What the syntax alone shows to be no tensor or array. Such code runs at full speed."""

import ast
from typing import Any, Dict, Iterator, List, Set

_FUNCTIONS = {"len", "int", "float", "str", "bool", "ord", "range", "list", "tuple", "dict", "set"}
_METHODS = {"item", "numel", "dim", "format", "join", "strip", "time", "tolist", "count", "index"}
_TEXT = {"Str", "Bytes", "JoinedStr"}
_CONTAINERS = {"List", "Tuple", "Dict", "Set", "ListComp", "DictComp", "SetComp", "GeneratorExp"}
_NUMBA = {"jit", "njit", "autojit", "vectorize", "guvectorize", "stencil", "cfunc", "jitclass"}
_NOTHING = object()


def _literal(node: Any) -> Any:
    """Python 3.6 has a class of node for each kind of constant."""
    if type(node).__name__ in ("Constant", "Num", "Str", "Bytes", "NameConstant", "Ellipsis"):
        return ast.literal_eval(node) if node._fields else ...
    return _NOTHING


class PlainValues:
    """For one function, or for the top of a module."""

    def __init__(self, scope: ast.AST) -> None:
        """A name is plain if all that is ever assigned to it is."""
        self.names: Set[str] = set()
        if isinstance(scope, ast.Module):
            return  # any function may change a global
        values: Dict[ast.AST, List[ast.AST]] = {}
        stored: Dict[str, List[ast.AST]] = {}
        for node in ast.walk(scope):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                stored.setdefault(node.id, []).append(node)
            elif isinstance(node, (ast.arg, ast.Global, ast.Nonlocal)):
                for name in getattr(node, "names", None) or [vars(node)["arg"]]:
                    stored.setdefault(name, []).append(node)
            values.update(_assigned(node))
        self.names = {name for name, nodes in stored.items() if all(n in values for n in nodes)}
        doubtful = self.names
        while doubtful:
            doubtful = {
                name
                for name in self.names
                if not all(self.are(*values[node]) for node in stored[name])
            }
            self.names = self.names - doubtful

    def are(self, *nodes: Any) -> bool:
        """Whether an operator on these involves no tensor."""
        is_text = (type(n).__name__ in _TEXT or isinstance(_literal(n), str) for n in nodes)
        return any(is_text) or all(map(self._is_plain, nodes))

    def _is_plain(self, node: Any) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self.names
        if isinstance(node, ast.BinOp):
            return self.are(node.left, node.right)
        if isinstance(node, ast.UnaryOp):
            return self._is_plain(node.operand)
        if isinstance(node, ast.Call):
            called = getattr(node.func, "attr", "")
            is_size = called == "size" and bool(node.args)
            return is_size or called in _METHODS or getattr(node.func, "id", "") in _FUNCTIONS
        if isinstance(node, ast.Subscript):
            return getattr(node.value, "attr", "") == "shape"
        return type(node).__name__ in _CONTAINERS or _literal(node) is not _NOTHING

    def compares_as_ever(self, node: Any) -> bool:
        """Whether every dtype holds the value as it is."""
        value = _literal(node)
        return value is None or (isinstance(value, int) and 0 <= value < 128)

    def is_computed(self, call: ast.Call) -> bool:
        return any(isinstance(argument, ast.Starred) for argument in call.args)

    def may_index_otherwise(self, node: ast.Subscript) -> bool:
        """Whether a tensor may be its index, or a scalar's value may be read or written."""
        index: Any = node.slice
        index = index.value if type(index).__name__ == "Index" else index
        if self._is_plain(node) or self._is_plain(node.value) or isinstance(_literal(index), str):
            return False
        if isinstance(node.ctx, ast.Store) or (
            _literal(index),
            getattr(node.value, "attr", ""),
        ) == (0, "data"):
            return True
        parts = getattr(index, "elts", None) or getattr(index, "dims", None) or [index]
        parts = [part.value if type(part).__name__ == "Index" else part for part in parts]
        is_list = (type(part).__name__ in _CONTAINERS for part in parts)
        return any(is_list) or not all(isinstance(p, ast.Slice) or self._is_plain(p) for p in parts)


def _assigned(node: Any) -> Dict[ast.AST, List[ast.AST]]:
    """Each name that the node assigns to, with what its value is made of."""
    if isinstance(node, ast.Assign):
        return {target: [node.value] for target in node.targets}
    if isinstance(node, ast.AugAssign):
        return {node.target: [node.value]}
    if isinstance(node, (ast.For, ast.comprehension)):
        called = getattr(getattr(node.iter, "func", None), "id", "")
        if called == "range":
            return {node.target: []}
        if called == "enumerate" and isinstance(node.target, ast.Tuple):
            return {node.target.elts[0]: []}
    return {}


def is_for_numba(nodes: List[ast.AST]) -> Iterator[ast.AST]:
    """Yield the functions that Numba's decorators are applied to, in either spelling."""
    modules = (getattr(n, "module", None) or getattr(n, "name", "") for n in nodes)
    if not any(str(module).partition(".")[0] == "numba" for module in modules):
        return
    calls = [n for n in nodes if isinstance(n, ast.Call) and _names_numba(n.func)]
    given = {getattr(argument, "id", "") for call in calls for argument in call.args}
    for node in nodes:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and (
            node.name in given or any(map(_names_numba, node.decorator_list))
        ):
            yield from (inner for inner in ast.walk(node) if isinstance(inner, ast.FunctionDef))


def _names_numba(node: Any) -> bool:
    if isinstance(node, ast.Call):
        return _names_numba(node.func)
    return getattr(node, "attr", getattr(node, "id", "")) in _NUMBA
