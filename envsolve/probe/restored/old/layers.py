"""torch.nn's layers."""

import inspect
from collections import OrderedDict
from functools import partial
from typing import Any, Callable

import torch
from torch.nn import functional

Function = Callable[..., Any]


def uniform_scale(new: Function) -> Function:
    """For batch and instance norms, whose scale started between 0 and 1, and not at 1."""

    def reset_parameters(self: Any) -> None:
        new(self)
        if self.affine:
            torch.nn.init.uniform_(self.weight)

    return reset_parameters


def untracked_statistics(new: Function) -> Function:
    """With track_running_stats switched off afterwards, a batch norm ran as in training."""

    def forward(self: Any, input: Any) -> Any:
        if self.track_running_stats or self.running_mean is None:
            return new(self, input)
        tensors = (self.running_mean, self.running_var, self.weight, self.bias)
        return functional.batch_norm(input, *tensors, True, self.momentum or 0.0, self.eps)

    return forward


def padding_mode(new: Function) -> Function:
    """Circular padding was shared between the two sides. Any other mode meant zeros."""

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        mode = args[7] if len(args) > 7 else kwargs.pop("padding_mode", "zeros")
        new(self, *args[:7], **kwargs)
        if mode == "circular":
            self.padding_mode = mode
            # By a bug, 1 padded nothing. Code has that only on its path for new releases.
            sides = ([(n + 1) // 2, n // 2 or n] for n in reversed(self.padding))
            self._reversed_padding_repeated_twice = tuple(n for pair in sides for n in pair)

    return init


def _converting_masks(new: Function, ending: str, convert: Callable[[Any], Any]) -> Function:
    names = list(inspect.signature(new).parameters)

    def converted(name: str, value: Any) -> Any:
        is_meant = name.endswith("mask") and (ending == "mask" or "padding" not in name)
        return convert(value) if is_meant and torch.is_tensor(value) else value

    def forward(*args: Any, **kwargs: Any) -> Any:
        given = [converted(name, value) for name, value in zip(names, args)]
        return new(*given, **{name: converted(name, value) for name, value in kwargs.items()})

    return forward


def masks_of_bytes(new: Function) -> Function:
    return _converting_masks(new, "mask", lambda m: m.bool() if m.dtype is torch.uint8 else m)


def added_masks(new: Function) -> Function:
    """A mask of booleans was added to the scores as 1.0, and so hid nothing."""
    return _converting_masks(new, "", lambda m: m if m.is_floating_point() else m.float())


def own_layers(new: Function) -> Function:
    """For TransformerEncoder and TransformerDecoder, which now ask more of their layers."""
    signature = inspect.signature(new)

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self.layers[0]).forward.__module__.startswith("torch.nn."):
            return new(self, *args, **kwargs)
        given = signature.bind(self, *args, **kwargs)
        given.apply_defaults()
        options = {k: v for k, v in given.arguments.items() if k.endswith("mask")}
        if "mask" in options:
            options["src_mask"] = options.pop("mask")
        output, *memory = given.args[1 : 3 if "memory" in given.arguments else 2]
        for layer in self.layers:
            output = layer(output, *memory, **options)
        return output if self.norm is None else self.norm(output)

    return forward


def sorted_keys(new: Function) -> Function:
    """For ModuleDict.update."""

    def update(self: Any, modules: Any) -> None:
        is_plain = isinstance(modules, dict) and not isinstance(modules, OrderedDict)
        new(self, OrderedDict(sorted(modules.items())) if is_plain else modules)

    return update


def _ignoring_result(hook: Function, *args: Any) -> None:
    hook(*args)


def pre_hook(new: Function) -> Function:
    """What such a hook returned did not replace the input."""
    return lambda self, hook: new(self, partial(_ignoring_result, hook))


def any_mode(new: Function) -> Function:
    return lambda self, mode=True: new(self, bool(mode))
