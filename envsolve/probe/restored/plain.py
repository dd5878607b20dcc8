"""Unpickling a stranger's file, which may hold data and nothing that runs.

A class that is allowed here never reaches the pickle's stack, where it could be passed to a
function or be changed. A `_Name` stands for it, and only this module makes anything of that.
"""

import _compat_pickle
import collections
import importlib
import io
import pickle
import re
import sys
import weakref
from typing import Any, Callable, ClassVar, Dict, List, Optional, Set

# Their constructors only convert their arguments.
_VALUES = re.compile(
    r"builtins\.(bool|bytearray|bytes|complex|dict|float|frozenset|int|list|range|set|slice|str"
    r"|tuple)|collections\.(Counter|OrderedDict|defaultdict|deque)|decimal\.Decimal"
    r"|datetime\.(date|datetime|time|timedelta|timezone)|fractions\.Fraction"
    r"|pathlib(\._local)?\.(Pure)?(Posix|Windows)Path|torch\.torch_version\.TorchVersion"
)
# They only hold what they are given.
_RECORDS = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|easydict\.EasyDict|addict\.addict\.Dict"
    r"|munch\.Munch|yacs\.config\.CfgNode"
)
# Every project has its own. These must be dicts, in a module that is imported already.
_ATTRIBUTE_DICT = re.compile(r"(?i)(easy|attr|attribute|dot)_?dict")
_NUMPY = re.compile(r"numpy(\._?core\.(multiarray|numeric))?")
_MADE_BY_NUMPY = {"_reconstruct", "_frombuffer", "scalar", "dtype", "ndarray"}
_INSTRUCTIONS: Any = pickle._Unpickler.dispatch


class Refused(Exception):
    """Its text is what the pickle needs."""


class _Name:
    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, value


def load(data: bytes, allowed: Dict[str, Any], persistent_load: Any, **options: Any) -> Any:
    """`allowed` has what the caller takes to be safe, by dotted name."""
    unpickler = _Unpickler(data, allowed, **options)
    unpickler.persistent_load = persistent_load  # type: ignore[method-assign]
    result = unpickler.load()
    unpickler.memo.clear()
    for name in unpickler.names:  # one that is still alive is a part of the result
        raise Refused(f"the class {name.name} itself")
    return result


def _find(module: str, name: str) -> Any:
    """Return the class, or None for a name of NumPy's."""
    path = f"{module}.{name}"
    if _NUMPY.fullmatch(module) and name in _MADE_BY_NUMPY:
        return None
    if _VALUES.fullmatch(path) or _RECORDS.fullmatch(path):
        return getattr(importlib.import_module(module.replace("._local", "")), name)
    if _ATTRIBUTE_DICT.fullmatch(name):
        found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if isinstance(found, type) and issubclass(found, dict):
            return found
    raise Refused(path)


def _numpy_make(name: str, args: Any) -> Any:
    """NumPy's own constructors would take bytes for pointers to objects, if so told."""
    import numpy

    if name == "_reconstruct":
        return numpy.empty(0)
    if name == "dtype" and isinstance(args[0], str) and re.fullmatch(r"[biufcSUO]\d+", args[0]):
        return numpy.dtype(args[0], False, True)
    if name == "scalar" and not args[0].hasobject:
        rebuild: Any = numpy.float64().__reduce__()[0]
        return rebuild(*args)
    if name == "_frombuffer":
        return numpy.frombuffer(args[0], args[1]).reshape(args[2], order=args[3])
    raise Refused(f"numpy's {name} of an unusual kind")


def _numpy_fill(target: Any, state: Any) -> None:
    numpy = sys.modules["numpy"]
    if isinstance(target, numpy.dtype):  # of its state, only the order of bytes is believed
        target.__setstate__(target.newbyteorder(state[1]).__reduce__()[2])
        return
    *_, shape, dtype, _, items = state
    count = numpy.broadcast_to(0, shape).size
    if target.size or (dtype.hasobject and (type(items) is not list or len(items) != count)):
        raise Refused("an array whose items do not match its shape")
    target.__setstate__(state)


def _only_into(kinds: Any, opcode: bytes, position: Optional[int]) -> Callable[[Any], None]:
    """Return the instruction, for a target at that place in the stack or else before the mark."""
    run = _INSTRUCTIONS[opcode[0]]

    def checked(self: Any) -> None:
        target = self.stack[position] if position else self.metastack[-1][-1]
        if not isinstance(target, kinds):
            raise Refused(f"to put items into a {type(target).__name__}")
        run(self)

    return checked


def _never(self: Any) -> None:
    raise Refused("a rare way to make an object")


class _Unpickler(pickle._Unpickler):
    stack: List[Any]
    memo: Dict[int, Any]

    def __init__(self, data: bytes, allowed: Dict[str, Any], **options: Any) -> None:
        super().__init__(io.BytesIO(data), **options)
        self.names: Any = weakref.WeakSet()
        self._allowed = allowed
        self._callable = {id(value) for value in allowed.values()}
        self._fillable: Set[int] = {id(collections.OrderedDict), *self._callable}

    def find_class(self, module: str, name: str) -> Any:
        renamed = (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
        if f"{module}.{name}" in self._allowed:
            return self._allowed[f"{module}.{name}"]
        found = _Name(f"{module}.{name}", _find(module, name))
        self.names.add(found)
        return found

    def _make(self, is_new: bool) -> None:
        args = tuple(self.stack.pop())
        maker = self.stack.pop()
        if isinstance(maker, _Name):
            name, maker = maker.name, maker.value
            if maker is None:
                self.stack.append(_numpy_make(name.rpartition(".")[2], args))
                return
            if not _VALUES.fullmatch(name):
                self._fillable.add(id(maker))
            elif maker is collections.defaultdict and args and isinstance(args[0], _Name):
                if not args[0].name.startswith("builtins."):
                    raise Refused(f"a defaultdict of {args[0].name}")
                args = (args[0].value,)
        elif id(maker) not in self._callable:
            raise Refused(f"to call a {type(maker).__name__}")
        self.stack.append(maker.__new__(maker, *args) if is_new else maker(*args))

    def _fill(self) -> None:
        target, numpy = self.stack[-2], sys.modules.get("numpy")
        if numpy and isinstance(target, (numpy.ndarray, numpy.dtype)):
            _numpy_fill(target, self.stack.pop())
        elif id(type(target)) in self._fillable:
            _INSTRUCTIONS[pickle.BUILD[0]](self)
        elif self.stack.pop():  # a subclass of str has a state, which is empty
            raise Refused(f"to change a {type(target).__name__}")

    dispatch: ClassVar[Any] = dict(_INSTRUCTIONS)
    dispatch[pickle.REDUCE[0]] = lambda self: self._make(is_new=False)
    dispatch[pickle.NEWOBJ[0]] = lambda self: self._make(is_new=True)
    dispatch[pickle.BUILD[0]] = _fill
    dispatch[pickle.SETITEM[0]] = _only_into(dict, pickle.SETITEM, -3)
    dispatch[pickle.SETITEMS[0]] = _only_into(dict, pickle.SETITEMS, None)
    dispatch[pickle.APPEND[0]] = _only_into((list, collections.deque), pickle.APPEND, -2)
    dispatch[pickle.APPENDS[0]] = _only_into((list, collections.deque), pickle.APPENDS, None)
    dispatch[pickle.ADDITEMS[0]] = _only_into(set, pickle.ADDITEMS, None)
    dispatch.update(dict.fromkeys(pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX, _never))
    dispatch.update(dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.PERSID, _never))
