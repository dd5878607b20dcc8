"""Objects that one of the authors' lines makes keep their old behaviour, whoever calls them."""

import sys
from functools import wraps
from typing import Any, Callable

from ..names import PACKAGE
from . import eras

Function = Callable[..., Any]
MARK = "_envsolve_before"  # on such an object: the keys of its entries, as plain data
_TOGETHER = {"torch": ("torch", "torchvision"), "torchvision": ("torch", "torchvision")}


def add(kind: Any, name: str, make_old: Callable[[Function], Function], key: str) -> None:
    new = getattr(kind, name)
    old = make_old(new)
    top = kind.__module__.partition(".")[0]
    own = (PACKAGE, *_TOGETHER.get(top, (top,)))

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        (old if _is_made_before(key, own) else new)(self, *args, **kwargs)

    @wraps(new)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (old if key in vars(self).get(MARK, ()) else new)(self, *args, **kwargs)

    if name == "__init__":
        setattr(kind, name, init)
    else:
        setattr(kind, name, method)
        add(kind, "__init__", lambda today: _marking(today, key), key)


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
