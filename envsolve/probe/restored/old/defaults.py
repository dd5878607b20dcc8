"""Defaults that a release changed, and arguments that it moved."""

import inspect
from functools import wraps
from typing import Any, Callable, List

Function = Callable[..., Any]


def given(new: Function, **old: Any) -> Function:
    """Pass each old value, unless the call has its own. None is none where it is the default."""
    try:
        parameters = list(inspect.signature(new).parameters.values())
    except ValueError:  # a compiled function
        parameters = []
    positions = {p.name: n for n, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD}
    optional = [p.name for p in parameters if p.default is None]

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        for name, value in old.items():
            is_unset = name not in kwargs or (kwargs[name] is None and name in optional)
            if is_unset and len(args) <= positions.get(name, len(args)):
                kwargs[name] = value
        return new(*args, **kwargs)

    return call


def in_order(new: Function, order: List[str]) -> Function:
    """For a method whose arguments moved. `order` has their names, as they were."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return new(self, **dict(zip(order, args)), **kwargs)

    return call
