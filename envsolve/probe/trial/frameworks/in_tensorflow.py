"""TensorFlow's and Keras's passes and steps: eager, in a `tf.function`, or in a session's graph."""

import functools
import sys
from typing import Any, Callable, Dict, List, NamedTuple, Set, Tuple

from ...confinement.patching import replace
from .. import options, progress, run
from ..progress import PROGRESS, Place

Function = Callable[..., Any]
# The base classes of optimizers, by their modules, each with the method that all steps go through.
OPTIMIZERS = {
    "tensorflow.python.training.optimizer": "Optimizer.apply_gradients",
    "tensorflow.python.keras.optimizer_v2.optimizer_v2": "OptimizerV2.apply_gradients",
    "keras.optimizer_v2.optimizer_v2": "OptimizerV2.apply_gradients",
    "keras.optimizers.optimizer_v2.optimizer_v2": "OptimizerV2.apply_gradients",
    "keras.optimizers.optimizer": "Optimizer.apply_gradients",
    "keras.optimizers.legacy.optimizer_v2": "OptimizerV2.apply_gradients",
    "keras.src.optimizers.optimizer": "Optimizer.apply_gradients",
    "keras.src.optimizers.legacy.optimizer_v2": "OptimizerV2.apply_gradients",
    "keras.src.backend.tensorflow.optimizer": "TFOptimizer.apply",
    "tf_keras.src.optimizers.optimizer": "Optimizer.apply_gradients",
    "tf_keras.src.optimizers.legacy.optimizer_v2": "OptimizerV2.apply_gradients",
}


class _Tally(NamedTuple):
    """A variable in which a compiled function leaves its count of calls, and its losses' sum."""

    variable: Any
    tell: Callable[[], None]
    place: Place


_tallies: Dict[Tuple[str, Place], _Tally] = {}
_stepping: List[bool] = []  # one optimizer may wrap another
_losses: List[Any] = []  # in a session's graph: those that wait for their optimizer
_updates: Dict[Any, Tuple[Place, List[Any]]] = {}  # there too: each step's op, with its losses


def watch(tf: Any) -> None:
    def inner(name: str) -> Any:
        return sys.modules.get(f"tensorflow.python.{name}")

    replace(inner("eager.context").Context, "ensure_initialized", run.before_threads)
    replace(inner("client.session").BaseSession, "__init__", run.before_threads)
    replace(inner("client.session").BaseSession, "run", _run)
    replace(inner("ops.gradients_util"), "_GradientsHelper", _graph_gradients)
    replace(tf.GradientTape, "gradient", _gradient)
    replace(type(tf.function(lambda: None)), "__call__", _compiled)


def watch_optimizers(module: Any) -> None:
    name, _, method = OPTIMIZERS[module.__name__].partition(".")
    kind = getattr(module, name, None)
    if hasattr(kind, method):
        replace(kind, "__init__", _optimizer)
        replace(kind, method, _apply)


def _tf() -> Any:
    return sys.modules["tensorflow"]


def _has_sessions() -> bool:
    with _tf().init_scope():
        return not _tf().executing_eagerly()


def _optimizer(call: Function, *args: Any, **named: Any) -> None:
    if run.own_frame():
        options.shrink_globals()
        PROGRESS.expect_steps()
    call(*args, **named)


def _gradient(
    call: Function, tape: Any, target: Any, sources: Any, *args: Any, **named: Any
) -> Any:
    """A gradient by an input is a part of a loss, and no pass."""
    tf, place = _tf(), progress.here()
    result = call(tape, target, sources, *args, **named)
    if place and any(hasattr(each, "assign") for each in tf.nest.flatten(sources)):
        PROGRESS.begin_model()
        parts = [tf.reduce_sum(tf.cast(part, "float32")) for part in tf.nest.flatten(target)]
        if _has_sessions():
            _losses.extend(parts)
        else:
            _when_run("pass", place, functools.partial(PROGRESS.count_pass, place), sum(parts))
    return result


def _graph_gradients(call: Function, ys: Any, *args: Any, **named: Any) -> Any:
    if _has_sessions():
        _losses[:] = _tf().nest.flatten(ys)
    return call(ys, *args, **named)


def _apply(call: Function, *args: Any, **named: Any) -> Any:
    place = progress.here()
    if _stepping or not place:
        return call(*args, **named)
    _stepping.append(True)
    try:
        result = call(*args, **named)
    finally:
        _stepping.pop()
    PROGRESS.add_optimizer(place)
    if _has_sessions():
        _updates[getattr(result, "op", result)] = place, list(_losses)
    else:
        _when_run("step", place, functools.partial(PROGRESS.count_step, place, place), 0.0)
    return result


def _when_run(kind: str, place: Place, count: Callable[[], None], loss: Any) -> None:
    """XLA cannot call back into Python, but it can write to a variable."""
    tf = _tf()
    if tf.executing_eagerly():
        progress.check_loss(place, loss)
        count()
        return
    if (kind, place) not in _tallies:
        # This class is made past the scopes of strategies and functions, unlike `tf.Variable`.
        plain = sys.modules["tensorflow.python.ops.resource_variable_ops"].ResourceVariable
        with tf.init_scope():
            _tallies[kind, place] = _Tally(plain([0.0, 0.0], trainable=False), count, place)
    _tallies[kind, place].variable.assign_add(tf.stack([1.0, tf.stop_gradient(loss)]))


def _compiled(call: Function, *args: Any, **named: Any) -> Any:
    result = call(*args, **named)
    for tally in list(_tallies.values()) if _tf().executing_eagerly() else ():
        calls, loss = tally.variable.numpy()
        if calls:
            tally.variable.assign([0.0, 0.0])
            progress.check_loss(tally.place, loss)
        for _ in range(int(calls)):
            tally.tell()
    return result


def _run(call: Function, session: Any, fetches: Any, *args: Any, **named: Any) -> Any:
    """Fetch the losses too, of each step that the fetches lead to."""
    wanted = [getattr(each, "op", each) for each in _tf().nest.flatten(fetches)]
    ops = tuple(session.graph.as_graph_element(op) if isinstance(op, str) else op for op in wanted)
    needed = _needed(tuple(getattr(op, "op", op) for op in ops)) if _updates else set()
    steps = [_updates[op] for op in _updates if op in needed]
    if not steps:
        return call(session, fetches, *args, **named)
    PROGRESS.begin_model()
    losses = [[loss for loss in each if _can_fetch(loss, needed)] for _, each in steps]
    result, values = call(session, (fetches, losses), *args, **named)
    for (place, _), found in zip(steps, values):
        progress.check_loss(place, sum(value.sum() for value in found))
        PROGRESS.count_step(place, place)
    return result


def _can_fetch(loss: Any, needed: Set[Any]) -> bool:
    lacks_feed = any(op.type == "Placeholder" for op in _needed((loss.op,)) - needed)
    is_here = any(op.graph is loss.graph for op in needed)
    return is_here and loss.graph.is_fetchable(loss.op) and not lacks_feed


@functools.lru_cache(None)
def _needed(ops: Tuple[Any, ...]) -> Set[Any]:
    """The ops that run when these do."""
    found, waiting = set(), [op for op in ops if hasattr(op, "control_inputs")]
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            waiting += [*op.control_inputs, *(tensor.op for tensor in op.inputs)]
    return found
