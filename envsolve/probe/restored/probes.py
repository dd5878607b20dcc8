"""Telling code that tests for a name from code that needs it.

Code that tests has a way for the new release, and must take it as if this module were not there.
"""

import ast
import linecache
import os
import sys
from functools import lru_cache
from typing import Any, FrozenSet, Iterator, Set, Tuple

from .names import PACKAGE

_MACHINERY = (PACKAGE, "importlib", "_frozen_importlib")
_ANY_NAME = ""
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError", "Exception"}


def is_probe(name: str) -> bool:
    """Whether the line that is looking `name` up only tests for it."""
    frame = _asker()
    if frame is None or frame.f_globals.get("__name__") == "importlib.util":
        return frame is not None
    path = frame.f_code.co_filename
    library = "-packages" in path
    if not library and {"hasattr", "getattr"}.isdisjoint(frame.f_code.co_names):
        return False
    probes = _probes(path, library)
    return (frame.f_lineno, name) in probes or (frame.f_lineno, _ANY_NAME) in probes


def has_another_way(name: str) -> bool:
    """For a module that this system never had: all but the repo's bare imports are ready for it."""
    frame = _asker()
    path = frame.f_code.co_filename if frame else "<"
    installed = tuple(
        os.path.normcase(os.path.join(top, "")) for top in (sys.prefix, sys.base_prefix)
    )
    if os.path.normcase(path).startswith((*installed, "<frozen")) or not frame:
        return True
    return (frame.f_lineno, name) in _probes(path, True)


def _asker() -> Any:
    """The frame that looks a name up, or that of `find_spec`, which only asks for it."""
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY:
        if frame.f_globals["__name__"] == "importlib.util" and frame.f_code.co_name == "find_spec":
            break
        frame = frame.f_back
    return frame


@lru_cache(maxsize=None)
def _probes(path: str, library: bool) -> FrozenSet[Tuple[int, str]]:
    """The lines of a file that test for a name. A paper's own `try` seldom has a second way."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(path)))))
    except (SyntaxError, ValueError):
        return frozenset()
    found: Set[Tuple[int, str]] = set()
    for node in nodes:
        if isinstance(node, ast.Call):
            found.update(_tested(node))
        elif library and isinstance(node, ast.Try):
            found.update(_tried(node))
    return frozenset(found)


def _tested(call: ast.Call) -> Iterator[Tuple[int, str]]:
    if (getattr(call.func, "id", ""), len(call.args)) in (("hasattr", 2), ("getattr", 3)):
        try:
            name = str(ast.literal_eval(call.args[1]))
        except ValueError:
            name = _ANY_NAME
        for line in range(call.lineno, call.args[-1].lineno + 1):
            yield line, name


def _tried(attempt: ast.Try) -> Iterator[Tuple[int, str]]:
    caught = {
        getattr(node, "id", "")
        for handler in attempt.handlers
        if not any(isinstance(statement, ast.Raise) for statement in handler.body)
        for node in ast.walk(handler.type or ast.Name("Exception", ast.Load()))
    }
    for node in (inner for statement in attempt.body for inner in ast.walk(statement)):
        if isinstance(node, ast.Attribute) and "AttributeError" in caught:
            yield node.lineno, node.attr
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and caught & _IMPORT_ERRORS:
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from ((node.lineno, part) for part in ".".join(names).split(".") if part)
