"""What torch lacks on Windows: NCCL, and Triton for torch.compile."""

import functools
import inspect
from importlib.util import find_spec
from typing import Any, Callable

from . import tell

Function = Callable[..., Any]


def on_gloo(new: Function) -> Function:
    """For the functions that take a `backend`."""

    @functools.wraps(new)
    def call(*args: Any, **named: Any) -> Any:
        bound = inspect.signature(new).bind(*args, **named)
        if "nccl" in str(bound.arguments.get("backend")).lower():
            tell("torch has no NCCL on Windows, so gloo takes its place")
            bound.arguments["backend"] = "gloo"
            bound.arguments.pop("pg_options", None)
            bound.arguments.pop("device_id", None)
        return new(*bound.args, **bound.kwargs)

    return call


def without_libuv(distributed: Any) -> None:
    """From 2.4 a TCPStore asks for libuv, and torchrun does not read USE_LIBUV."""
    store = getattr(distributed, "TCPStore", None)
    if store and "use_libuv" in (store.__init__.__doc__ or ""):
        new = store.__init__
        store.__init__ = lambda *args, **named: new(*args, **{**named, "use_libuv": False})


def uncompiled(new: Function) -> Function:
    """The eager backend keeps what code expects of a compiled module, such as `_orig_mod`."""

    @functools.wraps(new)
    def compile(model: Any = None, **named: Any) -> Any:
        if named.get("backend", "inductor") != "inductor" or find_spec("triton"):
            return new(model, **named)
        if model is None:
            return functools.partial(compile, **named)
        tell("torch.compile needs Triton, which is not installed, so the code runs uncompiled")
        try:
            return new(model, backend="eager", disable=named.get("disable", False))
        except RuntimeError:  # the first releases refuse Windows, whatever the backend
            return model

    return compile
