"""Operators, built-ins and methods on plain data, with their cost bounded before they are done."""

import ast
import itertools
import operator
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from packaging.version import Version

from envsolve.model import lazy
from envsolve.scanning.builds.python.model import MAX_SIZE, UNKNOWN, Outside, items, size, truth

FAILURES = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, re.error)
_WIDE = lazy.compile(r"[:%][^\s}%]{0,8}(\d{3}|[*{])")  # a format that pads to a great width

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}


def _regex(name: str) -> Callable[..., Any]:
    """Return a function of `re` that takes only a flat pattern and a text as short as `nvcc -V`."""

    def match(pattern: str, text: str) -> Any:
        repeats, choices = (
            len(re.findall("[*+{]", pattern)),
            len(re.findall(r"(?<!\()\?|\|", pattern)),
        )
        steps = max(len(text), 30) ** min(repeats, 9) * 2 ** min(choices, 40)
        if len(text) > 200 or steps > 120**4 or re.search(r"\)[*+{]", pattern):
            return UNKNOWN
        return getattr(re, name)(pattern, text)

    return match


def _limited(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: list(itertools.islice(function(*args), 2000))


def _version(text: str) -> Version:
    return Version(str(text))


_PATH_FUNCTIONS = ("join", "dirname", "basename", "split", "splitext", "normpath", "isabs")
PURE: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (str, int, float, min, max, sorted, set, abs)},
    **{f"os.path.{name}": getattr(posixpath, name) for name in _PATH_FUNCTIONS},
    **{f"re.{name}": _regex(name) for name in ("search", "match", "findall", "split")},
    "os.fspath": str,
    "range": _limited(range),
    "itertools.product": _limited(itertools.product),
    "shlex.split": str.split,
    "pathlib.Path": PurePosixPath,
    "pathlib.PurePath": PurePosixPath,
    "packaging.version.parse": _version,
    "packaging.version.Version": _version,
    "pkg_resources.parse_version": _version,
    "distutils.version.LooseVersion": _version,
    "distutils.version.StrictVersion": _version,
}
# These only move items about, so the items may be unknown.
STRUCTURAL: dict[str, Callable[..., Any]] = {
    "list": lambda group=(): items(group),
    "tuple": lambda group=(): tuple(items(group)),
    "dict": dict,
    "len": len,
    "bool": lambda value: UNKNOWN if truth(value) is None else bool(value),
    "any": lambda group: _decide(group, True),
    "all": lambda group: _decide(group, False),
    "reversed": lambda group: items(group)[::-1],
    "enumerate": lambda group: list(enumerate(items(group))),
    "zip": lambda *groups: list(zip(*map(items, groups), strict=False)),
    "itertools.chain": lambda *groups: [item for group in groups[:50] for item in items(group)],
    "copy.copy": lambda value: value.copy(),
    "copy.deepcopy": lambda value: value.copy(),
}
_MOVING = frozenset(
    {"append", "extend", "insert", "copy", "get", "items", "keys", "values", "update", "pop"}
    | {"setdefault", "group", "groups"}
)
_READING = lazy.compile(
    r"[lr]?(strip|split|find|index|partition)|(start|end)swith|lower|upper|isdigit|splitlines|join"
    r"|replace|format|decode|count|remove(prefix|suffix)?|sort|add|discard|as_(posix|uri)|joinpath"
    r"|with_(name|suffix)|relative_to"
)


def _decide(group: object, decisive: bool) -> Any:
    truths = [truth(item) for item in items(group)]
    return decisive if decisive in truths else UNKNOWN if None in truths else not decisive


def pure(function: Callable[..., Any], *args: object, **keywords: object) -> Any:
    if size([args, keywords]) is None:
        return UNKNOWN
    return attempt(function, *args, **keywords)


def attempt(function: Callable[..., Any], *args: object, **keywords: object) -> Any:
    try:
        result = function(*args, **keywords)
    except FAILURES:
        return UNKNOWN
    return UNKNOWN if isinstance(result, str | list | tuple) and len(result) > MAX_SIZE else result


def operate(op: ast.AST, left: object, right: object) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        if isinstance(left, Outside) or isinstance(right, Outside):
            return UNKNOWN
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(op, ast.Add) and (isinstance(left, list) or isinstance(right, list)):
        return attempt(operator.add, items(left), items(right))
    if isinstance(op, ast.In | ast.NotIn) and isinstance(right, dict):
        right = list(right)
    if isinstance(op, ast.Mult) and not (isinstance(left, int) and isinstance(right, int)):
        return UNKNOWN
    if isinstance(op, ast.Mod) and isinstance(left, str) and not _modest(left, right):
        return UNKNOWN
    if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and _is_torch_version(left):
        if isinstance(right, tuple):
            right = pure(".".join, [pure(str, part) for part in right])
        left, right = attempt(_version, left), pure(_version, right)
    function = _OPERATORS.get(type(op))
    return pure(function, left, right) if function else UNKNOWN


def _is_torch_version(value: object) -> bool:
    """Tell whether it is torch.__version__, a string that compares as a version."""
    return isinstance(value, str) and "+cu" in value


def _modest(template: str, values: object) -> bool:
    holes = template.count("{") + template.count("%")
    return not _WIDE.search(template) and holes * (size(values) or 0) <= 10 * MAX_SIZE


def call_method(owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    method = getattr(owner, name, None)
    if method is None:
        return UNKNOWN
    if name in _MOVING:
        if name == "extend":
            args = [items(arg) for arg in args if len(owner) < MAX_SIZE]
        if name in ("get", "pop", "setdefault") and size(args[:1]) is None:
            return UNKNOWN
        result = attempt(method, *args, **keywords)
        return list(result) if name in ("items", "keys", "values") and truth(result) else result
    if not _READING.fullmatch(name) or size(owner) is None:
        return UNKNOWN
    if name == "format" and not _modest(str(owner), [args, keywords]):
        return UNKNOWN
    if name in ("join", "replace") and len(str(owner)) * (size(args[-1:]) or 0) > 30 * MAX_SIZE:
        return UNKNOWN
    return pure(method, *args, **keywords)
