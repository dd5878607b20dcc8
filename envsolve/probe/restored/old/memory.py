"""Strides, views, and what could be changed in place."""

from typing import Any, Callable

import torch
from torch import Tensor

from .gradients import is_tracked

Function = Callable[..., Any]
_to_array = Tensor.__array__
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)


def is_traced() -> bool:
    """Whether torch.compile or torch.jit.trace is making a graph, and so sees no memory."""
    return bool(_is_compiling() or torch._C._get_tracing_state())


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
        if is_traced():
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


def chunk(new: Function) -> Function:
    """Its results could be changed in place. torch keeps that under another name."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return (torch.unsafe_chunk if args and is_tracked(args[0]) else new)(*args, **kwargs)

    return call


def split(new: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) < 2 or not is_tracked(args[0]):
            return new(*args, **kwargs)
        is_listed = isinstance(args[1], (list, tuple))
        return (torch.unsafe_split_with_sizes if is_listed else torch.unsafe_split)(*args, **kwargs)

    return call


def in_place(new: Function) -> Function:
    """A part of a parameter could be set, as when a layer is made."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(self, Tensor) or is_traced():
            return new(self, *args, **kwargs)
        _refuse_copy(self)
        whole = self if self._base is None else self._base
        if self.requires_grad and whole.is_leaf:
            # `bias[0] += 1` ends by assigning that part to itself.
            tracked = (value for value in args if getattr(value, "requires_grad", False))
            if any(value._base is not whole for value in tracked):
                return new(self, *args, **kwargs)
            args = tuple(value.detach() if isinstance(value, Tensor) else value for value in args)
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
    """NumPy took a single number as a Python float, wherever it lay: `np.mean(losses)`.

    One with a gradient still stops, as NumPy used to keep that in a sum.
    """
    return _to_array(self.cpu() if self.numel() == 1 else self, *args, **kwargs)
