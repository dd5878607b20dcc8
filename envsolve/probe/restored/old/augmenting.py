"""torchvision's random transforms, from when they drew on Python's `random`."""

import inspect
import math
import random
from functools import partial, wraps
from typing import Any, Callable, Dict, Tuple

import torch
from torchvision import transforms
from torchvision.transforms import functional as F

from . import transforms as old

Function = Callable[..., Any]
Box = Tuple[int, int, int, int]


def _crop(img: Any, output_size: Any) -> Box:
    (width, height), (rows, columns) = old.size_of(img), output_size
    if (rows, columns) == (height, width):
        return 0, 0, height, width
    return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns


def _sides(area: float, aspect: float) -> Tuple[int, int]:
    return round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))


def _resized_crop(img: Any, scale: Any, ratio: Any) -> Box:
    width, height = old.size_of(img)
    for _ in range(10):
        area = random.uniform(*scale) * (width * height)
        columns, rows = _sides(area, math.exp(random.uniform(*map(math.log, ratio))))
        if 0 < columns <= width and 0 < rows <= height:
            return (
                random.randint(0, height - rows),
                random.randint(0, width - columns),
                rows,
                columns,
            )
    rows, columns = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def _turned_crop(img: Any, scale: Any, ratio: Any, freely: bool = False) -> Box:
    """The ratio was uniform, and half of the crops were turned: at first even beyond the ratio."""
    width, height = old.size_of(img)
    for _ in range(10):
        columns, rows = _sides(random.uniform(*scale) * (width * height), random.uniform(*ratio))
        if random.random() < 0.5 and (freely or min(ratio) <= rows / columns <= max(ratio)):
            columns, rows = rows, columns
        if columns <= width and rows <= height:
            return (
                random.randint(0, height - rows),
                random.randint(0, width - columns),
                rows,
                columns,
            )
    side = min(width, height)
    return (height - side) // 2, (width - side) // 2, side, side


def _angle(degrees: Any) -> float:
    return random.uniform(*degrees)


def _affine(degrees: Any, translate: Any, scale_ranges: Any, shears: Any, img_size: Any) -> Any:
    angle, shift = _angle(degrees), [0, 0]
    if translate is not None:
        reach = (share * side for share, side in zip(translate, img_size))
        shift = [round(random.uniform(-most, most)) for most in reach]
    scale = 1.0 if scale_ranges is None else random.uniform(*scale_ranges)
    shear: Any = 0.0
    if shears is not None:
        shear = [_angle(shears[:2]), _angle(shears[2:]) if len(shears) == 4 else 0.0]
    return angle, tuple(shift), scale, shear


