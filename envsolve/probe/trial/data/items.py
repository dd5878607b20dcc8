"""The last resort for a `Dataset` of the repo's whose files cannot be invented: its items are.

An item has the parts that `__getitem__` returns, and each part's name tells what it may be.
"""

import ast
import functools
import re
import sys
from typing import Any, Callable, Dict, List, Optional, Set

from ...own_code import FUNCTIONS
from .. import options, run
from . import arrays, paths, text

Function = Callable[..., Any]
# By a part's words, the likelier first. A form is a shape, as in `arrays`, or a kind of value.
_BY_WORDS = (
    (r"path|name|file|stem", ["name"]),
    (r"^(index|idx|i|item|\w+_id)\b", ["label"]),
    (r"caption|text|prompt|sentence", ["text", "i 32"]),
    (r"token|_ids|attention", ["i 32"]),
    (r"mask|seg|edge|depth", ["b 1 S S", "i S S", "b S S"]),
    (r"(^|[^a-z])(lr|lq)([^a-z]|$)", ["3 S S", "3 H H", "3 Q Q"]),
    (r"label|target|class|cls|lbl|(^|[^a-z])y([^a-z]|$)", ["label", "i S S", "b 1 S S", "3 S S"]),
    (r"gt", ["3 S S", "b 1 S S", "i S S"]),
    (r"audio|wav|signal", ["32000", "1 32000"]),
    (r"mel|spec|fbank", ["80 L", "L 128"]),
    (r"point|pc|cloud|xyz|coord", ["P 3", "3 P"]),
    (r"video|clip|frames", ["3 8 S S", "8 3 S S"]),
    (r"seq|series", ["L W"]),
)
_ANY = ["3 S S", "label", "1 S S", "views", "L W", "W"]
_hooked: Set[type] = set()


def hook(module: Any) -> None:
    def new(kind: Any, *args: Any, **named: Any) -> Any:
        code = getattr(getattr(kind, "__getitem__", None), "__code__", None)
        if kind not in _hooked and code and run.OWN.holds(code.co_filename):
            _hooked.add(kind)
            parts = _returned(code) if run.guess("items", [False, True]) else None
            if parts:
                _replace(kind, parts)
        return object.__new__(kind)

    module.Dataset.__new__ = new


def _replace(kind: Any, parts: ast.AST) -> None:
    make = kind.__init__

    @functools.wraps(make)
    def init(self: Any, *args: Any, **named: Any) -> None:
        try:
            make(self, *args, **named)
        except (ImportError, NameError):
            raise
        except (Exception, SystemExit):
            run.mark("invented")

    def item(self: Any, index: Any) -> Any:
        if index >= paths.count():
            raise IndexError(index)
        return _value(parts, "", kind.__name__, int(index))

    run.mark("invented")
    run.stand_in("data", f"whole items for {kind.__name__}")
    kind.__init__, kind.__getitem__, kind.__len__ = init, item, lambda self: paths.count()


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
    forms = [f for each in texts for by, found in _BY_WORDS if re.search(by, each) for f in found]
    return _of_form(run.guess(f"item {place}", list(dict.fromkeys(forms + _ANY))), number)


def _of_form(form: str, number: int) -> Any:
    if form == "views":
        return [_of_form("3 S S", number + 1000 * view) for view in range(2)]
    if form in ("name", "text", "label"):
        return {"name": f"{number:06d}.png", "text": text.sentence(number)}.get(form, number % 2)
    shape = [_length(letter) for letter in form.split() if letter not in "ib"]
    values = sys.modules["torch"].as_tensor(arrays.random(number).rand(*shape)).float()
    return values.round().long() if "i" in form else values.round() if "b" in form else values


def _length(letter: str) -> int:
    if letter in "SHQ":  # a picture's side, its half and its quarter
        named = options.number(r"\w*(crop|patch|im|img|image|input|train)_?(size|res\w*)", 28, 1100)
        sides = list(dict.fromkeys([*named, 224, 256, 32, 64]))
        return int(run.guess("size", sides)) >> "SHQ".index(letter)
    if letter == "P":
        return int([*options.number(r"n(um)?_?(points?|pts)", 1, 50000), 1024][0])
    return arrays.length(letter)
