"""torch.nn.functional's resampling, pooling, norms and distances."""

import math
from typing import Any, Callable

import torch

Function = Callable[..., Any]
_LINEAR = ("linear", "bilinear", "trilinear", "bicubic")


def _each(value: Any, count: int) -> Any:
    return list(value) if isinstance(value, (list, tuple)) else [value] * count


def by_size(new: Function) -> Function:
    """For interpolate: a scale only gave the size, from which the scale was computed again."""

    def call(
        input: Any, size: Any = None, scale_factor: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if (
            size is None
            and scale_factor is not None
            and kwargs.get("recompute_scale_factor") is None
        ):
            scales = _each(scale_factor, input.dim() - 2)
            if all(isinstance(s, (int, float)) and s == int(s) for s in scales):
                return new(input, None, scale_factor, *args, **kwargs)
            if torch._C._get_tracing_state():  # a trace would keep this input's size
                kwargs["recompute_scale_factor"] = True
                return torch.nn.functional.interpolate(input, None, scale_factor, *args, **kwargs)
            size = [math.floor(float(n * s)) for n, s in zip(input.shape[2:], scales)]
            scale_factor = None
        return new(input, size, scale_factor, *args, **kwargs)

    return call


def recomputing(new: Function) -> Function:
    """For Upsample.__init__: the same, in a way that TorchScript keeps."""

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        is_fractional = any(scale % 1 for scale in _each(self.scale_factor or 1, 1))
        if is_fractional and getattr(self, "recompute_scale_factor", False) is None:
            self.recompute_scale_factor = True

    return init


def first_pixel(new: Function) -> Function:
    """For interpolate: an axis that shrank to one pixel took the first, and not the middle."""

    def call(
        input: Any,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        made = new(input, size, scale_factor, mode, *args, **kwargs)
        if mode not in _LINEAR or 1 not in made.shape[2:]:
            return made
        for axis in range(2, made.dim()):
            if made.shape[axis] == 1 and input.shape[axis] > 1:
                first, second = input.narrow(axis, 0, 1), input.narrow(axis, 1, 1)
                is_cubic = mode == "bicubic" and not (
                    args[0] if args else kwargs.get("align_corners")
                )
                # A cubic curve was read half a pixel before the first.
                input = first + (first - second) * 3 / 32 if is_cubic else first
        if scale_factor is None:
            return new(input, size, None, mode, *args, **kwargs)
        scales = zip(_each(scale_factor, input.dim() - 2), made.shape[2:])
        return new(input, None, [1.0 if n == 1 else s for s, n in scales], mode, *args, **kwargs)

    return call


def aligning_corners(new: Function) -> Function:
    def call(
        input: Any,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: Any = None,
        **kwargs: Any,
    ) -> Any:
        aligned = True if align_corners is None and mode in _LINEAR else align_corners
        return new(input, size, scale_factor, mode, aligned, **kwargs)

    return call


def any_window(new: Function) -> Function:
    """For pooling: a window that was larger than the picture took all of it."""

    def call(input: Any, kernel_size: Any, *args: Any, **kwargs: Any) -> Any:
        padding = args[1] if len(args) > 1 else kwargs.get("padding")
        if not any(_each(padding, 1)):
            window, size = _each(kernel_size, 2), input.shape[-2:]
            if window[0] > size[0] or window[-1] > size[1]:
                kernel_size = (min(window[0], size[0]), min(window[-1], size[1]))
        return new(input, kernel_size, *args, **kwargs)

    return call


def conv1d(new: Function) -> Function:
    """With a kernel of two dimensions it was conv2d."""

    def call(input: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
        return (torch.conv2d if weight.dim() == 4 else new)(input, weight, *args, **kwargs)

    return call


def dropout3d(new: Function) -> Function:
    """The second axis held the channels, however many there were."""

    def call(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        return (torch.feature_dropout_ if inplace else torch.feature_dropout)(input, p, training)

    return call


def instance_norm(new: Function) -> Function:
    """A single pixel could be normalised: to zero."""

    def call(input: Any, *args: Any, **kwargs: Any) -> Any:
        if input.dim() < 3 or input.shape[2:].numel() > 1:
            return new(input, *args, **kwargs)
        return new(torch.cat([input, input], -1) * 0, *args, **kwargs)[..., :1]

    return call


def group_norm(new: Function) -> Function:
    def call(input: Any, num_groups: int, *args: Any, **kwargs: Any) -> Any:
        if input.numel() > num_groups:
            return new(input, num_groups, *args, **kwargs)
        return new(torch.cat([input, input]), num_groups, *args, **kwargs)[: len(input)]

    return call


def cosine_similarity(new: Function) -> Function:
    """eps bounded the product of the norms, and now bounds each."""

    def call(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
        x1, x2 = torch.broadcast_tensors(x1, x2)
        if torch.is_autocast_enabled():
            x1, x2 = x1.float(), x2.float()
        squares = (x1 * x1).sum(dim) * (x2 * x2).sum(dim)
        return (x1 * x2).sum(dim) / squares.clamp_min(eps * eps).sqrt()

    return call


def unbroadcast_norms(new: Function) -> Function:
    """For cosine_similarity: each norm was that of the tensor as it was given."""

    def call(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
        found = new(x1, x2, dim, eps)
        if x1.dim() != x2.dim() or x1.shape[dim] == x2.shape[dim]:
            return found
        return found * math.sqrt(max(x1.shape[dim], x2.shape[dim]))

    return call


def along_channels(new: Function, tensors: int) -> Function:
    """For distances, which were taken along the second axis and not the last."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) < tensors:
            return new(*args, **kwargs)
        given = torch.broadcast_tensors(*args[:tensors])
        if given[0].dim() < 3:
            return new(*given, *args[tensors:], **kwargs)
        found = new(*[each.movedim(1, -1) for each in given], *args[tensors:], **kwargs)
        return found.movedim(-1, 1) if found.dim() == given[0].dim() else found

    return call


def lengths_from_any_device(new: Function) -> Function:
    def call(input: Any, lengths: Any, *args: Any, **kwargs: Any) -> Any:
        return new(input, lengths.cpu() if torch.is_tensor(lengths) else lengths, *args, **kwargs)

    return call
