"""The common optimizers of `flax.optim`, which save the same tables as they did."""

import importlib
from typing import Any

jax: Any = importlib.import_module("jax")
_struct: Any = importlib.import_module("flax.struct")
_saving: Any = importlib.import_module("flax.serialization")


def _record(name: str, fields: str, **more: Any) -> Any:
    """Make a frozen class that JAX takes as a tree, and flax can save."""
    members = {"__annotations__": dict.fromkeys(fields.split(), Any), "__module__": __name__}
    return _struct.dataclass(type(name, (), {**members, **more}))


OptimizerState = _record("OptimizerState", "step param_states")
_AdamOptions = _record("_AdamOptions", "learning_rate beta1 beta2 eps weight_decay")
_Moments = _record("_Moments", "grad_ema grad_sq_ema")
_MomentumOptions = _record("_MomentumOptions", "learning_rate beta weight_decay nesterov")
_Velocity = _record("_Velocity", "momentum")
_Rate = _record("_Rate", "learning_rate")


def _stepped(self: Any, grads: Any, **overrides: Any) -> Any:
    rule = self.optimizer_def
    options = rule.update_hyper_params(**overrides)
    target, state = rule.apply_gradient(options, self.target, self.state, grads)
    return self.replace(target=target, state=state)


Optimizer = _record(
    "Optimizer",
    "optimizer_def state target",
    optimizer_def=_struct.field(pytree_node=False),
    apply_gradient=_stepped,
    state_dict=lambda self: _saving.to_state_dict(self),
    restore_state=lambda self, saved: _saving.from_state_dict(self, saved),
)


class OptimizerDef:
    """A subclass gives `init_param_state` and `apply_param_gradient`, which see one array."""

    init_param_state: Any
    apply_param_gradient: Any

    def __init__(self, hyper_params: Any) -> None:
        self.hyper_params = hyper_params

    def create(self, target: Any) -> Any:
        return Optimizer(self, self.init_state(target), target)

    def init_state(self, params: Any) -> Any:
        states = jax.tree_util.tree_map(self.init_param_state, params)
        return OptimizerState(jax.numpy.zeros((), "int32"), states)

    def update_hyper_params(self, **overrides: Any) -> Any:
        options = overrides.pop("hyper_params", self.hyper_params)
        return options.replace(**overrides) if overrides else options

    def apply_gradient(self, hyper_params: Any, params: Any, state: Any, grads: Any) -> Any:
        tree = jax.tree_util.tree_structure(params)
        rows = zip(*map(tree.flatten_up_to, (params, state.param_states, grads)))
        pairs = [self.apply_param_gradient(state.step, hyper_params, *row) for row in rows]
        moved, states = (tree.unflatten([pair[side] for pair in pairs]) for side in (0, 1))
        return moved, OptimizerState(state.step + 1, states)


class Adam(OptimizerDef):
    def __init__(
        self,
        learning_rate: Any = None,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(_AdamOptions(learning_rate, beta1, beta2, eps, weight_decay))

    def init_param_state(self, param: Any) -> Any:
        return _Moments(jax.numpy.zeros_like(param), jax.numpy.zeros_like(param))

    def apply_param_gradient(self, step: Any, own: Any, param: Any, state: Any, grad: Any) -> Any:
        first = own.beta1 * state.grad_ema + (1 - own.beta1) * grad
        second = own.beta2 * state.grad_sq_ema + (1 - own.beta2) * grad**2
        count = jax.numpy.asarray(step + 1, param.dtype)
        mean, square = first / (1 - own.beta1**count), second / (1 - own.beta2**count)
        moved = param - own.learning_rate * mean / (jax.numpy.sqrt(square) + own.eps)
        return moved - own.learning_rate * own.weight_decay * param, _Moments(first, second)


class Momentum(OptimizerDef):
    def __init__(
        self,
        learning_rate: Any = None,
        beta: float = 0.9,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(_MomentumOptions(learning_rate, beta, weight_decay, nesterov))

    def init_param_state(self, param: Any) -> Any:
        return _Velocity(jax.numpy.zeros_like(param))

    def apply_param_gradient(self, step: Any, own: Any, param: Any, state: Any, grad: Any) -> Any:
        pull = grad + own.weight_decay * param
        velocity = own.beta * state.momentum + pull
        direction = pull + own.beta * velocity if own.nesterov else velocity
        return param - own.learning_rate * direction, _Velocity(velocity)


class GradientDescent(OptimizerDef):
    def __init__(self, learning_rate: Any = None) -> None:
        super().__init__(_Rate(learning_rate))

    def init_param_state(self, param: Any) -> Any:
        return ()

    def apply_param_gradient(self, step: Any, own: Any, param: Any, state: Any, grad: Any) -> Any:
        return param - own.learning_rate * grad, state
