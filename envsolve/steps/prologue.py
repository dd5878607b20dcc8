"""Running a script's imports, and what prepares them, without its body. Written by envsolve."""

import ast
import re
from typing import Any, Callable, Dict, List, Optional, Set

from .uses import Code, dotted, running, swallows

# The calls that may run. They work out paths and versions, or tell imports where to look.
_HARMLESS = re.compile(
    r"((\w*\.)?(path|osp|op)\.)?((dir|base)name|(abs|real|norm|rel)path|join|expanduser|isdir)"
    r"|[\w.]*sys\.path\.\w+|path\.(append|insert|extend)|(site\.)?addsitedir"
    r"|os\.(getcwd|getenv|chdir|environ\.(get|setdefault|update))"
    r"|(pathlib\.)?Path(\.cwd)?|(matplotlib|mpl)\.use|pyximport\.install|(py)?rootutils\.setup_root"
    r"|inspect\.(getfile|currentframe)|platform\.system|hasattr|str|int|float|len|tuple|\.join"
    r"|[\w.]*\.(resolve|absolute|as_posix|joinpath|exists|split|rsplit|format|startswith)"
)
Report = Callable[[BaseException], None]


class Prologue:
    def __init__(self, file: str, namespace: Dict[str, Any], report: Report) -> None:
        """`report` is called with the error of each import that the script would not survive."""
        self._file, self._namespace, self._report = file, namespace, report
        self._helpers: Set[str] = set()  # its own functions that edit the path

    def run(self, tree: ast.Module) -> None:
        self._block(tree.body, self._report)
        if self._namespace["__name__"] == "__main__":
            called = running([Code(tree, main=True)])
            for node in tree.body:
                if isinstance(node, ast.FunctionDef) and node.name in called:
                    self._block(node.body, self._report)

    def _block(self, body: List[ast.stmt], report: Report) -> None:
        for node in body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._execute(ast.copy_location(ast.Import(names=[alias]), node), report)
            elif isinstance(node, ast.ImportFrom):
                self._execute(node, report)
            elif isinstance(node, ast.Try):
                self._try(node, report)
            elif isinstance(node, ast.If):
                self._if(node, report)
            elif isinstance(node, ast.With):
                calls = [getattr(item.context_expr, "func", node) for item in node.items]
                quiet = any(dotted(call).endswith("suppress") for call in calls)
                self._block(node.body, _ignore if quiet else report)
            elif isinstance(node, ast.FunctionDef):
                if _edits_path(node) and not node.decorator_list and self._is_harmless(node):
                    self._helpers.add(node.name)
                    self._execute(node, _ignore)
            elif isinstance(node, ast.Assert):
                if "__version__" in ast.dump(node) and self._is_harmless(node):
                    self._execute(node, lambda e: report(e) if type(e) is AssertionError else None)
            elif self._prepares(node):
                self._execute(node, _ignore)

    def _prepares(self, node: ast.stmt) -> bool:
        simple = isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr))
        loop = isinstance(node, ast.For) and _edits_path(node)
        return (simple or loop) and self._is_harmless(node)

    def _try(self, node: ast.Try, report: Report) -> None:
        handler = next(filter(swallows, node.handlers), None)
        errors: List[BaseException] = []
        self._block(node.body, errors.append if handler else report)
        self._block(handler.body if handler and errors else node.orelse, report)

    def _if(self, node: ast.If, report: Report) -> None:
        """A test that depends on the script's arguments or its work leaves both branches out."""
        if not self._is_harmless(node.test):
            return
        try:
            taken = bool(
                eval(compile(ast.Expression(node.test), self._file, "eval"), self._namespace)
            )
        except Exception:
            return
        self._block(node.body if taken else node.orelse, report)

    def _is_harmless(self, node: ast.AST) -> bool:
        names = (dotted(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call))
        return all(name in self._helpers or _HARMLESS.fullmatch(name) for name in names)

    def _execute(self, node: ast.stmt, report: Report) -> None:
        module = ast.parse("")
        module.body = [node]
        error = attempt(lambda: exec(compile(module, self._file, "exec"), self._namespace))
        if error:
            report(error)


def attempt(action: Callable[[], object]) -> Optional[BaseException]:
    """Its error, to be handled outside `except`, where later errors would be chained to it."""
    try:
        action()
    except (Exception, SystemExit) as error:
        return error
    return None


def _edits_path(node: ast.AST) -> bool:
    return any(dotted(inner).endswith("sys.path") for inner in ast.walk(node))


def _ignore(error: BaseException) -> None:
    pass
