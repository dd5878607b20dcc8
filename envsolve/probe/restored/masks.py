"""Masks of bytes. Before torch 1.2 a comparison gave bytes, and ~ was 1 - x.

Only the repo's own code gets that meaning back: to its dependencies a byte may be a pixel.
"""

import json
import os
import re
import sys
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, Callable, FrozenSet, Set

import torch

from .names import PACKAGE
from .tensors import scriptable

Function = Callable[..., Any]
_INVERTED = (
    "this mask of bytes holds values such as 254, as ~ gives from torch 1.2 on, so it would "
    "select other elements than were meant. Call .bool() on the mask before ~."
)
_UNDATED = (
    "~ on a mask of bytes is `1 - mask` before torch 1.2 and bitwise from then on, and envsolve "
    "cannot tell which this repo was written for. Write `mask == 0` or `mask.bitwise_not()`, or "
    "pin the authors' torch in the repo's requirements and run `envsolve install`."
)
_COUNTED = (
    "before torch 1.2 a comparison gave bytes, which could count beyond 1 in place. "
    "Call .byte() on the result of the comparison."
)


def byte_mask(new: Function) -> Function:
    """For masked_fill and its kin, which now take only booleans."""

    @wraps(new)
    def call(input: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(mask, "dtype", None) == torch.uint8:
            if ((mask > 127) & (mask < 255)).any():  # 255 is true whatever ~ meant
                raise RuntimeError(_INVERTED)
            mask = mask.bool()
        return new(input, mask, *args, **kwargs)

    return scriptable(call)


def logical_not(new: Function) -> Function:
    @wraps(new)
    def invert(self: Any) -> Any:
        return 1 - self if self.dtype == torch.uint8 and _called_by_repo() else new(self)

    return invert


def ambiguous_not(new: Function) -> Function:
    @wraps(new)
    def invert(self: Any) -> Any:
        if self.dtype == torch.uint8 and _called_by_repo() and (self <= 1).all():
            raise RuntimeError(_UNDATED)
        return new(self)

    return invert


def counting(new: Function) -> Function:
    """For + and -. The sum of two booleans is now their `or`, and a difference is refused."""

    @wraps(new)
    def call(input: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
        if (_is_bool(input) or _is_bool(other)) and _called_by_repo():
            input, other = _as_bytes(input), _as_bytes(other)
        return new(input, other, *args, **kwargs)

    return scriptable(call)


def counting_in_place(new: Function) -> Function:
    @wraps(new)
    def call(self: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
        if not ((_is_bool(self) or _is_bool(other)) and _called_by_repo()):
            return new(self, other, *args, **kwargs)
        result = new(_as_bytes(self), _as_bytes(other), *args, **kwargs)
        if not _is_bool(self):
            return result
        if (result > 1).any():
            raise RuntimeError(_COUNTED)
        return self.copy_(result)

    return call


def _is_bool(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype is torch.bool


def _as_bytes(value: Any) -> Any:
    return value.byte() if _is_bool(value) else value


def _called_by_repo() -> bool:
    """Whether the caller of the wrapper that asks is the repo's code."""
    return _is_repos(sys._getframe(2).f_code.co_filename)


@lru_cache(maxsize=None)
def _is_repos(file: str) -> bool:
    in_site = re.fullmatch(r"(.*[/\\](?:site|dist)-packages)[/\\](.*)", file)
    if in_site:
        return in_site[2].replace("\\", "/") in _installed_from_repo(in_site[1])
    return not file.startswith(os.path.join(sys.prefix, ""))  # a dependency's editable source


@lru_cache(maxsize=None)
def _installed_from_repo(site: str) -> FrozenSet[str]:
    """The files of the packages that setup built from a folder, but for the dependencies."""
    dependencies = sys.modules[f"{PACKAGE}.table"].DEPENDENCIES
    files: Set[str] = set()
    for origin in Path(site).glob("*.dist-info/direct_url.json"):
        name = re.sub(r"[_.]+", "-", origin.parent.name.partition("-")[0]).lower()
        is_local = json.loads(origin.read_text(encoding="utf-8"))["url"].startswith("file:")
        if is_local and name not in dependencies:
            record = origin.with_name("RECORD").read_text(encoding="utf-8")
            files.update(line.partition(",")[0] for line in record.splitlines())
    return frozenset(files)
