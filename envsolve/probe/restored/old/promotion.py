"""NumPy 1's types of results: beside an array a scalar counted by its value, else by its type."""

from functools import wraps
from typing import Any, Callable, List, Sequence

import numpy as np

Function = Callable[..., Any]
_TYPES = {int: np.int64, float: np.float64, complex: np.complex128}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 2}
_WIDEST = (np.int64, np.float64)


def _is_array(value: Any) -> Any:
    return isinstance(value, np.ndarray) and value.ndim


def _typed(value: Any) -> Any:
    """A number of Python's as the scalar that NumPy made of it."""
    kind = _TYPES.get(type(value))
    return kind(value) if kind and (kind is not np.int64 or abs(value) < 2**63) else value


def _beside(dtype: Any, value: Any, signed: bool = False) -> Any:
    """The value in the type of the result. `signed` prefers such a type, if two hold it."""
    if type(value) is float and dtype.char != "e" and abs(value) < 3e38:
        return value
    if type(value) is int and 0 <= value < 128:
        return value
    scalar = _typed(value)
    if not (isinstance(scalar, np.generic) or (type(scalar) is np.ndarray and not scalar.ndim)):
        return value
    if scalar.dtype == dtype or _RANKS.get(scalar.dtype.kind, 3) > _RANKS.get(dtype.kind, -1):
        return value
    least = np.min_scalar_type(scalar)
    if least.kind == "u" and (dtype.kind == "i" or (signed and least.itemsize > dtype.itemsize)):
        with_sign = np.min_scalar_type(-1 - int(scalar))
        least = with_sign if with_sign.itemsize == least.itemsize else least
    return np.promote_types(dtype, least).type(scalar)


def _pair(a: Any, b: Any, signed: bool = False) -> Any:
    if _is_array(a):
        return a, b if _is_array(b) else _beside(a.dtype, b, signed)
    if _is_array(b):
        return _beside(b.dtype, a, signed), b
    if type(a) in _TYPES and isinstance(b, (np.generic, np.ndarray)):
        return _typed(a), b
    return a, _typed(b) if isinstance(a, (np.generic, np.ndarray)) else b


def operator(new: Function, signed: bool = False) -> Function:
    def call(a: Any, b: Any) -> Any:
        if type(a) in _WIDEST and not _is_array(b):
            return new(a, b)
        return new(*_pair(a, b, signed))

    return call


def searching_operator(new: Function) -> Function:
    """Those for which NumPy tried each type in turn, and so came to a signed one first."""
    return operator(new, signed=True)


class ufunc:
    """A function of two operands, which keeps its `reduce`, `at` and so on."""

    def __init__(self, new: Any) -> None:
        self._new = new

    def __call__(self, a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
        signed = self._new.__name__ in ("power", "floor_divide", "remainder")
        return self._new(*_pair(a, b, signed), *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_new"), name)


def _together(values: Sequence[Any]) -> List[Any]:
    first = next(filter(_is_array, values), None)
    return [_typed(value) if first is None else _beside(first.dtype, value) for value in values]


def function(new: Function, first: int = 0, count: int = 3) -> Function:
    """For one whose operands are so many arguments, from the `first`."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        last = first + count
        return new(*args[:first], *_together(args[first:last]), *args[last:], **kwargs)

    return call


def where(new: Function) -> Function:
    return function(new, first=1)


def spaced(new: Function) -> Function:
    """For linspace, which computed in double precision between any two scalars."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        ends = (float(end) if isinstance(end, np.floating) else end for end in args[:2])
        return new(*ends, *args[2:], **kwargs)

    return call


def in_double(new: Function) -> Function:
    """For the Fourier transforms and percentiles."""

    @wraps(new)
    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        a = np.asanyarray(a)
        if a.dtype.char in "efF":
            a = a.astype(np.promote_types(a.dtype, np.float64))
        return new(a, *args, **kwargs)

    return call


class rounding(ufunc):
    """For floor and its like, which turned integers into floats."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._new(*args, **kwargs)
        dtype = getattr(result, "dtype", None)
        if isinstance(dtype, np.dtype) and dtype.kind in "biu" and len(args) == 1 and not kwargs:
            return result.astype(np.promote_types(dtype, np.float16))
        return result
