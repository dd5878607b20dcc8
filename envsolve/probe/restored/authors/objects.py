"""Objects that one of the authors' lines makes keep their old behaviour, whoever calls them."""

import inspect
import sys
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any, Callable, Dict

from ..names import PACKAGE, resolve
from . import eras

Function = Callable[..., Any]
Maker = Callable[[Function], Function]
MARK = "_envsolve_before"  # on such an object: the keys of its entries, as plain data
_FUNCTIONALS: Dict[str, Any] = {}  # for each layer, torch.nn.functional with its changes so far
_HOOKS = "_envsolve_probe"  # a trial's lie between the authors' line and the class
_TOGETHER = {"torch": ("torch", "torchvision"), "torchvision": ("torch", "torchvision")}


def add(kind: Any, name: str, make_old: Maker, key: str, marks: bool = False) -> None:
    new, done = getattr(kind, name), (key, marks)
    if done in getattr(new, MARK, ()):  # it is inherited from a class that has it
        return
    old = make_old(new)
    top = kind.__module__.partition(".")[0]
    own = (PACKAGE, _HOOKS, *_TOGETHER.get(top, (top,)))
    mark = MARK  # `method` gets other globals

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        (old if _is_made_before(key, own) else new)(self, *args, **kwargs)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (old if key in self.__dict__.get(mark, ()) else new)(self, *args, **kwargs)

    # TorchScript compiles the source of what is wrapped, with the globals of the wrapper.
    names = getattr(inspect.unwrap(new), "__globals__", globals())
    wrapper = wraps(new)(init if name == "__init__" else _with_globals(method, names))
    setattr(wrapper, MARK, (done, *getattr(new, MARK, ())))
    setattr(kind, name, wrapper)
    if name != "__init__":
        add(kind, "__init__", lambda today: _marking(today, key), key, marks=True)


def add_layer(path: str, name: str, make_old: Maker, key: str) -> None:
    """Have the method of a layer, such as "ReLU.forward", call the old `F.name`."""
    owner, _, method = f"torch.nn.{path}".rpartition(".")
    kind = resolve(owner)
    today = inspect.unwrap(getattr(kind, method))
    functional = ModuleType("functional")
    vars(functional).update(vars(_FUNCTIONALS.get(path, today.__globals__["F"])))
    setattr(functional, name, make_old(getattr(functional, name)))
    _FUNCTIONALS[path] = functional
    # torch.compile looks a function's globals up in the module that they name.
    home = ModuleType(f"{__name__}_{len(sys.modules)}")
    vars(home).update(today.__globals__, F=functional, __name__=home.__name__, __spec__=None)
    sys.modules[home.__name__] = home
    add(kind, method, lambda _: _with_globals(today, vars(home)), key)


def _with_globals(function: Any, names: Dict[str, Any]) -> Function:
    parts = (function.__name__, function.__defaults__, function.__closure__)
    return FunctionType(function.__code__, names, *parts)


def _marking(new: Function, key: str) -> Function:
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        vars(self)[MARK] = sorted({key, *vars(self).get(MARK, ())})
        new(self, *args, **kwargs)

    return init


def _is_made_before(key: str, own: Any) -> bool:
    """Whether the first caller outside the class's own library is a line of that era."""
    frame: Any = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in own:
        frame = frame.f_back
    number = eras.AUTHORS.era(frame.f_code.co_filename, frame.f_lineno) if frame else 0
    return key in eras.ERAS[number].keys
