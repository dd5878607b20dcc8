"""What rewritten lines call. Each era is a builtin, which fills as the libraries are imported.

torch.compile follows these functions, so they keep to what it can trace.
"""

import builtins
import operator
import os
import sys

from .lines import Authors

TYPE_CHECKING = False  # this is imported as Python starts
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Set, Tuple

    Function = Callable[..., Any]
    Maker = Callable[[Function], Function]  # given today's function, it returns the old one

BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift")
COMPARING = ("eq", "ne", "lt", "le", "gt", "ge")
UNARY = ("neg", "invert")
_OPERATORS = {
    f"__{name}__": getattr(operator, f"__{name}__")
    for name in (*BINARY, *(f"i{name}" for name in BINARY), *COMPARING, *UNARY)
}
_OF_LINES = ("line", "result")
_ITEMS: "Dict[str, Function]" = {"__getitem__": operator.getitem, "__setitem__": operator.setitem}
_Method: "Any" = type(Authors("", []).era)  # importing `types` would slow every start

ERAS: "List[Era]" = []
AUTHORS: Authors


def start(rows: "List[Any]", eras: "List[List[str]]") -> None:
    """`eras` holds the keys of each era's rows."""
    global AUTHORS
    changed = [row for row in rows if len(row) > 6]
    libraries = [row[0].partition(".")[0] for row in changed]
    AUTHORS = Authors(os.path.dirname(os.path.dirname(__file__)), libraries)
    for number, keys in enumerate(eras):
        ERAS.append(Era(set(keys), changed))
        setattr(builtins, builtin(number), ERAS[-1])


def restore(row: "List[Any]", holder: "Any", name: str, target: "Any") -> None:
    """Restore one name of an entry, now that its module is imported."""
    _, kind, _, _, values, key, layers = row

    def make_old(new: "Function") -> "Any":
        return target(new, **values)

    if kind == "setting" and hasattr(holder, "update"):  # a flag of JAX's kind is read-only
        holder.update(name, target)
    elif kind == "setting":
        setattr(holder, name, target)
    elif kind == "object" or name in layers:
        from . import objects

        if kind == "object":
            objects.add(holder, name, make_old, key)
        for method in layers.get(name, ()):
            objects.add_layer(method, name, make_old, key)
    for era in ERAS if kind in _OF_LINES else ():
        if key in era.keys:
            era.add(holder, name, make_old)


def builtin(number: int) -> str:
    return f"__envsolve_{number}__"


def of_operator(name: str) -> str:
    """An era's attribute for `__add__` and the like."""
    return "op_" + name.strip("_")


