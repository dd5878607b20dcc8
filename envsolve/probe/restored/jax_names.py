"""What JAX removed, in terms of what it has."""

import sys
from typing import Any, Callable

NINF = float("-inf")


def _at(x: Any, index: Any) -> Any:
    return sys.modules["jax"].numpy.asarray(x).at[index]


def index_update(x: Any, idx: Any, y: Any, **hints: bool) -> Any:
    return _at(x, idx).set(y, **hints)


def index_add(x: Any, idx: Any, y: Any, **hints: bool) -> Any:
    return _at(x, idx).add(y, **hints)


def index_mul(x: Any, idx: Any, y: Any, **hints: bool) -> Any:
    return _at(x, idx).multiply(y, **hints)


def index_min(x: Any, idx: Any, y: Any, **hints: bool) -> Any:
    return _at(x, idx).min(y, **hints)


def index_max(x: Any, idx: Any, y: Any, **hints: bool) -> Any:
    return _at(x, idx).max(y, **hints)


def shuffle(key: Any, x: Any, axis: int = 0) -> Any:
    return sys.modules["jax"].random.permutation(key, x, axis, independent=True)


def tie_in(x: Any, y: Any) -> Any:
    return y


def keep_config_module(jax: Any) -> None:
    """Serve `from jax.config import config`. A real import would hide the object of that name."""
    module = sys.modules.setdefault("jax.config", type(sys)("jax.config"))
    vars(module)["config"] = jax.config


def sharing_defaults(new: Callable[..., Any]) -> Callable[..., Any]:
    """Let an array be a field's default, which Python 3.11 refuses as it cannot be hashed."""

    def field_of(kind: type, name: str, *rest: Any) -> Any:
        given = vars(kind).get(name)
        is_field = isinstance(given, sys.modules["dataclasses"].Field)
        holder, key = (given, "default") if is_field else (kind, name)
        default = given.default if is_field else given  # type: ignore[union-attr]
        if not hasattr(type(default), "__array__"):
            return new(kind, name, *rest)
        setattr(holder, key, None)
        field = new(kind, name, *rest)
        setattr(holder, key, default)
        field.default = default
        return field

    return field_of
