"""torch.nn.functional's losses."""

import math
from typing import Any, Callable

import torch

from .memory import is_traced

Function = Callable[..., Any]
_LOG_OF_ZERO = 100 + math.log(1e-12)  # today's bound on the loss, less the old one


def target_of_any_shape(new: Function) -> Function:
    def call(input: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        if target.shape != input.shape and target.numel() == input.numel():
            target = target.reshape(input.shape)
        return new(input, target, *args, **kwargs)

    return call


def saturating(new: Function) -> Function:
    """For binary_cross_entropy: the logarithm of 0 was that of 1e-12, and is now -100."""

    def call(
        input: Any,
        target: Any,
        weight: Any = None,
        size_average: Any = None,
        reduce: Any = None,
        reduction: str = "mean",
    ) -> Any:
        loss = new(input, target, weight, size_average, reduce, reduction)
        with torch.no_grad():
            wanted = target.reshape(input.shape)
            wrong = (input == 0) * wanted + (input == 1) * (1 - wanted)
            wrong = wrong if weight is None else wrong * weight
            is_sum = reduction == "sum" if size_average is None else not size_average
            excess = wrong if loss.dim() else wrong.sum() if is_sum else wrong.mean()
        return loss.sub(excess, alpha=_LOG_OF_ZERO)

    return call


def kl_div(new: Function) -> Function:
    """Where the target was not positive, the loss and its gradients were 0."""

    def call(input: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("log_target") or any(args[3:]):
            return new(input, target, *args, **kwargs)
        input, target = torch.broadcast_tensors(input, target)
        unused = ~(target > 0)
        target = target if target.is_floating_point() else target.to(input.dtype)
        return new(input.masked_fill(unused, 0), target.masked_fill(unused, 1), *args, **kwargs)

    return call


def zero_if_all_ignored(new: Function) -> Function:
    """For cross_entropy and nll_loss, whose mean over no target is now nan."""

    def call(input: Any, target: Any, weight: Any = None, *args: Any, **kwargs: Any) -> Any:
        weight = weight if weight is None else weight.reshape(-1)
        loss = new(input, target, weight, *args, **kwargs)
        if loss.dim() or target.is_floating_point() or not target.numel():
            return loss
        if not (loss.is_cuda or is_traced() or math.isnan(loss.item())):
            return loss  # on a GPU, asking would cost more than the three kernels below
        counted = target != (args[1] if len(args) > 1 else kwargs.get("ignore_index", -100))
        if weight is not None:
            counted = counted & (weight[target * counted] != 0)
        return torch.where(counted.any(), loss, torch.zeros_like(loss))

    return call


def broadcasting(new: Function) -> Function:
    def call(input1: Any, input2: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        return new(*torch.broadcast_tensors(input1, input2, target), *args, **kwargs)

    return call


def cosine_embedding_loss(new: Function) -> Function:
    """The target was broadcast against the cosines."""

    def call(input1: Any, input2: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        if target.dim() != 1 and input1.dim() == 2:
            target, rows = torch.broadcast_tensors(
                target, torch.arange(len(input1)).to(target.device)
            )
            input1, input2, target = (
                input1[rows.flatten()],
                input2[rows.flatten()],
                target.flatten(),
            )
        return new(input1, input2, target, *args, **kwargs)

    return call
