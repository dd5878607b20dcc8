"""Masks of bytes. Before torch 1.2 a comparison gave bytes, and ~ was 1 - x.

A comparison still gives booleans, which are safe in the hands of newer code. They turn into bytes
where an old line computes with them.
"""

from typing import Any, Callable

import torch
from torch import Tensor

from ..masks import as_booleans

Function = Callable[..., Any]
_UNDATED = (
    "~ on a mask of bytes is `1 - mask` before torch 1.2 and bitwise from then on, and envsolve "
    "cannot tell which this repo was written for. Write `mask == 0` or `mask.bitwise_not()`, or "
    "pin the authors' torch in the repo's requirements and run `envsolve install`."
)


def _is_bool(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype is torch.bool


def _bytes(value: Any) -> Any:
    return value.byte() if _is_bool(value) else value


def on_bytes(new: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        for value in args:
            if isinstance(value, Tensor) and value.dtype is torch.bool:
                return new(*[_bytes(each) for each in args], **kwargs)
        return new(*args, **kwargs)

    return call


def product(new: Function) -> Function:
    """That of two masks is a mask."""

    def call(a: Any, b: Any) -> Any:
        return new(a, b) if _is_bool(a) == _is_bool(b) else new(_bytes(a), _bytes(b))

    return call


def difference(new: Function) -> Function:
    """`1 - mask` is a mask."""

    def call(a: Any, b: Any) -> Any:
        return ~b if _is_bool(b) and type(a) is int and a == 1 else new(_bytes(a), _bytes(b))

    return call


def _become_bytes(mask: Any) -> None:
    for each in (mask, mask._base):
        if _is_bool(each):
            each.data = each.data.byte() if mask._base is None else each.data.view(torch.uint8)


def counting_in_place(new: Function) -> Function:
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_bool(self):
            _become_bytes(self)
        return new(self, *[_bytes(each) for each in args], **kwargs)

    return call


def combining_in_place(new: Function) -> Function:
    """For *=, &=, |= and ^=, under which masks stay masks."""
    counting = counting_in_place(new)
    return lambda a, b: counting(a, b) if _is_bool(a) != _is_bool(b) else new(a, b)


def assigning(new: Function) -> Function:
    def assign(self: Any, index: Any, value: Any) -> None:
        if _is_bool(self) and not _is_bool(value) and (isinstance(value, Tensor) or value > 1):
            _become_bytes(self)
        new(self, index, value)

    return assign


def logical_not(new: Function) -> Function:
    return lambda self: 1 - self if self.dtype is torch.uint8 else new(self)


def ambiguous_not(new: Function) -> Function:
    def invert(self: Any) -> Any:
        if self.dtype is torch.uint8 and (self <= 1).all():
            raise RuntimeError(_UNDATED)
        return new(self)

    return invert


def selecting(new: Function) -> Function:
    """For masked_fill and its kin. On a GPU, any byte but 0 was true."""

    def call(input: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
        if mask.dtype is torch.uint8:
            mask = mask.bool() if mask.is_cuda else as_booleans(mask)
        return new(input, mask, *args, **kwargs)

    return call
