"""Which of the repo's functions a call that cannot be made would run."""

import ast
import inspect
import types
from typing import Any, Dict, NamedTuple, Optional

from .own_code import OwnCode
from .uses import dotted

_CLASS_OF = "class of "  # before a variable's name, for one whose object could not be made


class Callee(NamedTuple):
    file: str
    node: ast.FunctionDef
    names: Dict[str, Any]  # its module's
    made: Dict[str, Any]  # the class of its `self`


def note_instance(node: ast.stmt, names: Dict[str, Any]) -> None:
    """After `trainer = Trainer(data)`, `trainer.fit` is known even if that call fails."""
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        kind = _value(dotted(node.value.func), names)
        if isinstance(kind, type):
            names[_CLASS_OF + dotted(node.targets[0])] = kind


def _value(name: str, names: Dict[str, Any]) -> Any:
    if _CLASS_OF + name in names:
        return names[_CLASS_OF + name]
    holder, _, last = name.rpartition(".")
    return inspect.getattr_static(_value(holder, names), last, None) if holder else names.get(name)


def find_callee(own: OwnCode, name: str, file: str, names: Dict[str, Any]) -> Optional[Callee]:
    for node in own.tree(file).body:  # whatever a decorator has made of it
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return Callee(file, node, names, {})
    function, holder = _value(name, names), _value(name.rpartition(".")[0], names)
    if isinstance(function, type) and _CLASS_OF + name not in names:
        function, holder = inspect.getattr_static(function, "__init__"), function
    if not isinstance(function, types.FunctionType) or not own.holds(function.__code__.co_filename):
        return None
    code = function.__code__
    for node in ast.walk(own.tree(code.co_filename)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            lines = [node.lineno, *(inner.lineno for inner in node.decorator_list)]
            if code.co_firstlineno in lines:
                made = {_CLASS_OF + "self": holder if isinstance(holder, type) else type(holder)}
                return Callee(code.co_filename, node, function.__globals__, made)
    return None
