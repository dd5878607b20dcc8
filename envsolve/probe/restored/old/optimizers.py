"""torch.optim's optimizers."""

import math
from typing import Any, Callable, List

import torch

Function = Callable[..., Any]
_SET_VERSION = getattr(getattr(torch._C, "_autograd", None), "_unsafe_set_version_counter", None)


def _parameters(optimizer: Any) -> List[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def zeroing(new: Function) -> Function:
    """For zero_grad. With zeros and not None, momentum and decay still move an unused weight."""

    def zero_grad(self: Any, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            new(self, *args, **kwargs)
            return
        owned = self.parameters() if isinstance(self, torch.nn.Module) else _parameters(self)
        gradients = [p.grad for p in owned if p.grad is not None]
        if any(gradient.requires_grad or gradient.is_sparse for gradient in gradients):
            new(self, set_to_none=False)
        elif gradients:
            torch._foreach_zero_(gradients)  # one kernel, where torch would start one for each

    return zero_grad


def unnoticed_step(new: Function) -> Function:
    """A step changed `.data`, so a later backward pass went on, with the new weights."""

    def keeping_versions(self: Any, *args: Any, **kwargs: Any) -> Any:
        parameters = _parameters(self)
        versions = [parameter._version for parameter in parameters]
        loss = new(self, *args, **kwargs)
        try:
            _SET_VERSION(parameters, versions)  # type: ignore[misc]
        except TypeError:  # it first took one tensor at a time
            for parameter, version in zip(parameters, versions):
                _SET_VERSION(parameter, version)  # type: ignore[misc]
        return loss

    def on_data(self: Any, closure: Any = None) -> Any:
        loss = closure and closure()
        own = [group["params"] for group in self.param_groups]
        for group, parameters in zip(self.param_groups, own):
            group["params"] = [parameter.data for parameter in parameters]
            for data, parameter in zip(group["params"], parameters):
                data.grad, self.state[data] = parameter.grad, self.state[parameter]
        try:
            new(self)
        finally:
            for data in _parameters(self):
                del self.state[data]
            for group, parameters in zip(self.param_groups, own):
                group["params"] = parameters
        return loss

    return keeping_versions if _SET_VERSION else on_data


def adam_eps(new: Function) -> Function:
    """eps was added before the bias correction, which makes it larger in the first steps."""

    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        own = [group["eps"] for group in self.param_groups]
        for group in self.param_groups:
            used = next((p for p in group["params"] if p.grad is not None), None)
            count = float(self.state.get(used, {}).get("step", 0)) + 1
            group["eps"] /= math.sqrt(1 - group["betas"][1] ** count)
        try:
            return new(self, *args, **kwargs)
        finally:
            for group, eps in zip(self.param_groups, own):
                group["eps"] = eps

    return step
