"""What torchvision's models and their parts once were."""

from functools import wraps
from typing import Any, Callable

import torch
from torchvision.ops.misc import FrozenBatchNorm2d

from .transforms import changed

Function = Callable[..., Any]


def frozen_norms(new: Function) -> Function:
    """The backbone's batch norms were frozen, even where it had no weights yet."""

    @wraps(new)
    def build(*args: Any, **kwargs: Any) -> Any:
        model = new(*args, **kwargs)
        for parent in list(model.backbone.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    setattr(parent, name, FrozenBatchNorm2d(layer.num_features))
        return model

    return build


def frozen_stem(new: Function) -> Function:
    """The backbone's first layers were never trained, even where it had no weights yet."""

    @wraps(new)
    def build(*args: Any, **kwargs: Any) -> Any:
        model = new(*args, **kwargs)
        for layer in (model.backbone.body.conv1, model.backbone.body.layer1):
            layer.requires_grad_(False)
        return model

    return build


def numbered_maps(new: Function) -> Function:
    """The models named their feature maps 0, 1 and so on, and now "0", "1"."""

    @wraps(new)
    def init(self: Any, featmap_names: Any, *args: Any, **kwargs: Any) -> None:
        also = [str(name) for name in featmap_names if isinstance(name, int)]
        new(self, [*featmap_names, *also], *args, **kwargs)

    return init


def exact_strides(new: Function) -> Function:
    """For AnchorGenerator, whose steps were not rounded down to whole pixels."""

    def call(self: Any, image_list: Any, feature_maps: Any) -> Any:
        def grid_anchors(grids: Any, _: Any) -> Any:
            height, width = image_list.tensors.shape[-2:]
            strides = [[height / rows, width / columns] for rows, columns in grids]
            return type(other).grid_anchors(other, grids, strides)

        other = changed(self, grid_anchors=grid_anchors)
        return new(other, image_list, feature_maps)

    return call


def fixed_pool(new: Function) -> Function:
    """For ResNet, which averaged over windows of 7 by 7, whatever the picture's size."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        self.avgpool = torch.nn.AvgPool2d(7, stride=1)

    return init


def no_pool(new: Function) -> Function:
    """For VGG and AlexNet, whose children were `features` and `classifier` alone."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        del self.avgpool
        vars(self)["avgpool"] = torch.nn.Identity()

    return init