def _perspective(width: int, height: int, distortion_scale: float) -> Any:
    def near(edge: int, side: int) -> int:
        most = int(distortion_scale * (side // 2))
        return random.randint(edge - most, edge) if edge else random.randint(0, most)

    corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
    return corners, [(near(x, width), near(y, height)) for x, y in corners]


def _jitter(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> Any:
    spans = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    steps = [
        partial(getattr(F, f"adjust_{name}"), **{f"{name}_factor": random.uniform(*span)})
        for name, span in spans.items()
        if span is not None
    ]
    random.shuffle(steps)
    return transforms.Compose(list(map(transforms.Lambda, steps)))


def _jitter_by_amounts(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> Any:
    def span(amount: Any, centre: int) -> Any:
        if amount is None or isinstance(amount, (list, tuple)):
            return amount  # as an object of today's holds it
        return (max(0, 1 - amount) if centre else -amount, centre + amount) if amount else None

    return _jitter(span(brightness, 1), span(contrast, 1), span(saturation, 1), span(hue, 0))


class _Torch:
    """Two functions of `random`, on torch's generator."""

    @staticmethod
    def uniform(low: float, high: float) -> Any:
        return torch.empty(1).uniform_(low, high).item()

    @staticmethod
    def randint(low: int, high: int) -> Any:
        return torch.randint(low, high + 1, (1,)).item()


def _erasing(img: Any, scale: Any, ratio: Any, value: Any = 0, source: Any = random) -> Any:
    """The ratio was uniform, not its logarithm, so most patches were tall."""
    channels, height, width = img.shape[-3:]
    for _ in range(10):
        rows, columns = _sides(source.uniform(*scale) * (height * width), source.uniform(*ratio))
        if rows < height and columns < width:
            if value is None or isinstance(value, str):
                value = torch.empty(channels, rows, columns, dtype=torch.float32).normal_()
            elif isinstance(value, (list, tuple)):
                value = torch.tensor(value, dtype=torch.float32).view(-1, 1, 1)
            top, left = source.randint(0, height - rows), source.randint(0, width - columns)
            return top, left, rows, columns, value
    return 0, 0, height, width, img


_DRAWS: Dict[str, Function] = {
    "RandomCrop": _crop,
    "RandomResizedCrop": _resized_crop,
    "RandomRotation": _angle,
    "RandomAffine": _affine,
    "RandomPerspective": _perspective,
    "RandomErasing": _erasing,
    "ColorJitter": _jitter,
    "turned": _turned_crop,
    "freely turned": partial(_turned_crop, freely=True),
    "by amounts": _jitter_by_amounts,
    "tall": partial(_erasing, source=_Torch),
}


def get_params(new: Function, way: str = "") -> Function:
    """`way` names a draw, where a class has had several."""
    draw = _DRAWS[way or inspect.unwrap(new).__qualname__.partition(".")[0]]
    return wraps(new)(lambda *args, **kwargs: draw(*args, **kwargs))


def _draw_of(transform: Any, way: str) -> Any:
    """A subclass may have its own."""
    own = transform.get_params
    is_torchvision = getattr(own, "__module__", "").startswith("torchvision.")
    return _DRAWS[way or own.__qualname__.partition(".")[0]] if is_torchvision else own


def drawing(new: Function, way: str = "") -> Function:
    """For `__call__`, where `get_params` makes every draw."""

    def call(self: Any, img: Any) -> Any:
        # An older change comes first, and has then put its own draw on the object.
        return new(old.changed(self, get_params=_draw_of(self, way)), img)

    return call


def by_chance(new: Function) -> Function:
    """For `__call__`, where a draw decides whether anything is done."""

    def call(self: Any, img: Any) -> Any:
        if random.random() >= self.p:
            return img
        if isinstance(self, transforms.RandomApply):
            return transforms.Compose(self.transforms)(img)
        if isinstance(self, transforms.RandomGrayscale):
            is_grey = img.shape[-3] == 1 if torch.is_tensor(img) else img.mode == "L"
            return F.rgb_to_grayscale(img, 1 if is_grey else 3)
        if isinstance(self, transforms.RandomPerspective):
            points = _draw_of(self, "")(*old.size_of(img), self.distortion_scale)
            return F.perspective(img, *points, self.interpolation, self.fill)
        if isinstance(self, transforms.RandomErasing):
            patch = _draw_of(self, "")(img, self.scale, self.ratio, self.value)
            return F.erase(img, *patch, self.inplace)
        return F.vflip(img) if isinstance(self, transforms.RandomVerticalFlip) else F.hflip(img)

    return call


def jittering(new: Function) -> Function:
    def call(self: Any, img: Any) -> Any:
        return _draw_of(self, "")(self.brightness, self.contrast, self.saturation, self.hue)(img)

    return call


def warping(new: Function, slanted: bool = False) -> Function:
    def call(self: Any, img: Any) -> Any:
        if torch.is_tensor(img) or getattr(self, "center", None):  # only today's accepts these
            return new(self, img)
        spans = (self.degrees, self.translate, self.scale, self.shear)
        angle, shift, scale, shear = _draw_of(self, "")(*spans, old.size_of(img))
        is_renamed = hasattr(self, "interpolation")
        look = (self.interpolation, self.fill) if is_renamed else (self.resample, self.fillcolor)
        return old.warped(slanted, img, angle, shift, scale, shear, *look)

    return call


def choosing(new: Function) -> Function:
    def call(self: Any, *args: Any) -> Any:
        return new(self, *args) if self.p is not None else random.choice(self.transforms)(*args)

    return call
