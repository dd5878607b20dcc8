"""What torchvision's transforms once did, apart from their random draws."""

import math
from functools import wraps
from typing import Any, Callable, List

import numpy as np
import torch
from torchvision.transforms import functional as F

from .defaults import given

Function = Callable[..., Any]
_CODES = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}


def size_of(img: Any) -> Any:
    return img.shape[:-3:-1] if torch.is_tensor(img) else img.size


def changed(transform: Any, **attributes: Any) -> Any:
    """A copy for one call, as threads may share the object."""
    other = object.__new__(type(transform))
    vars(other).update(vars(transform), **attributes)
    return other


def _code(interpolation: Any) -> int:
    return int(_CODES.get(getattr(interpolation, "value", ""), interpolation))


class Filter(int):
    """One of Pillow's codes, which a transform's repr can show."""

    value = property(int)


def keeping_codes(new: Function) -> Function:
    """For `__init__`: a subclass handed these attributes to Pillow."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        if not type(self).__module__.startswith("torchvision."):
            self.interpolation = Filter(_code(self.interpolation))

    return init


def keeping_names(new: Function) -> Function:
    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        self.resample, self.fillcolor = _code(self.interpolation), self.fill

    return init


def not_antialiased(new: Function) -> Function:
    """None, unlike False, is no cause for a warning about a picture of Pillow's."""
    return given(new, antialias=None)


def any_size(new: Function) -> Function:
    @wraps(new)
    def init(self: Any, size: Any, *args: Any, **kwargs: Any) -> None:
        new(self, size.tolist() if isinstance(size, np.ndarray) else size, *args, **kwargs)

    return init


def any_angle(new: Function) -> Function:
    @wraps(new)
    def call(img: Any, angle: Any, *args: Any, **kwargs: Any) -> Any:
        return new(img, float(angle), *args, **kwargs)

    return call


def _slanted(centre: List[float], angle: float, shift: Any, scale: float, shear: Any) -> Any:
    """The inverse of a map that turned each axis by the angle and by a shear of its own."""
    of_y, of_x = (math.radians(angle + part) for part in shear)
    factor = 1 / (scale * math.cos(of_y - of_x))
    rows = ((math.cos(of_y), math.sin(of_y)), (-math.sin(of_x), math.cos(of_x)))
    x, y = centre[0] + shift[0], centre[1] + shift[1]
    matrix = []
    for (a, b), middle in zip(rows, centre):
        matrix += [a * factor, b * factor, middle - (a * x + b * y) * factor]
    return matrix


def warped(
    slanted: bool,
    img: Any,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    resample: Any = 0,
    fillcolor: Any = None,
) -> Any:
    """The centre lay half a pixel further right and down."""
    centre = [side / 2 + 0.5 for side in img.size]
    shear = shear if isinstance(shear, (list, tuple)) else (shear, 0)
    inverse = _slanted if slanted else F._get_inverse_affine_matrix
    matrix = inverse(centre, angle, translate, scale, shear)
    return img.transform(img.size, 0, matrix, _code(resample), fillcolor=fillcolor)


def affine(new: Function, slanted: bool = False) -> Function:
    @wraps(new)
    def call(img: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.is_tensor(img) or {"interpolation", "fill", "center"} & set(kwargs):
            return new(img, *args, **kwargs)
        return warped(slanted, img, *args, **kwargs)

    return call


def _colour(fill: Any, img: Any) -> Any:
    """Pillow took the bytes of one number for the bands, so 255 was red."""
    bands = 1 if torch.is_tensor(img) else len(img.getbands())
    return (
        tuple(fill.to_bytes(4, "little")[:bands]) if isinstance(fill, int) and bands > 1 else fill
    )


def pad(new: Function) -> Function:
    @wraps(new)
    def call(img: Any, padding: Any, fill: Any = 0, *args: Any, **kwargs: Any) -> Any:
        return new(img, padding, fill and _colour(fill, img), *args, **kwargs)

    return call


def padding(new: Function) -> Function:
    def call(self: Any, img: Any) -> Any:
        return new(changed(self, fill=_colour(self.fill, img)) if self.fill else self, img)

    return call


def centring(new: Function) -> Function:
    """For RandomCrop, which put a picture that was too small in the middle."""

    def call(self: Any, img: Any) -> Any:
        if not self.pad_if_needed:
            return new(self, img)
        img = F.pad(img, self.padding or 0)
        lacking = (kept - side for kept, side in zip(self.size[::-1], size_of(img)))
        return new(changed(self, padding=None), F.pad(img, [max(n + 1, 0) // 2 for n in lacking]))

    return call


def center_crop(new: Function, half_up: bool = False) -> Function:
    """Half a pixel of margin was rounded to the even number, but for one release."""

    @wraps(new)
    def call(img: Any, output_size: Any) -> Any:
        size = np.broadcast_to(output_size, 2).astype(int).tolist()
        spare = (side - kept for side, kept in zip(size_of(img)[::-1], size))
        return F.crop(img, *(int((n + 1) / 2) if half_up else round(n / 2) for n in spare), *size)

    return call


def center_cropping(new: Function, half_up: bool = False) -> Function:
    crop = center_crop(F.center_crop, half_up)

    def call(self: Any, img: Any) -> Any:
        is_overridden = half_up and not self.forward.__module__.startswith("torchvision.")
        return new(self, img) if is_overridden else crop(img, self.size)

    return call


def crop(new: Function) -> Function:
    """A tensor was sliced, and so never padded."""

    @wraps(new)
    def call(img: Any, top: Any, left: Any, height: Any, width: Any) -> Any:
        if torch.is_tensor(img):
            return img[..., top : top + height, left : left + width]
        return new(img, top, left, height, width)

    return call


def to_pil_image(new: Function) -> Function:
    """An array of floats with one channel kept its values."""

    @wraps(new)
    def call(pic: Any, mode: Any = None) -> Any:
        is_float = isinstance(pic, np.ndarray) and pic.dtype == np.float32
        return new(pic, "F" if is_float and not mode and pic.shape[2:] in ((), (1,)) else mode)

    return call


def to_pil_imaging(new: Function) -> Function:
    convert = to_pil_image(F.to_pil_image)
    return lambda self, pic: convert(pic, self.mode)


def normalize(new: Function) -> Function:
    """In place, and for as many channels as there were both channels and means."""

    @wraps(new)
    def call(tensor: Any, mean: Any, std: Any, inplace: bool = True) -> Any:
        if tensor.ndim != 3 or not hasattr(mean, "__len__"):  # only today's accepts these
            return new(tensor, mean, std)
        count = min(len(tensor), len(mean), len(std))
        tensor = tensor if inplace else tensor.clone()
        new(tensor[:count], mean[:count], std[:count], True)
        return tensor

    return call


def normalizing(new: Function) -> Function:
    apply = normalize(F.normalize)
    return lambda self, tensor: apply(tensor, self.mean, self.std)


def without_mean(new: Function) -> Function:
    @wraps(new)
    def init(self: Any, transformation_matrix: Any, mean_vector: Any = None) -> None:
        if mean_vector is None:
            mean_vector = torch.zeros_like(transformation_matrix[0])
        new(self, transformation_matrix, mean_vector)

    return init


def private_methods(new: Function) -> Function:
    """For the base of v2, whose subclasses override and call these under their old names."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        for kind in type(self).__mro__:
            for pair in (("_transform", "transform"), ("_get_params", "make_params")):
                present = [name for name in pair if name in vars(kind)]
                for name in pair if len(present) == 1 else ():
                    setattr(kind, name, vars(kind)[present[0]])
        new(self, *args, **kwargs)

    return init
