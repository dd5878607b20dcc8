"""Gradients at ties and bounds, and what autograd used to let pass."""

from typing import Any, Callable

import torch
from torch import Tensor

Function = Callable[..., Any]


def is_tracked(value: Any) -> bool:
    """Not under torch.jit.trace, which checks that a second run without gradients is the same."""
    if not (isinstance(value, Tensor) and value.requires_grad):
        return False
    return bool(torch.is_grad_enabled() and not torch._C._get_tracing_state())


def each_extreme(new: Function) -> Function:
    """For max() and min() of a whole tensor: each tied element got all of the gradient."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or not is_tracked(input):
            return new(input, *args, **kwargs)
        extreme = new(input.detach())
        tied = torch.where((input == extreme) & input.isfinite(), input, torch.zeros_like(extreme))
        return extreme + (tied - tied.detach()).sum()

    return call


def second_of_two(new: Function) -> Function:
    """For max(a, b) and min(a, b): on a tie, b got all of the gradient."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        other = args[0] if len(args) == 1 and not kwargs else None
        if not (isinstance(other, Tensor) and (is_tracked(input) or is_tracked(other))):
            return new(input, *args, **kwargs)
        extreme = new(input, other)
        return torch.where(input == other, other.to(extreme), extreme)

    return call


def through_bounds(new: Function) -> Function:
    """For clamp: an element that lay on a bound passed its gradient on."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        clamped = new(input, *args, **kwargs)
        return torch.where(clamped == input, input, clamped) if is_tracked(input) else clamped

    return call


def _fitted(gradient: Any, output: Any) -> Any:
    """A single number took a gradient of any shape, such as `FloatTensor([1])`."""
    if isinstance(gradient, (list, tuple)) and isinstance(output, (list, tuple)):
        return list(map(_fitted, gradient, output))
    are_tensors = isinstance(gradient, Tensor) and isinstance(output, Tensor)
    return gradient.sum() if are_tensors and gradient.dim() > output.dim() == 0 else gradient


def any_shape(new: Function, position: int, keyword: str) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        output = args[0] if args else kwargs.get("outputs")
        if len(args) > position:
            args = (*args[:position], _fitted(args[position], output), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = _fitted(kwargs[keyword], output)
        return new(*args, **kwargs)

    return call


def relu(new: Function) -> Function:
    """Its gradient came from its input, so that its result could be changed in place."""

    def call(input: Any, inplace: bool = False) -> Any:
        if inplace:
            return new(input, True)
        return torch.threshold(input, 0, 0) if is_tracked(input) else new(input)

    return call


def as_number(new: Function) -> Function:
    return lambda *args, **kwargs: float(new(*args, **kwargs))
