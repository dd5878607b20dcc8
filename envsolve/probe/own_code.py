"""The repo's Python files, as a running script meets them."""

import ast
import functools
import os
import sys
from os.path import isfile  # before a trial hooks it
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from . import notebook

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
Step = Tuple[ast.stmt, List[ast.stmt]]  # a statement, and those after it in its block


class OwnCode:
    def __init__(self, repo: str, scripts: Sequence[str] = ()) -> None:
        """`scripts` count too, wherever they lie."""
        self.repo = repo
        # The environment, its Python and these steps may all lie in the repo.
        others = map(os.path.realpath, (sys.prefix, sys.base_prefix, os.path.dirname(__file__)))
        self._others = tuple(path + os.sep for path in others if not repo.startswith(path + os.sep))
        self._known: Dict[str, bool] = dict.fromkeys(scripts, True)
        self.tree = functools.lru_cache(None)(self._parse)

    def holds(self, file: str) -> bool:
        if file not in self._known:
            path = os.path.realpath(file)
            installed = path.startswith(self._others) or "site-packages" in path[len(self.repo) :]
            inside = path.startswith(self.repo + os.sep) and not installed
            self._known[file] = inside and isfile(path)
        return self._known[file]

    def modules(self) -> List[Any]:
        modules = [m for m in list(sys.modules.values()) if issubclass(type(m), type(sys))]
        files = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
        return [m for m, file in zip(modules, files) if isinstance(file, str) and self.holds(file)]

    def loaded(self) -> List[str]:
        return [object.__getattribute__(m, "__dict__")["__file__"] for m in self.modules()]

    def has_module(self, name: str) -> bool:
        """Whether an edit of the path could make it importable."""
        for folder, folders, files in os.walk(self.repo):
            if name in folders or f"{name}.py" in files:
                return True
            deep = folder.count(os.sep) - self.repo.count(os.sep) > 3 or len(folders) > 100
            folders[:] = [] if deep else [inner for inner in folders if not inner.startswith(".")]
        return False

    def _parse(self, file: str) -> Any:
        try:
            return ast.parse(source(file), file)
        except (OSError, RecursionError, SyntaxError, ValueError):
            return ast.parse("")

    def steps_to(self, file: str, line: int) -> List[Step]:
        """The statements that hold the line, from the outermost of its function inwards."""
        steps: List[Step] = []
        block: Optional[List[ast.stmt]] = self.tree(file).body
        while block and block[0].lineno <= line:
            first = max(node.lineno for node in block if node.lineno <= line)
            index = [node.lineno for node in block].index(first)
            node = block[index]
            steps.append((node, block[index + 1 :]))
            begun = [inner for inner in _blocks(node) if inner and inner[0].lineno <= line]
            block = begun[-1] if begun and not isinstance(node, ast.ClassDef) else None
            if isinstance(node, ast.ClassDef) and begun and _in_method(node, line):
                block = node.body
            if block and isinstance(node, FUNCTIONS):
                steps = []
        return steps


def source(file: str) -> bytes:
    data = Path(file).read_bytes()
    if file.endswith(notebook.SUFFIX):
        wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
        return notebook.as_script(data.decode("utf-16" if wide else "utf-8-sig")).encode()
    return data


def text_of(file: str) -> str:
    try:
        return source(file).decode(errors="replace")
    except (OSError, ValueError):
        return ""


def _blocks(node: ast.stmt) -> Iterator[List[ast.stmt]]:
    yield getattr(node, "body", [])
    yield from (handler.body for handler in getattr(node, "handlers", ()))
    yield getattr(node, "orelse", [])
    yield getattr(node, "finalbody", [])


def _in_method(node: ast.ClassDef, line: int) -> bool:
    last = [inner for inner in node.body if inner.lineno <= line][-1]
    return isinstance(last, (*FUNCTIONS, ast.ClassDef)) and last.body[0].lineno <= line
