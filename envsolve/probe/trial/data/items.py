"""A `Dataset` of the repo's whose files cannot be invented: its items are.

First they are as `used`: a loader gives batches that are `Unknown`. Failing that an item is as
`written`: it has the parts that `__getitem__` returns, and each part's name tells what it may be.
"""

import ast
import functools
import re
from typing import Any, Callable, Dict, List, Optional, Set

from ...own_code import FUNCTIONS
from .. import run, stops
from . import paths, shapes, unknown

Function = Callable[..., Any]
_hooked: Set[type] = set()


def way() -> str:
    """Two stacks can share only batches that are known."""
    ways = ["", "written"] if run.SETTINGS["record"] else ["", "used", "written"]
    return str(run.guess("items", ways))


def hook(module: Any) -> None:
    def new(kind: Any, *args: Any, **named: Any) -> Any:
        methods = (getattr(kind, name, None) for name in ("__getitem__", "__iter__"))
        codes = [each.__code__ for each in methods if hasattr(each, "__code__")]  # type: ignore[union-attr]
        codes = [code for code in codes if run.OWN.holds(code.co_filename)]
        if kind not in _hooked and codes:
            _hooked.add(kind)
            parts = _returned(codes[0]) if way() == "written" else None
            if parts or way() == "used":
                _replace(kind, parts)
        return object.__new__(kind)

    module.Dataset.__new__ = new


def _replace(kind: Any, parts: Optional[ast.AST]) -> None:
    make = kind.__init__

    @functools.wraps(make)
    def init(self: Any, *args: Any, **named: Any) -> None:
        try:
            make(self, *args, **named)
        except (Exception, SystemExit) as error:
            if isinstance(error, (ImportError, NameError)) and stops.is_sure(error):
                raise
            kind.__getattr__ = _unset

    def item(self: Any, index: Any) -> Any:
        if index >= paths.count():
            raise IndexError(index)
        return _value(parts, "", kind.__name__, int(index)) if parts else unknown.Unknown()

    run.mark("invented")
    run.stand_in("data", f"whole items for {kind.__name__}")
    kind.__init__, kind.__getitem__, kind.__len__ = init, item, lambda self: paths.count()


def _unset(self: object, name: str) -> Any:
    """An attribute that `__init__` did not get to. Libraries ask for some that may be absent."""
    if name.startswith("__") or not run.is_own(next(run.callers())):
        raise AttributeError(name)
    return unknown.named(name)


def _returned(code: Any) -> Optional[ast.AST]:
    functions = [n for n in ast.walk(run.OWN.tree(code.co_filename)) if isinstance(n, FUNCTIONS)]
    nodes = [n for f in functions if f.lineno == code.co_firstlineno for n in ast.walk(f)]
    returns = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    if not returns:
        return None
    returns.sort(key=lambda node: -node.lineno)
    chosen = run.guess(f"return {code.co_firstlineno}", range(len(returns)))
    return _spelled_out(returns[chosen], nodes)


def _spelled_out(found: ast.expr, nodes: List[ast.AST]) -> ast.expr:
    """Put a variable's table or tuple in the place of its name."""
    if isinstance(found, (ast.Tuple, ast.List)):
        return ast.Tuple([_spelled_out(part, nodes) for part in found.elts], ast.Load())
    if not isinstance(found, ast.Name):
        return found
    fields: Dict[str, ast.expr] = {}
    for node in (node for node in nodes if isinstance(node, ast.Assign)):
        target = node.targets[0]
        if getattr(target, "id", "") == found.id and isinstance(node.value, ast.Tuple):
            return node.value
        if getattr(target, "id", "") == found.id:
            fields.update(_fields(node.value))
        elif isinstance(target, ast.Subscript) and getattr(target.value, "id", "") == found.id:
            keys = re.findall(
                r"^(?:Index\(value=)?\w+\((?:s|value)='(.+?)'", ast.dump(target.slice)
            )
            fields.update(dict.fromkeys(keys, node.value))
    keywords = [ast.keyword(name, value) for name, value in fields.items()]
    return ast.Call(ast.Name("dict", ast.Load()), [], keywords) if fields else found


def _words(node: ast.AST) -> List[str]:
    return re.findall(r"'([\w -]+)'", ast.dump(node))


def _fields(node: ast.AST) -> Dict[str, ast.expr]:
    if isinstance(node, ast.Dict):
        keys = ["".join(_words(key)[:1]) if key else "" for key in node.keys]
        return dict(zip(keys, node.values))
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
        return {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    return {}


def _value(node: ast.AST, key: str, place: str, number: int) -> Any:
    if isinstance(node, (ast.Tuple, ast.List)):
        return tuple(_value(part, key, f"{place}.{n}", number) for n, part in enumerate(node.elts))
    if _fields(node):
        return {k: _value(part, k, f"{place}.{k}", number) for k, part in _fields(node).items()}
    words = " ".join([key, *_words(node)]).strip().lower()
    texts = (key.lower(), re.sub(r"(?<=\w) (index|idx|item)\b", "", words))
    return shapes.item(run.guess(f"item {place}", shapes.forms(texts)), number)
