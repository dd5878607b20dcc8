"""Sends the names and operators that changed through the era of their line.

`a / b` becomes `ERA.op_truediv(a, b)`, and `x.view` becomes `ERA.attribute(x, "view")`. Every node
keeps its position, so tracebacks and debuggers show the file as it is.
"""

import ast
import builtins
import copy
from typing import Any, Dict, List, Set

from . import eras
from .plain import PlainValues, is_for_numba

_OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "LShift": "lshift",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
    "USub": "neg",
    "Invert": "invert",
}
_NEVER_RUN = ("annotation", "returns", "pattern", "type_params")


def rewrite(tree: ast.Module, numbers: bytes) -> bool:
    """`numbers` holds the era of each line. Return whether anything was changed."""
    rewriter = _Rewriter(tree, numbers)
    rewriter.visit(tree)
    # torch.compile follows a global, and no builtin but Python's own.
    is_future = (getattr(node, "module", "") == "__future__" for node in tree.body)
    start = sum(is_future) + (ast.get_docstring(tree, clean=False) is not None)
    for name in map(eras.builtin, sorted(rewriter.used)):
        tree.body.insert(start, _parsed(f"{name} = {name}", tree.body[start]))
    return bool(rewriter.used)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module, numbers: bytes) -> None:
        self.numbers = numbers
        self.used: Set[int] = set()
        self.names = {
            number: {_spelt(name) for row in eras.ERAS[number].rows() for name in row[3]}
            for number in {0, *numbers}
        }
        nodes = list(ast.walk(tree))
        aliases = (a for node in nodes if isinstance(node, ast.ImportFrom) for a in node.names)
        rows = [row for era in eras.ERAS for row in era.rows()]
        self.imported = {name: name for row in rows if row[0] == "builtins" for name in row[3]}
        self.imported.update((alias.asname or alias.name, alias.name) for alias in aliases)
        self.results = {name for row in rows if row[1] == "result" for name in row[3]}
        self.dropped: Any = None
        self.for_numba = set(is_for_numba(nodes))
        self.plain = PlainValues(tree)

    def _era(self, node: Any) -> int:
        return self.numbers[node.lineno - 1] if node.lineno <= len(self.numbers) else 0

    def _has(self, node: ast.AST, name: str) -> bool:
        return name in self.names[self._era(node)] and node is not self.dropped

    def _call(self, node: Any, function: str, *arguments: Any) -> Any:
        """A call of the era's `function` in place of `node`. A string stands for itself."""
        self.used.add(self._era(node))
        given = ", ".join(repr(a) if isinstance(a, str) else "_" for a in arguments)
        call = _parsed(f"{eras.builtin(self._era(node))}.{function}({given})", node).value
        call.args = [new if isinstance(a, str) else a for a, new in zip(arguments, call.args)]
        return call

    def _operator(self, node: Any, op: ast.AST, *operands: ast.AST, prefix: str = "") -> str:
        """The era's function for the operator, if it has one and it may matter."""
        name = f"__{prefix}{_OPERATORS.get(type(op).__name__)}__"
        matters = self._has(node, name) and not self.plain.are(*operands)
        return eras.of_operator(name) if matters else ""

    def generic_visit(self, node: Any) -> Any:
        kept = {name: vars(node).pop(name) for name in _NEVER_RUN if name in vars(node)}
        super().generic_visit(node)
        vars(node).update(kept)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if node in self.for_numba:  # Numba compiles the bytecode, and knows none of this
            return node
        outer, self.plain = self.plain, PlainValues(node)
        self.generic_visit(node)
        self.plain = outer
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if getattr(node.value, "attr", "") == "data" and self._has(node, f"data.{node.attr}"):
            return self._call(node, "of_data", self.visit(vars(node.value)["value"]), node.attr)
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and self._has(node, node.attr):
            return self._call(node, "attribute", node.value, node.attr)
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        is_starred = "*" in self.imported and not hasattr(builtins, node.id)
        name = self.imported.get(node.id, node.id if is_starred else "")
        if isinstance(node.ctx, ast.Load) and self._has(node, name):
            return self._call(node, "named", node, name)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        is_lookup = getattr(node.func, "id", "") == "getattr" and not node.keywords
        if is_lookup and self.names[self._era(node)] and not self.plain.is_computed(node):
            return self._call(node, "getattr", *node.args)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        function = self._operator(node, node.op, node.left, node.right)
        self.generic_visit(node)
        return self._call(node, function, node.left, node.right) if function else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        function = self._operator(node, node.op, node.operand)
        self.generic_visit(node)
        return self._call(node, function, node.operand) if function else node

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands = (node.left, *node.comparators)
        is_safe = len(operands) > 2 or any(map(self.plain.compares_as_ever, operands))
        function = "" if is_safe else self._operator(node, node.ops[0], *operands)
        self.generic_visit(node)
        return self._call(node, function, node.left, *node.comparators) if function else node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        name = "__getitem__" if isinstance(node.ctx, ast.Load) else "__setitem__"
        matters = self._has(node, name) and self.plain.may_index_otherwise(node)
        self.generic_visit(node)
        if matters and not isinstance(node.ctx, ast.Del):
            node.value = self._call(node, "items", node.value)
        return node

    def visit_Expr(self, node: ast.Expr) -> Any:
        """A change to a call's result alone does not matter where that is dropped."""
        called = getattr(node.value, "func", None)
        if getattr(called, "attr", getattr(called, "id", "")) in self.results:
            self.dropped = called
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        """`a[f()] /= b` becomes `_ = f(); a[_] = ERA.op_itruediv(a[_], b); del _`."""
        function = self._operator(node, node.op, node.target, node.value, prefix="i")
        if not function:
            return self.generic_visit(node)
        calls: Dict[str, ast.AST] = {}
        target = _Hoisting(calls).visit(node.target)
        read = copy.deepcopy(target)
        read.ctx = ast.Load()
        steps: List[Any] = []
        for name, call in calls.items():
            steps.append(_parsed(f"{name} = _", node))
            steps[-1].value = self.visit(call)
        value = self.visit(node.value)
        assignment = _parsed("_ = _", node)
        assignment.targets = [self.visit(target)]
        assignment.value = self._call(node, function, self.visit(read), value)
        if isinstance(target, ast.Name) and isinstance(node.op, ast.Add):
            # Python appends to a string in place, which spares a loop quadratic time.
            choice = _parsed(f"if {target.id}.__class__ is ''.__class__: pass", node)
            node.value = copy.deepcopy(value)
            choice.body, choice.orelse = [node], [assignment]
            return choice
        return [*steps, assignment, *(_parsed(f"del {name}", node) for name in calls)]


class _Hoisting(ast.NodeTransformer):
    """Takes the calls out of an assignment's target, so that reading it twice does no harm."""

    def __init__(self, calls: Dict[str, ast.AST]) -> None:
        self.calls = calls

    def visit_Call(self, node: ast.AST) -> Any:
        name = f"__envsolve_call_{len(self.calls)}__"
        self.calls[name] = node
        return _parsed(name, node).value

    visit_ListComp = visit_Await = visit_Yield = visit_Call


def _spelt(name: str) -> str:
    """`view` for `Tensor.view`, and `data.resize_` for `Tensor.data.resize_`."""
    return name[name.index(".data.") + 1 :] if ".data." in name else name.rpartition(".")[2]


def _parsed(statement: str, at: ast.AST) -> Any:
    tree = ast.parse(statement).body[0]
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return tree
