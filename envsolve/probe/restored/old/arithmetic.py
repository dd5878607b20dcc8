"""Arithmetic on tensors of whole numbers, from before torch promoted them to floats."""

import numbers
from typing import Any, Callable

import torch
from torch import Tensor

Function = Callable[..., Any]
_HAS_ROUNDING_MODE = "rounding_mode" in (torch.div.__doc__ or "")


def _is_whole_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and not (value.dtype.is_floating_point or value.is_complex())


def _is_whole(value: Any) -> bool:
    return _is_whole_tensor(value) or isinstance(value, (int, numbers.Integral))


def _cast(value: Any, like: Any) -> Any:
    """A number, or a tensor that is one, in the dtype of the other operand."""
    if isinstance(value, Tensor):
        return value.to(like.dtype) if value.dim() == 0 and like.dim() > 0 else value
    if isinstance(value, (int, float, numbers.Real)):
        number: Any = value
        return bool(number) if like.dtype is torch.bool else int(number)
    return value


def casting(new: Function) -> Function:
    """A number took the dtype of the tensor: `labels * 0.5` was zero."""

    def call(*args: Any, **kwargs: Any) -> Any:
        like = args[0] if args else None
        if len(args) > 1 and isinstance(args[1], Tensor):
            like = like if isinstance(like, Tensor) and like.dim() >= args[1].dim() else args[1]
        if not _is_whole_tensor(like):
            return new(*args, **kwargs)
        cast = {name: _cast(value, like) for name, value in kwargs.items()}
        return new(*[_cast(value, like) for value in args], **cast)

    return call


def clamping(new: Function) -> Function:
    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_whole_tensor(input):
            return new(input, *args, **kwargs)

        def whole(bound: Any) -> Any:
            return bound.to(input.dtype) if isinstance(bound, Tensor) else _cast(bound, input)

        return new(input, *map(whole, args), **{k: whole(v) for k, v in kwargs.items()})

    return call


def crossed_bounds(new: Function) -> Function:
    """For clamp: where the lower bound was the higher, it won for the elements below it."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        low, high = (*args, *(kwargs.get(name) for name in ("min", "max")[len(args) :]))[:2]
        if isinstance(low, (int, float)) and isinstance(high, (int, float)) and low > high:
            below = input < low
            return new(input, *args, **kwargs).masked_fill_(below, low)
        return new(input, *args, **kwargs)

    return call


def whole_power(new: Function) -> Function:
    def call(a: Any, b: Any, **kwargs: Any) -> Any:
        like = a if isinstance(a, Tensor) else b
        if _is_whole_tensor(like) and not (_is_whole(a) and _is_whole(b)):
            return new(a, b, **kwargs).to(like.dtype) if like is a else new(int(a), b, **kwargs)
        return new(a, b, **kwargs)

    return call


def _truncated(a: Any, b: Any, **kwargs: Any) -> Any:
    if _HAS_ROUNDING_MODE:
        return torch.div(a, b, rounding_mode="trunc", **kwargs)
    return torch.floor_divide(a, b, **kwargs)  # which truncates, in those releases


def division(new: Function, in_place: bool = False) -> Function:
    def call(input: Any, other: Any, **kwargs: Any) -> Any:
        if (
            isinstance(input, Tensor) and input.dtype.is_floating_point
        ) or "rounding_mode" in kwargs:
            return new(input, other, **kwargs)
        if not (_is_whole(input) and _is_whole(other)):
            return new(input, other, **kwargs)
        result = _truncated(input, other, **kwargs)
        return input.copy_(result) if in_place and isinstance(input, Tensor) else result

    return call


def number_over_tensor(new: Function) -> Function:
    """For `2.5 / labels`, which cast the number for longer than the other operators did."""
    return lambda a, b: (
        new(int(a), b) if isinstance(a, float) and _is_whole_tensor(b) else new(a, b)
    )


def floor_division(new: Function, in_place: bool = False) -> Function:
    def call(input: Any, other: Any, **kwargs: Any) -> Any:
        if not all(isinstance(x, (Tensor, int, float, numbers.Real)) for x in (input, other)):
            return new(input, other, **kwargs)
        result = _truncated(input, other, **kwargs)
        return input.copy_(result) if in_place and isinstance(input, Tensor) else result

    return call


def rebinding(new: Function) -> Function:
    """For `x //= 2` and `x %= 2`, which left the tensor that x had named as it was."""

    def call(a: Any, b: Any) -> Any:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            a = torch.broadcast_tensors(a, b)[0].to(torch.result_type(a, b))
        return new(a.clone() if isinstance(a, Tensor) else a, b)

    return call


def remainder(new: Function) -> Function:
    """It cast a Python number for longer than the other operators did."""
    cast = casting(new)
    return lambda a, b, **kwargs: (new if isinstance(b, Tensor) else cast)(a, b, **kwargs)


def rebinding_remainder(new: Function) -> Function:
    return remainder(rebinding(new))


def full(new: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dtype") is None and kwargs.get("out") is None:
            kwargs["dtype"] = torch.get_default_dtype()
        return new(*args, **kwargs)

    return call


def hundred_steps(new: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return new(*args, **kwargs) if len(args) > 2 else new(*args, **{"steps": 100, **kwargs})

    return call


def numpy_floats(new: Function) -> Function:
    """For torch.tensor, to which a NumPy float64 was a Python float."""

    def call(data: Any, *args: Any, **kwargs: Any) -> Any:
        made, first = new(data, *args, **kwargs), data
        if made.dtype is not torch.float64 or args or kwargs.get("dtype"):
            return made
        while isinstance(first, (list, tuple)) and first:
            first = first[0]
        is_number = isinstance(first, (int, float))
        return new(data, **dict(kwargs, dtype=torch.get_default_dtype())) if is_number else made

    return call
