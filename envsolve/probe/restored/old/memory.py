"""Strides, views, and what could be changed in place."""

from typing import Any, Callable

import torch
from torch import Tensor

Function = Callable[..., Any]
_FEW_PARTS = 4  # the backward pass of each slice takes as long as that of the whole
_to_array = Tensor.__array__
is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)


def contiguous(new: Function) -> Function:
    """A copy was contiguous, which a repo's own kernels take for granted."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        made = new(input, *args, **kwargs)
        if made is input or not isinstance(made, Tensor) or made.layout is not torch.strided:
            return made
        if made.is_contiguous() or "memory_format" in kwargs:
            return made
        if made.is_leaf and made.requires_grad:
            return made.detach().contiguous().requires_grad_()
        return made.contiguous()

    return call


def view(new: Function) -> Function:
    """Results now keep the strides of a transposed input, where they were contiguous."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.is_contiguous():
            return new(self, *args, **kwargs)
        if is_compiling():
            return new(self.contiguous(), *args, **kwargs)
        try:
            return new(self, *args, **kwargs)
        except RuntimeError as error:
            if "view size is not compatible" not in str(error):
                raise
        if self._base is not None:
            return _unwritable(new(self.contiguous(), *args, **kwargs))
        self.data = self.data.contiguous()  # so that writing to the view still writes to it
        return new(self, *args, **kwargs)

    return call


def _unwritable(copy: Any) -> Any:
    vars(copy)["_envsolve_copied"] = True
    return copy


def _refuse_copy(tensor: Any) -> None:
    if "_envsolve_copied" in tensor.__dict__:
        raise RuntimeError(
            "this writes to a view() of a tensor that is no longer contiguous, so the write would "
            "be lost. Call .contiguous() on that tensor where it is made."
        )


def parts(new: Function) -> Function:
    """For chunk and split, whose results were slices that could be changed in place."""

    def call(*args: Any, **kwargs: Any) -> Any:
        made = new(*args, **kwargs)
        if not (args and args[0].requires_grad and 0 < len(made) <= _FEW_PARTS):
            return made
        dim, start, slices = args[2] if len(args) > 2 else kwargs.get("dim", 0), 0, []
        for part in made:
            slices.append(args[0].narrow(dim, start, part.shape[dim]))
            start += part.shape[dim]
        return tuple(slices)

    return call


def in_place(new: Function) -> Function:
    """A part of a parameter could be set, as when a layer is made."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self, Tensor) or is_compiling():
            return new(self, *args, **kwargs)
        _refuse_copy(self)
        is_leafs = self.requires_grad and (self if self._base is None else self._base).is_leaf
        if is_leafs and not any(getattr(value, "requires_grad", False) for value in args):
            new(self.detach(), *args, **kwargs)
            return self
        return new(self, *args, **kwargs)

    return call


def resizing_data(new: Function) -> Function:
    """`x.data` was x itself, so that `x.data.resize_()` resized x."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        self.data = resized = new(self, *args, **kwargs)
        return resized

    return call


def to_array(self: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy took a single number as a Python float, wherever it lay: `np.mean(losses)`."""
    return _to_array(self.detach().cpu() if self.numel() == 1 else self, *args, **kwargs)
