"""A deep model on a CPU: of a row of large blocks that are alike, the first two stand in for all.

The model keeps its length, so that the script may count and index its blocks.
"""

import functools
import sys
import weakref
from typing import Any, Dict, List, Tuple

from . import run

_LARGE = 4_000_000  # weights in a block
_Made = Tuple[Any, Dict[Any, Any]]  # a block, and the arguments that it was made with
_rows: Dict[Tuple[Any, ...], List[_Made]] = {}


def hook(torch: Any) -> None:
    torch.nn.Module.__new__ = _new


def _new(kind: Any, *args: Any, **named: Any) -> Any:
    caller, block = sys._getframe(1), object.__new__(kind)
    if kind.__module__.startswith("torch.") or not (args or named) or not run.own_frame():
        return block
    maker = caller.f_back if caller.f_code.co_name == "<listcomp>" else caller
    owner = id(maker.f_locals.get("self")) if maker else 0
    given = {key: _plain(value) for key, value in (*enumerate(args), *named.items())}
    row = _rows.setdefault((kind, owner, caller.f_code, caller.f_lineno), [])
    if len(row) >= 2 and _is_next(given, *row[-2:]) and run.guess("layers", [2, 0]):
        run.stand_in("layers", "two blocks for a row of them")
        return _again(row[-1][0])
    row[:] = [*row[-1:], (block, given)]
    return block


def _plain(value: Any) -> Any:
    return value if isinstance(value, (int, str, type(None))) else type(value)


def _is_next(given: Dict[Any, Any], first: _Made, second: _Made) -> bool:
    """What differs between two blocks with the same weights, such as their number, is no matter."""
    sizes = [[p.shape for p in b.parameters()] for b, _ in (first, second) if vars(b)]
    if len(sizes) < 2 or sizes[0] != sizes[1] or sum(s.numel() for s in sizes[0]) < _LARGE:
        return False
    return all(given.get(k) == value for k, value in second[1].items() if first[1].get(k) == value)


def _again(block: Any) -> Any:
    """Python is about to call its `__init__` once more."""
    kind = type(block)
    own = vars(kind).get("__init__")

    def once(*args: Any, **named: Any) -> None:
        del kind.__init__
        if own:
            kind.__init__ = own

    kind.__init__ = once
    if not hasattr(kind.forward, "envsolve_once"):
        kind.forward = _once_in_a_row(kind.forward)
    return block


def _once_in_a_row(forward: Any) -> Any:
    """A block that is given its own result passes it on."""
    last: List[Any] = [None, None]  # the block, and its result

    @functools.wraps(forward)
    def call(block: Any, *args: Any, **named: Any) -> Any:
        if args and last[0] is block and last[1]() is args[0]:
            return args[0]
        result = forward(block, *args, **named)
        if args and getattr(result, "shape", 0) == getattr(args[0], "shape", 1):
            last[:2] = block, weakref.ref(result)
        return result

    vars(call)["envsolve_once"] = True
    return call
