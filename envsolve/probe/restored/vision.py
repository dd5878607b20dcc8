"""torchvision's old names."""

from functools import wraps
from typing import Any, Dict, List

import torch
from torchvision import datasets, models


def _first_weights() -> Dict[str, str]:
    """The files that `pretrained=True` meant, under the names that `model_urls` gave them."""
    weights = {name: models.get_model_weights(name) for name in models.list_models(models)}
    urls = {n: w.IMAGENET1K_V1.url for n, w in weights.items() if "IMAGENET1K_V1" in w.__members__}
    return dict(urls, inception_v3_google=urls["inception_v3"])


model_urls = _first_weights() if hasattr(models, "list_models") else {}


class ConvBNActivation(torch.nn.Sequential):  # type: ignore[misc]
    def __init__(
        self,
        in_planes: int,
        out_planes: int,
        kernel_size: int = 3,
        stride: int = 1,
        groups: int = 1,
        norm_layer: Any = None,
        activation_layer: Any = None,
        dilation: int = 1,
    ) -> None:
        layout = kernel_size, stride, (kernel_size - 1) // 2 * dilation, dilation, groups
        super().__init__(
            torch.nn.Conv2d(in_planes, out_planes, *layout, bias=False),
            (norm_layer or torch.nn.BatchNorm2d)(out_planes),
            (activation_layer or torch.nn.ReLU6)(inplace=True),
        )
        self.out_channels = out_planes


class NewEmptyTensor(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any, shape: Any) -> Any:
        context.shape = x.shape
        return x.new_empty(shape)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return NewEmptyTensor.apply(gradient, context.shape), None


def new_empty_tensor(x: Any, shape: Any) -> Any:
    return NewEmptyTensor.apply(x, shape)


def output_size(dim: int, input: Any, size: Any, scale_factor: Any) -> List[int]:
    def each(value: Any) -> Any:
        return value if isinstance(value, (list, tuple)) else [value] * dim

    if size is not None:
        return list(each(size))
    return [int(input.size(2 + axis) * scale) for axis, scale in enumerate(each(scale_factor))]


def save_image(new: Any) -> Any:
    """The grid's options could be given by position. A string there is today's `format`."""
    options = ("nrow", "padding", "normalize", "range", "scale_each", "pad_value", "format")

    @wraps(new)
    def call(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if "filename" in kwargs:
            kwargs["fp"] = kwargs.pop("filename")
        if len(args) > 1 and isinstance(args[1], int):
            args, kwargs = args[:1], dict(zip(options, args[1:]), **kwargs)
        return new(tensor, *args, **kwargs)

    return call


def find_classes(self: Any, dir: str) -> Any:
    return datasets.folder.find_classes(dir)


def is_tensor_image(img: Any) -> Any:
    return torch.is_tensor(img) and img.ndim == 3


_FILTERS = ("NEAREST", "LANCZOS", "BILINEAR", "BICUBIC", "BOX", "HAMMING")
filter_names = {code: f"PIL.Image.{name}" for code, name in enumerate(_FILTERS)}
