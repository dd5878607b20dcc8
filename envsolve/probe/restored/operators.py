"""torch's private functions, which papers call for gradients of gradients and for own layers."""

import math
import sys
from functools import wraps
from typing import Any, Callable, Tuple

import torch

from .tensors import scriptable

Function = Callable[..., Any]


class _Operation(Tuple[Any, Any]):
    """_jit_get_operation gave the operator, and now gives it with the names of its overloads."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self[0](*args, **kwargs)


def _weight_gradient(size: Any, output: Any, input: Any, *settings: Any) -> Any:
    padding, stride, dilation, groups = settings[:4]  # the rest chose cuDNN's algorithm
    tensors = output, input, output.new_empty(1).expand(size), None
    layout = stride, padding, dilation, False, [0], groups
    return torch.ops.aten.convolution_backward(*tensors, *layout, (False, True, False))[1]


def _transposed_weight_gradient(size: Any, output: Any, input: Any, *settings: Any) -> Any:
    return _weight_gradient(size, input, output, *settings)


def _both_gradients(backward: Any) -> Function:
    """The backward of grid_sample is now told which of its two gradients are wanted."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 6 and "output_mask" in backward.__doc__:
            kwargs.setdefault("output_mask", (True, True))
        return backward(*args, **kwargs)

    return call


def get_operation(new: Function) -> Function:
    gone = {
        "aten::cudnn_convolution_backward_weight": _weight_gradient,
        "aten::cudnn_convolution_transpose_backward_weight": _transposed_weight_gradient,
    }

    @wraps(new)
    def get(name: str) -> Any:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            return new(name)
        found = gone.get(name) or new(name)
        operator, overloads = found if isinstance(found, tuple) else (found, [""])
        if operator and name.startswith("aten::grid_sampler_") and name.endswith("_backward"):
            operator = _both_gradients(operator)
        return _Operation((operator, overloads))

    return get


class _Sampling(torch.autograd.Function):  # type: ignore[misc]
    """On a fixed grid, sampling is linear: it and its transpose are each other's backward."""

    @staticmethod
    def forward(context: Any, values: Any, apply: Function, transposed: Function) -> Any:
        context.pair = transposed, apply
        return apply(values)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _Sampling.apply(gradient, *context.pair), None, None


def twice_differentiable(new: Function) -> Function:
    """For torch.grid_sampler, in place of the copy that StyleGAN2-ADA uses only up to torch 1.9."""

    @wraps(new)
    def grid_sampler(input: Any, grid: Any, *modes: Any) -> Any:
        is_plain = (
            input.dim() == 4 and input.dtype == grid.dtype and not torch.is_autocast_enabled()
        )
        if not is_plain or grid.requires_grad or not input.requires_grad:
            return new(input, grid, *modes)
        like = input.detach()
        backward = torch._C._jit_get_operation("aten::grid_sampler_2d_backward")
        return _Sampling.apply(
            input,
            lambda values: new(values, grid, *modes),
            lambda gradient: backward(gradient, like, grid, *modes)[0],
        )

    return scriptable(grid_sampler)


def attention(q: Any, k: Any, v: Any, attn_mask: Any = None, dropout_p: float = 0.0) -> Any:
    """Unlike its public heir, it returns the weights too."""
    scores = torch.bmm(q / math.sqrt(q.shape[-1]), k.transpose(-2, -1))
    weights = (scores if attn_mask is None else scores + attn_mask).softmax(-1)
    if dropout_p > 0:
        weights = torch.nn.functional.dropout(weights, dropout_p)
    return torch.bmm(weights, v), weights


def grad_input_padding(
    grad_output: Any,
    input_size: Any,
    stride: Any,
    padding: Any,
    kernel_size: Any,
    dilation: Any = None,
) -> Tuple[int, ...]:
    count = grad_output.dim() - 2
    sizes = list(input_size)[-count:], grad_output.shape[2:]
    axes = zip(*sizes, stride, padding, kernel_size, dilation or [1] * count)
    return tuple(size - ((out - 1) * s - 2 * p + 1 + d * (k - 1)) for size, out, s, p, k, d in axes)


def square_root(x: Any) -> Any:
    return x.sqrt() if isinstance(x, torch.Tensor) else math.sqrt(x)
