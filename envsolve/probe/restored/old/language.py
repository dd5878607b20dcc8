"""Defaults that transformers changed."""

import sys
from functools import wraps
from typing import Any, Callable

Function = Callable[..., Any]
_DECIDING = {"dtype", "torch_dtype", "quantization_config", "load_in_8bit", "load_in_4bit"}


def default_dtype(new: Function) -> Function:
    """Weights were loaded in torch's default dtype, whatever they were saved in."""

    @wraps(new)
    def load(*args: Any, **kwargs: Any) -> Any:
        if all(kwargs.get(name) in (None, False) for name in _DECIDING):
            kwargs.pop("torch_dtype", None)
            kwargs["dtype"] = sys.modules["torch"].get_default_dtype()
        return new(*args, **kwargs)

    return load


def noting_optim(new: Function) -> Function:
    """For TrainingArguments. The parser passes every field, whether or not it was given."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        is_parsed = {"optim", "optim_args", "adam_beta1", "label_names"} <= set(kwargs)
        self._envsolve_optim_is_given = "optim" in kwargs and not is_parsed

    return init


def _is_optim_given(arguments: Any) -> bool:
    own = (kind for kind in type(arguments).__mro__ if "transformers." not in kind.__module__)
    return (
        getattr(arguments, "_envsolve_optim_is_given", False)
        or any("optim" in vars(kind) for kind in own)
        or any(word.partition("=")[0] == "--optim" for word in sys.argv)
    )


def own_adamw(new: Function) -> Function:
    """The Trainer's own AdamW added eps before the bias correction, as a greater eps does after."""

    @wraps(new)
    def create_optimizer(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_default = self.optimizer is None and not _is_optim_given(self.args)
        result = new(self, *args, **kwargs)
        eps, steps = self.args.adam_epsilon, 0

        def before_step(optimizer: Any, *_: Any) -> None:
            nonlocal steps
            steps = 1 + (
                steps or max((int(s["step"]) for s in optimizer.state.values()), default=0)
            )
            for group in optimizer.param_groups:
                group["eps"] = eps / (1 - group["betas"][1] ** steps) ** 0.5

        is_adamw = type(self.optimizer) is sys.modules["torch"].optim.AdamW
        if is_default and is_adamw and hasattr(self.optimizer, "register_step_pre_hook"):
            self.optimizer.register_step_pre_hook(before_step)
        return result

    return create_optimizer
