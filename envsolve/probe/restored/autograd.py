"""Autograd Functions of the old style, whose instances are called."""

from typing import Any

import torch


class _Self:
    """What `forward` and `backward` get as `self`: the instance's state, and the graph's."""

    __slots__ = ("__dict__", "_context")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, "saved_tensors" if name == "saved_variables" else name)


class _Adapter(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, old: Any, *inputs: Any) -> Any:
        context.old, old._context = old, context
        old.needs_input_grad = context.needs_input_grad[1:]
        try:
            return old.forward(*inputs)
        finally:
            old._context = None  # a cycle would keep the saved tensors until a collection

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        context.old._context = context
        try:
            with torch.no_grad():
                found = context.old.backward(*gradients)
        finally:
            context.old._context = None
        return (None, *found) if isinstance(found, tuple) else (None, found)


def call(function: Any, *inputs: Any) -> Any:
    """The instance itself cannot be `self`: torch's base class guards `saved_tensors`."""
    members = {}
    for base in reversed(type(function).__mro__):
        if base not in torch.autograd.Function.__mro__:
            members.update({k: v for k, v in vars(base).items() if not k.startswith("__")})
    old = type(type(function).__name__, (_Self,), members)()
    old.__dict__ = vars(function)
    return _Adapter.apply(old, *inputs)
