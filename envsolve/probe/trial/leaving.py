"""Leaving out statements that stop the script for want of something, so that the rest is tried.

Where `searching` has asked for that, each of the repo's statements is compiled inside a `try`.
What a statement that is left out would have set is `Unknown`.
"""

import ast
import builtins
import itertools
import os
import re
import sys
import types
from importlib.machinery import SourceFileLoader
from traceback import walk_tb
from typing import Any, Callable, Iterator

from ..confinement.patching import AfterImport, replace
from ..own_code import FUNCTIONS
from ..restored.authors.plain import is_for_numba
from ..restored.authors.scripts import run_scripts_from
from . import run, sites, stops
from .data import unknown

_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda, ast.comprehension)
_KEPT = (*_SCOPES, ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.Try, ast.Pass)
_DEEPEST = 4  # Python allows only twenty blocks inside one another
_OF_THE_MODEL = re.compile(r"torch.(nn|optim)\b|unknown.py:(_apply|__getattr__)")
_MOST_FOLLOWING = 5000  # failures for want of what was left out
_following = itertools.count()


def start() -> None:
    vars(builtins).update(__envsolve_leaves__=_leaves, __envsolve_value__=_value)
    replace(builtins, "compile", _compile)
    replace(SourceFileLoader, "get_code", _get_code)
    run_scripts_from(lambda path: run.OWN.holds(path) and _code_of(path))
    # Its cache has the code without the guards.
    AfterImport({"_envsolve_compat.authors.loading": lambda m: setattr(m, "_CACHE", os.devnull)})


def _code_of(path: str) -> Any:
    return SourceFileLoader("__main__", path).get_code("__main__")


def _get_code(call: Callable[..., Any], loader: Any, name: str) -> Any:
    path = loader.get_filename(name)
    if run.OWN.holds(path):
        return compile(loader.get_data(path), path, "exec", dont_inherit=True)
    return call(loader, name)


def _compile(
    call: Callable[..., Any], source: Any, filename: Any, mode: str, *args: Any, **named: Any
) -> Any:
    is_run = mode == "exec" and not (args[0] if args else named.get("flags", 0)) & ast.PyCF_ONLY_AST
    if is_run and run.OWN.holds(os.fsdecode(filename)):
        source = call(source, filename, mode, ast.PyCF_ONLY_AST, True)
        _guard(source, set(is_for_numba(list(ast.walk(source)))), 0)
    return call(source, filename, mode, *args, **named)


def _guard(node: Any, compiled: Any, depth: int) -> None:
    for field in ("body", "orelse", "finalbody", "handlers") if node not in compiled else ():
        block = getattr(node, field, [])
        for index, inner in enumerate(block):
            _guard(inner, compiled, 0 if isinstance(inner, FUNCTIONS) else depth + 1)
            is_text = isinstance(inner, ast.Expr) and not list(ast.iter_child_nodes(inner.value))
            is_kept = is_text or isinstance(inner, _KEPT) or isinstance(node, ast.ClassDef)
            is_deep = depth > _DEEPEST and hasattr(inner, "body")
            if isinstance(inner, ast.stmt) and not (is_kept or is_deep):
                block[index] = _guarded(inner)


def _guarded(node: ast.stmt) -> ast.stmt:
    after = ["return __envsolve_value__('')"] if isinstance(node, ast.Return) and node.value else []
    after += [f"{name} = __envsolve_value__({name!r})" for name in sorted(set(_targets(node)))]
    text = f"try: pass\nexcept:\n if not __envsolve_leaves__({node.lineno}): raise\n"
    found: Any = ast.parse(text + "".join(f" {line}\n" for line in after)).body[0]
    for part in ast.walk(found):
        ast.copy_location(part, node)
    found.body = [node]
    return found  # type: ignore[no-any-return]


def _targets(node: ast.AST) -> Iterator[str]:
    """The variables that it sets. A block that is left out whole may set several."""
    if isinstance(getattr(node, "ctx", None), ast.Store):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute) and _is_of_self(node):
            yield f"self.{node.attr}"
    for inner in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        yield from _targets(inner)


def _is_of_self(node: ast.Attribute) -> bool:
    return getattr(node.value, "id", "") == "self"


def _held(frame: types.FrameType, name: str) -> Any:
    owner, _, last = name.rpartition(".")
    if owner:
        return getattr(frame.f_locals.get(owner), last, None)
    return frame.f_locals.get(name)


def _value(name: str) -> Any:
    """After `model = load(model)` the model stays. What holds nothing yet is not worth keeping."""
    held = _held(sys._getframe(1), name)
    is_kept = held is not None and not (type(held) in (list, dict) and not held)
    is_data = type(held).__module__.partition(".")[0] in ("numpy", "pandas", "_envsolve_probe")
    return held if is_kept and not is_data else unknown.named(name.rpartition(".")[2])


def _leaves(line: int) -> bool:
    """Whether to go on after the error that is being handled, in the statement on that line."""
    frame, (_, error, trace) = sys._getframe(1), sys.exc_info()
    if not (trace and isinstance(error, (Exception, SystemExit))) or stops.is_sure(error):
        return False
    node = sites.statement(frame.f_code.co_filename, trace.tb_lineno)
    if not node or node.lineno != line:
        return False
    site = sites.name(frame.f_code.co_filename, line)
    if site in run.SETTINGS["guesses"].get("left", ()):
        run.stand_in("left", f"leaving out {site}")
        return True
    is_innermost = len(sites.own_frames(error)) == 1 and not isinstance(error, stops.StalledError)
    is_following = is_innermost and _uses_unknown(node, frame) and not _is_of_the_model(error)
    if is_following and next(_following) < _MOST_FOLLOWING:
        run.stand_in("data", "leaving out what needs an unknown value")
        return True
    return False


def _is_of_the_model(error: BaseException) -> bool:
    """What has reached a layer is no longer unknown. A transform may refuse it, though."""
    places = [f"{f.f_code.co_filename}:{f.f_code.co_name}" for f, _ in walk_tb(error.__traceback__)]
    return any(map(_OF_THE_MODEL.search, places[-1:] if "Unknown" in str(error) else places))


def _uses_unknown(node: ast.stmt, frame: types.FrameType) -> bool:
    heads = [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.stmt)]
    for inner in (inner for head in heads for inner in ast.walk(head)):
        value = None
        if isinstance(inner, ast.Name):
            value = frame.f_locals.get(inner.id, frame.f_globals.get(inner.id))
        elif isinstance(inner, ast.Attribute) and isinstance(inner.value, ast.Name):
            value = getattr(frame.f_locals.get(inner.value.id), "__dict__", {}).get(inner.attr)
        parts = value[:4] if type(value) in (list, tuple) else [value]  # type: ignore[index]
        if any(map(unknown.is_open, parts)):
            return True
    return False
