"""What subclasses, and pickles of old models, expect of the classes that they derive from."""

import inspect
from functools import wraps
from types import FunctionType, MappingProxyType
from typing import Any, Callable

from .calls import renaming
from .names import resolve

Function = Callable[..., Any]


def sampler(new: Function) -> Function:
    def init(self: Any, data_source: Any = None) -> None:
        pass

    return init


def convolution(new: Function) -> Function:
    """For _ConvNd.__init__, whose last argument was the tenth: bias."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) <= 10:
            kwargs.setdefault("padding_mode", "zeros")
        new(self, *args, **kwargs)

    return init


def _as_if_there(wrapper: Any, new: Any) -> Any:
    """TorchScript compiles the source of `new`, and looks its names up in the wrapper's globals."""
    moved = FunctionType(wrapper.__code__, new.__globals__, closure=wrapper.__closure__)
    return wraps(new)(moved)


def own_bias(new: Function) -> Any:
    def convolve(self: Any, input: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
        return new(self, input, weight, *(args if args or kwargs else [self.bias]), **kwargs)

    return _as_if_there(convolve, new)


def output_padding(new: Function) -> Any:
    """The number of dimensions now stands where the dilation did."""

    def padding(self: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        is_new = "num_spatial_dims" in kwargs or (args[4:] and isinstance(args[4], int))
        if len(args) >= 4 and not is_new:
            args = (*args[:4], len(args[3]), *args[4:])
        return new(self, input, *args, **kwargs)

    return _as_if_there(padding, new)


def recurrent(new: Function) -> Function:
    @wraps(new)
    def set_state(self: Any, state: Any) -> None:
        names = [name for layer in state.get("_all_weights", ()) for name in layer]
        if "_flat_weights" not in state and all(isinstance(name, str) for name in names):
            weights = [state["_parameters"].get(name) for name in names]
            state = dict(state, _flat_weights_names=names, _flat_weights=weights)
        new(self, state)

    return set_state


def stack_of_layers(new: Function) -> Function:
    """For TransformerEncoder and -Decoder, which now pass their layers hints beside the masks."""
    hints = {"is_causal": "", "tgt_is_causal": "", "memory_is_causal": ""}

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        for layer in self.layers:
            kind = type(layer)
            taken = inspect.getfullargspec(kind.forward)
            if not taken.varkw and hints.keys().isdisjoint((*taken.args, *taken.kwonlyargs)):
                kind.forward = renaming(kind.forward, **hints)
            attention = getattr(layer, "self_attn", None)
            if attention is not None and not hasattr(attention, "batch_first"):
                attention.batch_first = False  # read only to tell whether a mask is causal

    return init


def plateau(new: Function) -> Function:
    """ReduceLROnPlateau's `verbose` came fifth before torch 1.7, and last from then on."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        place = 4 if args[4:] and isinstance(args[4], bool) else 9
        if args[place:]:
            kwargs["verbose"] = args[place]
        new(self, *args[:place], *args[place + 1 :], **kwargs)

    return init


def _unset(make: Function) -> property:
    """For an optimizer that wraps another, and never calls Optimizer.__init__."""

    def get(optimizer: Any) -> Any:
        if hasattr(type(optimizer), "__getattr__"):  # which answers for the one inside
            raise AttributeError
        return make({})

    return property(get)


no_defaults, no_hooks = _unset(dict), _unset(MappingProxyType)


def generating(new: Any) -> Any:
    """For PreTrainedModel.__init_subclass__: a model that prepares to generate gets `generate`."""

    def init_subclass(cls: Any, **kwargs: Any) -> None:
        is_foreign = not cls.__module__.startswith("transformers.")
        if is_foreign and "prepare_inputs_for_generation" in vars(cls):
            mixin = resolve("transformers.GenerationMixin")
            if not issubclass(cls, mixin):
                cls.__bases__ += (mixin,)
                if not getattr(cls, "_supports_cache_class", False):
                    # It takes any cache for a past, and would skip all but the prompt's last token.
                    cls._supports_default_dynamic_cache = staticmethod(lambda: False)
        own.__get__(None, cls)(**kwargs)

    own = inspect.getattr_static(new.__self__, "__init_subclass__")
    return classmethod(init_subclass)  # type: ignore[arg-type]
