"""PyTorch's passes and steps."""

import atexit
import functools
import sys
from typing import Any, Callable, List

from ...confinement.patching import replace
from .. import options, progress, run
from ..progress import PROGRESS

Function = Callable[..., Any]
_passing: List[bool] = []  # a pass may start another, as a checkpointed layer's does


def watch(torch: Any) -> None:
    module, own_call = torch.nn.Module, torch.nn.Module.__call__

    def call(layer: Any, *args: Any, **named: Any) -> Any:
        if next(layer.parameters(), None) is None or not run.own_frame():
            return own_call(layer, *args, **named)
        module.__call__ = own_call
        run.settle()
        torch.backends.cudnn.benchmark = False  # it may search for minutes
        PROGRESS.begin_model()
        result = own_call(layer, *args, **named)
        run.note("reached", stage="forward")
        return result

    module.__call__ = call
    replace(torch.autograd, "backward", _backward)
    replace(torch.optim.Optimizer, "__init__", _optimizer)
    scaler = getattr(torch, "GradScaler", None) or getattr(torch.cuda, "amp", None)
    scaler = getattr(scaler, "GradScaler", scaler)
    if scaler:  # it leaves out the first steps, in which its scale is too large
        replace(scaler, "step", _scaled_step)
    atexit.register(_synchronize)
    PROGRESS.listeners.append(lambda event, _: _synchronize() if event == "whole" else None)


def _synchronize() -> None:
    """A kernel's fault shows only when the GPU is waited for."""
    cuda = sys.modules["torch"].cuda
    if not run.ON_CPU and cuda.is_initialized():
        cuda.synchronize()


def _backward(call: Function, tensors: Any, *args: Any, **named: Any) -> Any:
    if _passing:
        return call(tensors, *args, **named)
    place = progress.here()
    PROGRESS.begin_pass(place)
    losses = tensors if isinstance(tensors, (list, tuple)) else [tensors]
    for loss in losses:
        if hasattr(loss, "detach") and not sys.modules["torch"].isfinite(loss.detach()).all():
            progress.check_loss(place, loss.detach().float().sum().item())
    PROGRESS.tell("loss", losses)
    _passing.append(True)
    try:
        result = call(tensors, *args, **named)
    finally:
        _passing.pop()
    PROGRESS.end_pass(place)
    return result


def _optimizer(call: Function, optimizer: Any, *args: Any, **named: Any) -> None:
    run.settle()
    options.shrink_globals()
    call(optimizer, *args, **named)
    PROGRESS.add_optimizer(id(optimizer))
    PROGRESS.tell("optimizer", optimizer)
    kind = type(optimizer)
    if not hasattr(kind.step, "envsolve"):
        step = kind.step

        @functools.wraps(step)
        def counted(optimizer: Any, *args: Any, **named: Any) -> Any:
            return _step(optimizer, functools.partial(step, optimizer, *args, **named))

        vars(counted)["envsolve"] = True
        kind.step = counted


def _scaled_step(call: Function, scaler: Any, optimizer: Any, *args: Any, **named: Any) -> Any:
    return _step(optimizer, functools.partial(call, scaler, optimizer, *args, **named))


def _step(optimizer: Any, step: Function) -> Any:
    if run.is_marked("stepping"):  # one optimizer may wrap another
        PROGRESS.steps[id(optimizer)] = 1
        return step()
    run.mark("stepping")
    PROGRESS.tell("stepping", optimizer)
    try:
        result = step()
    finally:
        run.mark("stepping", False)
    groups = getattr(optimizer, "param_groups", ())
    weights = [weight for group in groups for weight in group["params"] if weight.grad is not None]
    if PROGRESS.passes or weights:  # a warm-up schedule may step at once
        PROGRESS.tell("step", optimizer)
        place = progress.here()
        if not PROGRESS.is_whole and not all(map(_is_finite, weights)):
            progress.stop_as_not_finite(place, "a weight is not finite after the optimizer's step")
        PROGRESS.count_step(id(optimizer), place)
    return result


def _is_finite(tensor: Any) -> bool:
    total = tensor.detach().sum()
    return bool(total == total)
