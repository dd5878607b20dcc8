"""Indices that torch used to accept. Each wraps both reading and assigning."""

from typing import Any, Callable

import torch
from torch import Tensor

from ..masks import as_booleans
from .memory import is_traced

Function = Callable[..., Any]


def _converting(new: Function, convert: Callable[[Any, Any], Any]) -> Function:
    """`convert` is given the tensor, and each tensor in its index."""

    def call(self: Any, index: Any, *value: Any) -> Any:
        if isinstance(index, Tensor):
            index = convert(self, index)
        elif isinstance(index, tuple):
            index = tuple([convert(self, p) if isinstance(p, Tensor) else p for p in index])
        return new(self, index, *value)

    return call


def from_any_device(new: Function) -> Function:
    return _converting(new, lambda self, part: part.cpu() if part.is_cuda > self.is_cuda else part)


def by_bytes(new: Function) -> Function:
    def convert(self: Any, part: Any) -> Any:
        if part.dtype is not torch.uint8:
            return part
        return part.bool() if part.is_cuda else as_booleans(part)

    return _converting(new, convert)


def by_mask_of_any_shape(new: Function) -> Function:
    def call(self: Any, index: Any, *value: Any) -> Any:
        is_mask = isinstance(index, Tensor) and index.dtype in (torch.bool, torch.uint8)
        fits = is_mask and index.numel() == self.numel()
        return new(self, index.reshape(self.shape) if fits else index, *value)

    return call


def first_of_a_number(new: Function) -> Function:
    """For `loss.data[0]`."""

    def call(self: Any, index: Any) -> Any:
        return self if self.dim() == 0 and type(index) is int and index == 0 else new(self, index)

    return call


def any_value(new: Function) -> Function:
    """A single number of any dtype could be assigned, and so could a later part of the tensor."""

    def assign(self: Any, index: Any, value: Any) -> None:
        if isinstance(value, Tensor) and value.dim() == 0:
            value = value.to(self.dtype)
        elif isinstance(value, Tensor) and not is_traced() and value._base is not None:
            is_own = value._base is self or value._base is self._base
            part = self[index] if is_own else None
            if part is not None and part._base is not None and part.data_ptr() < value.data_ptr():
                value = value.clone()
        new(self, index, value)

    return assign


def scattering_a_number(new: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_number = len(args) == 4 and isinstance(args[3], Tensor) and args[3].dim() == 0
        return new(*args[:3], args[3].expand_as(args[2])) if is_number else new(*args, **kwargs)

    return call
