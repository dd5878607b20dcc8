"""JAX's passes and steps. Under `jit` Python sees each only once, so a callback tells of it."""

import functools
import sys
from typing import Any, Callable, List

from ...confinement.patching import replace
from .. import options, progress, run
from ..progress import PROGRESS

Function = Callable[..., Any]
_passing: List[bool] = []  # a gradient inside another is a part of that one's loss


def watch(jax: Any) -> None:
    replace(sys.modules.get("jax._src.xla_bridge"), "backends", run.before_threads)
    if hasattr(getattr(jax, "debug", None), "callback"):
        for holder in (jax, sys.modules["jax._src.api"]):  # `grad` calls the latter's
            replace(holder, "value_and_grad", _value_and_grad)


def watch_optax(optax: Any) -> None:
    """flax's `TrainState` and `nnx.Optimizer` go through these too."""
    replace(optax, "apply_updates", _apply_updates)
    for holder in (optax, sys.modules.get("optax._src.combine")):
        replace(holder, "chain", _chain)


def watch_equinox(equinox: Any) -> None:
    replace(equinox, "apply_updates", _apply_updates)


def _chain(call: Function, *args: Any, **named: Any) -> Any:
    """optax makes each of its optimizers so."""
    if run.own_frame():
        options.shrink_globals()
        PROGRESS.expect_steps()
    return call(*args, **named)


def _when_run(function: Function, *args: Any, values: Any = ()) -> None:
    """With no values it is called once, also under `vmap`."""
    jax = sys.modules["jax"]
    jax.debug.callback(lambda *found: function(*args, *found), *values)


def _value_and_grad(call: Function, fun: Function, *args: Any, **named: Any) -> Function:
    made = call(fun, *args, **named)

    @functools.wraps(made)
    def watched(*args: Any, **named: Any) -> Any:
        place = progress.here()
        if _passing or not place:
            return made(*args, **named)
        PROGRESS.begin_model()
        _passing.append(True)
        try:
            value, gradients = made(*args, **named)
        finally:
            _passing.pop()
        # The gradient by one array may well be that by an input.
        if PROGRESS.has_optimizer or not hasattr(gradients, "shape"):
            loss = value[0] if isinstance(value, tuple) else value
            _when_run(progress.check_loss, place, values=[loss.real.astype("float32")])
            _when_run(PROGRESS.count_pass, place)
        return value, gradients

    return watched


def _apply_updates(call: Function, *args: Any, **named: Any) -> Any:
    result, place = call(*args, **named), progress.here()
    if place and not _passing and hasattr(sys.modules["jax"], "debug"):
        PROGRESS.add_optimizer(place)
        _when_run(PROGRESS.count_step, place, place)
    return result
