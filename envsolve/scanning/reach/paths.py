"""The folders that a file puts on `sys.path`, worked out without running it."""

import ast
import posixpath
from collections.abc import Iterator

from envsolve.probe.uses import dotted

_ROOT = "/repo"  # where the repo is taken to lie
_EDITS = ("path.append", "path.insert", "path.extend", "addsitedir")
_ABSOLUTE = ("abspath", "realpath", "resolve", "absolute")
_UNCHANGED = ("str", "fspath", "normpath", "expanduser", "as_posix", "list")
_JOINS = ("join", "joinpath", "Path", "PurePath")
_MAX_PATH = 1_000


def path_edits(tree: ast.Module, file: str, cwd: str) -> Iterator[tuple[int, str | None]]:
    """The line and the repo's folder of each edit. The folder is None where it cannot be told."""
    here = posixpath.join(_ROOT, cwd)
    values = {"__file__": f"{_ROOT}/{file}"}
    nodes = [n for n in ast.walk(tree) if isinstance(n, ast.Assign | ast.AugAssign | ast.Call)]
    # `add_path(lib)`, as in _init_paths.py
    helpers = {
        function.name
        for function in tree.body
        if isinstance(function, ast.FunctionDef) and any(map(_edited, ast.walk(function)))
    }
    for node in sorted(nodes, key=lambda node: node.lineno):
        added = _edited(node)
        if isinstance(node, ast.Call) and dotted(node.func) in helpers:
            added = node.args[:1]
        elif isinstance(node, ast.Assign) and (value := _value(node.value, values, here)):
            values[dotted(node.targets[0])] = value[:_MAX_PATH]
        for argument in added:
            if (value := _value(argument, values, here)) is None:
                yield node.lineno, None
            elif f"{(path := _absolute(value, here))}/".startswith(f"{_ROOT}/"):
                yield node.lineno, posixpath.relpath(path, _ROOT)


def _edited(node: ast.AST) -> list[ast.expr]:
    """What a statement adds to `sys.path`."""
    if isinstance(node, ast.Call) and dotted(node.func).endswith(_EDITS) and node.args:
        return getattr(node.args[-1], "elts", node.args[-1:])
    if isinstance(node, ast.Assign | ast.AugAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if dotted(target.value if isinstance(target, ast.Subscript) else target) == "sys.path":
            return [e for n in ast.walk(node.value) if isinstance(n, ast.List) for e in n.elts]
    return []


def _absolute(path: str, cwd: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, path.replace("\\", "/")))


def _value(node: ast.expr, values: dict[str, str], cwd: str) -> str | None:
    def joined(parts: list[ast.expr], how: str) -> str | None:
        texts = [text for part in parts if (text := _value(part, values, cwd)) is not None]
        if len(texts) < len(parts):
            return None
        return posixpath.join("", *texts) if how == "/" else "".join(texts)

    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return joined(parts, "")
        case ast.FormattedValue(inner):
            return _value(inner, values, cwd)
        case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
            return joined([left, right], "/" if isinstance(operator, ast.Div) else "")
        case ast.Attribute(inner, "parent"):
            return (path := _value(inner, values, cwd)) and posixpath.dirname(path)
        case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(n))) if n < 40:
            return (path := _value(inner, values, cwd)) and _absolute("../" * (n + 1), path)
        case ast.Subscript(ast.Call(function, [inner]), ast.Constant(0)):
            if dotted(function).endswith("path.split"):
                return (path := _value(inner, values, cwd)) and posixpath.dirname(path)
        case ast.Call(function, arguments):
            name = dotted(function).rpartition(".")[2]
            if isinstance(function, ast.Attribute) and (name == "joinpath" or not arguments):
                arguments = [function.value, *arguments]
            if name in ("getcwd", "cwd"):
                return cwd
            path = joined(arguments, "/")
            if path is not None and name in (*_ABSOLUTE, *_UNCHANGED, *_JOINS):
                return _absolute(path, cwd) if name in _ABSOLUTE else path
            if path is not None and name == "dirname":
                return posixpath.dirname(path)
    name = dotted(node)
    special = {"pardir": "..", "curdir": ".", "sep": "/"}
    return values.get(name, special.get(name.rpartition(".")[2]))
