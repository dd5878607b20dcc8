"""Masks of bytes, for the functions that now take only booleans."""

from functools import wraps
from typing import Any, Callable

import torch

from .tensors import scriptable

Function = Callable[..., Any]
_INVERTED = (
    "this mask of bytes holds values such as 254, as ~ gives from torch 1.2 on, so it would "
    "select other elements than were meant. Call .bool() on the mask before ~."
)


def as_booleans(mask: Any) -> Any:
    if ((mask > 127) & (mask < 255)).any():  # 255 is true whatever ~ meant
        raise RuntimeError(_INVERTED)
    return mask.bool()


def byte_mask(new: Function) -> Function:
    @wraps(new)
    def call(input: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
        is_bytes = getattr(mask, "dtype", None) == torch.uint8
        return new(input, as_booleans(mask) if is_bytes else mask, *args, **kwargs)

    return scriptable(call)
