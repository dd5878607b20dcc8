"""What one source file takes from other modules.

Unlike probe/uses.py, this counts annotations and defaults, since an import has failed on them.
"""

import ast
from collections.abc import Iterable, Iterator

from envsolve.model.project.reach import is_within
from envsolve.probe.uses import dotted
from envsolve.repair.repairers.code import Need, parse


class Uses:
    def __init__(self, text: str) -> None:
        self._tree = parse(text)
        self._aliases: dict[str, str] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._aliases[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom) and not node.level:
                self._aliases |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}

    def names_in(self, module: str) -> set[Need]:
        """Return the names directly in `module`, or in a submodule that it imports from."""
        found = set()
        for node in ast.walk(self._tree):
            if isinstance(node, ast.ImportFrom) and not node.level and node.module:
                if is_within(node.module, module):
                    found |= {Need(node.module, a.name) for a in node.names if a.name != "*"}
            elif isinstance(node, ast.Attribute) and self._full_name(node.value) == module:
                found.add(Need(module, node.attr))
        return {need for need in found if not need.name.startswith("__")}

    def call_with(self, keyword: str, line: int) -> Need | None:
        """Return the imported function or class that is given `keyword` at that line."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Call) and node.lineno <= line <= (node.end_lineno or 0):
                module, _, name = self._full_name(node.func).rpartition(".")
                if module and any(given.arg == keyword for given in node.keywords):
                    return Need(module, name, keyword)
        return None

    def asserted(self, line: int) -> tuple[str, str] | None:
        """Return the module and spec of an `assert module.__version__ == "1.2"` at that line."""
        for node in ast.walk(self._tree):
            test = node.test if isinstance(node, ast.Assert) and node.lineno == line else None
            if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
                module, _, name = self._full_name(test.left).rpartition(".")
                if name == "__version__" and isinstance(test.comparators[0], ast.Constant):
                    return module, f"=={test.comparators[0].value!s}"
        return None

    def depends_on(self, need: Need, *, guarded: bool) -> bool:
        """Tell whether it uses a need. With `guarded`, also under `if`, `try` or `def`."""
        wanted = f"{need.module}.{need.name}".rstrip(".")
        nodes = ast.walk(self._tree) if guarded else _unguarded(self._tree.body)
        if need.keyword:
            calls = (node for node in nodes if isinstance(node, ast.Call))
            calls = (call for call in calls if self._full_name(call.func) == wanted)
            return any(given.arg == need.keyword for call in calls for given in call.keywords)
        return any(is_within(used, wanted) for node in nodes for used in self._used(node))

    def modules_at(self, line: int) -> list[str]:
        """Return the top-level modules whose names that line uses."""
        nodes = list(ast.walk(self._tree))
        names = {node.id for node in nodes if isinstance(node, ast.Name) and node.lineno == line}
        # One name may come from either of two modules, as from a backport for old Pythons.
        imports = (n for n in nodes if isinstance(n, ast.ImportFrom) and not n.level)
        found = {n.module or "" for n in imports if names & {a.asname or a.name for a in n.names}}
        found |= {self._aliases[name] for name in names & self._aliases.keys()}
        return sorted({module.partition(".")[0] for module in found})

    def statement_at(self, line: int) -> str:
        """Return the innermost statement there, in a form that is the same for any layout.

        An import only leads to a fault and a `raise` only reports one, so those give nothing.
        """
        statements = (n for n in ast.walk(self._tree) if isinstance(n, ast.stmt))
        around = [n for n in statements if _first_line(n) <= line <= (n.end_lineno or 0)]
        is_cause = around and not isinstance(around[-1], ast.Import | ast.ImportFrom | ast.Raise)
        return ast.dump(around[-1]) if is_cause else ""

    def has(self, statement: str) -> bool:
        return statement in ast.dump(self._tree)

    def _used(self, node: ast.AST) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom) and not node.level:
            return [f"{node.module}.{alias.name}" for alias in node.names]
        return [self._full_name(node)] if isinstance(node, ast.Attribute) else []

    def _full_name(self, node: ast.AST) -> str:
        """Return `numpy.float` for `np.float`; nothing unless it starts from an imported name."""
        head, dot, rest = dotted(node).partition(".")
        return self._aliases[head] + dot + rest if head in self._aliases else ""


def _first_line(node: ast.stmt) -> int:
    return min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))


def _unguarded(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield all that is sure to run on import, with each function's defaults and annotations."""
    waiting = list(body)
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            waiting += [node.args, *node.decorator_list, *filter(None, [node.returns])]
        elif not isinstance(node, ast.If | ast.IfExp | ast.Try | ast.Lambda):
            waiting += ast.iter_child_nodes(node)
