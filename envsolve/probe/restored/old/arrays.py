"""What NumPy once accepted or returned, apart from the types of its arithmetic."""

from functools import wraps
from types import GeneratorType
from typing import Any, Callable

import numpy as np

from .sums import widening

Function = Callable[..., Any]


def _of_objects(value: Any) -> Any:
    """A ragged sequence as an array of objects, and anything else as it is."""
    if isinstance(value, (list, tuple)):
        try:
            np.shape(value)
        except ValueError:
            return np.array(value, dtype=object)
    return value


def ragged(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return new(*args, **kwargs)
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
        return ragged_files(new)(*args, **kwargs)

    return call


def ragged_files(new: Function) -> Function:
    """Converts first, as a second try would find the file half written."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        return new(*map(_of_objects, args), **{k: _of_objects(v) for k, v in kwargs.items()})

    return call


def ragged_parts(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return new(*args, **kwargs)
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
        return new(list(map(_of_objects, args[0])), *args[1:], **kwargs)

    return call


def indexing(new: Function) -> Function:
    """A short list that held a sequence, a slice, None or `...` was taken for a tuple."""

    def is_axis(part: Any) -> bool:
        is_sequence = isinstance(part, (list, tuple, range, slice, np.ndarray))
        return is_sequence or part is None or part is ... or getattr(part, "ndim", 0) > 0

    def call(array: Any, index: Any, *value: Any) -> Any:
        if type(index) is list and len(index) <= 32 and any(map(is_axis, index)):
            index = tuple(index)
        return new(array, index, *value)

    return call


def wrapping_around(new: Function) -> Function:
    """For `array[index] = number`, where the array's integers are too small for it."""

    def call(array: Any, index: Any, value: Any) -> None:
        try:
            new(array, index, value)
        except OverflowError:
            new(array, index, np.array(value, np.int64).astype(array.dtype))

    return call


def equal(new: Function, of_other_shapes: bool = False) -> Function:
    """Shapes that did not broadcast were unequal, as in `array == []`."""

    def call(a: Any, b: Any) -> Any:
        try:
            return new(a, b)
        except ValueError as error:
            if "could not be broadcast" not in str(error):
                raise
            return of_other_shapes

    return call


def unequal(new: Function) -> Function:
    return equal(new, of_other_shapes=True)


def taking_one(new: Function) -> Function:
    """For `array[index] = other`, where one place is given an array of one number."""

    def call(array: Any, index: Any, value: Any) -> None:
        try:
            new(array, index, value)
        except ValueError:
            if not (isinstance(value, np.ndarray) and value.size == 1):
                raise
            new(array, index, value.item())

    return call


def making(new: Function) -> Function:
    """For `array`: numbers wrapped around, and copy=False copied where it had to."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not kwargs.get("copy", True):
            kwargs["copy"] = None
        try:
            return new(*args, **kwargs)
        except OverflowError:
            return new(np.array(args[0], np.int64), *args[1:], **kwargs)

    return call


def filling(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return new(*args, **kwargs)
        except OverflowError:
            return new(args[0], np.int64(args[1]), *args[2:], **kwargs)

    return call


def stacking(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if args and not hasattr(args[0], "__getitem__"):
            args = (list(args[0]), *args[1:])
        return new(*args, **kwargs)

    return call


def summing(new: Function) -> Function:
    """A generator was handed to Python's `sum`."""
    total = widening(sum)

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_generator = args and isinstance(args[0], GeneratorType)
        return total(args[0]) if is_generator else new(*args, **kwargs)

    return call


def in_a_list(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = new(*args, **kwargs)
        return list(result) if isinstance(result, tuple) else result

    return call


def truncating(new: Function) -> Function:
    """For linspace, which rounded integers towards zero."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if np.dtype(kwargs.get("dtype")).kind != "i" or kwargs.get("retstep"):
            return new(*args, **kwargs)
        return new(*args, **dict(kwargs, dtype=None)).astype(kwargs["dtype"])

    return call


def delete(new: Function) -> Function:
    """In a sequence, any number was an integer, and those that were negative or too great none."""

    @wraps(new)
    def call(arr: Any, obj: Any, axis: Any = None) -> Any:
        if not isinstance(obj, slice) and np.ndim(obj):
            obj = np.asarray(obj).astype(np.intp)
            obj = obj[(obj >= 0) & (obj < np.size(arr, axis))]
        return new(arr, obj, axis)

    return call


def expand_dims(new: Function) -> Function:
    @wraps(new)
    def call(a: Any, axis: Any) -> Any:
        return new(a, min(axis, np.ndim(a)) if isinstance(axis, int) else axis)

    return call


def issubdtype(new: Function) -> Function:
    """A type that was not one of NumPy's own stood for its whole family."""

    @wraps(new)
    def call(arg1: Any, arg2: Any) -> Any:
        is_own = isinstance(arg2, type) and issubclass(arg2, np.generic)
        return new(arg1, arg2 if is_own else np.dtype(arg2).type.mro()[1])

    return call


def flat_inverse(new: Function) -> Function:
    """For unique, of whose results only the first had more than one dimension."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        found = new(*args, **kwargs)
        return (found[0], *map(np.ravel, found[1:])) if isinstance(found, tuple) else found

    return call


def solve(new: Function) -> Function:
    """With one dimension less than `a`, `b` was a stack of vectors."""

    @wraps(new)
    def call(a: Any, b: Any) -> Any:
        if np.ndim(b) == np.ndim(a) - 1 > 1:
            return new(a, np.expand_dims(b, -1))[..., 0]
        return new(a, b)

    return call


def real_where_possible(new: Function) -> Function:
    """For eig and eigvals."""

    @wraps(new)
    def call(a: Any) -> Any:
        found = new(a)
        is_pair = isinstance(found, tuple)
        if np.iscomplexobj(a) or (found[0] if is_pair else found).imag.any():
            return found
        return type(found)(*(part.real for part in found)) if is_pair else found.real

    return call


def cross(new: Function) -> Function:
    """A vector of two lay in a plane, and the product of two such was a number."""

    @wraps(new)
    def call(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or 2 not in (np.shape(a)[-1], np.shape(b)[-1]):
            return new(a, b, *args, **kwargs)
        a, b = np.asarray(a), np.asarray(b)
        result = new(*(np.insert(v, 2, 0, -1) if v.shape[-1] == 2 else v for v in (a, b)))
        return result[..., 2] if a.shape[-1] == b.shape[-1] else result

    return call


def sign(new: Function) -> Function:
    """That of a complex number's real part, or else of its imaginary one."""

    @wraps(new)
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        if np.iscomplexobj(x):
            x = np.where(np.real(x), np.real(x), np.imag(x)).astype(np.result_type(x))
        return new(x, *args, **kwargs)

    return call