class Era:
    def __init__(self, keys: "Set[str]", rows: "List[Any]") -> None:
        self.keys, self._rows = keys, rows
        self.__module__ = "builtins"  # where pickle looks for it
        # By name: a class with its old method, and one of today's functions with the old one.
        self.methods: Dict[str, List[Tuple[type, Function]]] = {}
        self.functions: Dict[str, List[Tuple[Function, Function]]] = {}
        self._olds: Dict[str, Dict[type, Function]] = {}  # by name and class
        self.with_items: Tuple[type, ...] = ()
        vars(self).update(
            (of_operator(name), plain) for name, plain in {**_OPERATORS, **_ITEMS}.items()
        )

    def __reduce__(self) -> str:
        """cloudpickle sends a function's globals along with it."""
        return builtin(ERAS.index(self))

    def rows(self) -> "List[Any]":
        """Those that lines are rewritten for."""
        return [row for row in self._rows if row[1] in _OF_LINES and row[5] in self.keys]

    def attribute(self, owner: "Any", name: str) -> "Any":
        """In place of `owner.name`."""
        for kind, old in self.methods.get(name, ()):
            if isinstance(owner, kind):
                return old(owner)
        return self.named(getattr(owner, name), name)

    def of_data(self, owner: "Any", name: str) -> "Any":
        """In place of `owner.data.name`."""
        for kind, old in self.methods.get(f"data.{name}", ()):
            if isinstance(owner, kind):
                return old(owner)
        return self.attribute(owner.data, name)

    def named(self, found: "Any", name: str) -> "Any":
        """In place of a name that may be a library's function."""
        for new, old in self.functions.get(name, ()):
            if found is new:
                return old
            if isinstance(found, _Method) and found.__func__ is new:
                return _partial()(old, found.__self__)
        return found

    def getattr(self, owner: "Any", name: str, *default: "Any") -> "Any":
        if (name in self.methods or name in self.functions) and hasattr(owner, name):
            return self.attribute(owner, name)
        return getattr(owner, name, *default)

    def items(self, owner: "Any") -> "Any":
        """In place of what is indexed."""
        return _Items(self, owner) if isinstance(owner, self.with_items) else owner

    def add(self, holder: "Any", name: str, make_old: "Maker") -> None:
        """Restore one name. The newest change comes first, and each older one wraps it."""
        plain = _OPERATORS.get(name) or _ITEMS.get(name)
        if plain:
            self._add_operator(holder, name, make_old, plain)
        elif hasattr(holder, "__objclass__"):  # the attribute `data` of a tensor
            self._add_method(holder.__objclass__, f"data.{name}", make_old, _data_caller(name))
        elif not _is_found_by_type(holder, name):
            self._add_function(getattr(holder, name), name, make_old)
        elif callable(getattr(holder, name)):
            self._add_method(holder, name, make_old, _caller(name))
        else:
            self._add_method(holder, name, make_old, lambda self: getattr(self, name), bound=False)

    def _around(self, kind: type, name: str, make_old: "Maker", today: "Function") -> "Any":
        """Return the old function for each class. A tensor's is last, as it handles arrays too."""
        olds = self._olds.setdefault(name, {})
        olds[kind] = make_old(olds.get(kind, today))
        return sorted(olds.items(), key=lambda pair: pair[0].__name__ == "Tensor")

    def _add_operator(self, kind: type, name: str, make_old: "Maker", plain: "Function") -> None:
        operate = plain
        for each, old in self._around(kind, name, make_old, plain):
            operate = _operator(name, each, old, operate)
        setattr(self, of_operator(name), operate)
        if name in _ITEMS and kind not in self.with_items:
            self.with_items += (kind,)

    def _add_method(
        self, kind: type, name: str, make_old: "Maker", today: "Function", bound: bool = True
    ) -> None:
        olds = self._around(kind, name, make_old, today)
        self.methods[name] = [(each, _binder(old) if bound else old) for each, old in olds]

    def _add_function(self, new: "Function", name: str, make_old: "Maker") -> None:
        new = new.__func__ if isinstance(new, _Method) else new  # bound to a class, or one object
        pairs = self.functions.get(name, [])
        old = make_old(next((old for today, old in pairs if today is new), new))
        if hasattr(old, "__code__"):
            old = _picklable(old, new, f"{name}_{ERAS.index(self)}_{len(pairs)}")
        self.functions[name] = [*(pair for pair in pairs if pair[0] is not new), (new, old)]


def _partial() -> "Any":
    return sys.modules["functools"].partial


def _is_found_by_type(holder: "Any", name: str) -> bool:
    """Whether the method is compiled or a tensor's, so that a bound one does not show its class."""
    is_plain = hasattr(getattr(holder, name), "__code__")
    return isinstance(holder, type) and (not is_plain or holder.__name__ == "Tensor")


def _caller(name: str) -> "Function":
    """Call the method that a subclass may have in its place."""
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def _picklable(old: "Function", new: "Function", name: str) -> "Function":
    """A data set may hold the function, and goes to its workers by pickle."""
    old.__module__, old.__qualname__ = __name__, name
    globals()[name] = old
    # A compiled function does not become a method when a class holds it.
    return old if hasattr(new, "__code__") else _partial()(old)


def _data_caller(name: str) -> "Function":
    return lambda self, *args, **kwargs: getattr(self.data, name)(*args, **kwargs)


def _binder(old: "Function") -> "Function":
    partial = _partial()
    return lambda owner: partial(old, owner)


def _operator(name: str, kind: type, old: "Function", today: "Function") -> "Function":
    def of_first(a: "Any", *rest: "Any") -> "Any":
        return old(a, *rest) if isinstance(a, kind) else today(a, *rest)

    def of_either(a: "Any", b: "Any") -> "Any":
        return old(a, b) if isinstance(a, kind) or isinstance(b, kind) else today(a, b)

    return of_first if name in _ITEMS or name.strip("_") in UNARY else of_either


class _Items:
    def __init__(self, era: "Any", owner: "Any") -> None:
        self.era, self.owner = era, owner

    def __getitem__(self, index: "Any") -> "Any":
        return self.era.op_getitem(self.owner, index)

    def __setitem__(self, index: "Any", value: "Any") -> None:
        self.era.op_setitem(self.owner, index, value)
