"""Wrappers that accept what Pillow has come to refuse. Each is given the new function."""

from functools import wraps
from typing import Any, Callable

from PIL import Image

Function = Callable[..., Any]


def rectangle(new: Function) -> Function:
    """Any two opposite corners would do."""

    @wraps(new)
    def draw(self: Any, xy: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return new(self, xy, *args, **kwargs)
        except ValueError as error:
            if "must be greater" not in str(error):
                raise
        x0, y0, x1, y1 = xy if len(xy) == 4 else (*xy[0], *xy[1])
        return new(self, (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)), *args, **kwargs)

    return draw


def blur(new: Function) -> Function:
    """The radius could be one of NumPy's scalars, or an array of one number."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        if getattr(self.radius, "size", None) == 1:
            self.radius = self.radius.item()

    return init


def crop(new: Function) -> Function:
    @wraps(new)
    def call(self: Any, box: Any = None) -> Any:
        sides = () if box is None else box
        return new(self, tuple(x.item() if hasattr(x, "item") else x for x in sides) or box)

    return call


def save(new: Function) -> Function:
    """A PNG file took 32-bit integers, clipped to 16 bits."""

    @wraps(new)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return new(self, *args, **kwargs)
        except OSError as error:
            if "mode I as PNG" not in str(error):
                raise
        return new(self.convert("I;16"), *args, **kwargs)

    return call


def fromarray(new: Function) -> Function:
    """The bytes were read in any mode. Where they do not even fit it, the error stays."""

    @wraps(new)
    def call(obj: Any, mode: Any = None) -> Any:
        try:
            return new(obj, mode)
        except (TypeError, ValueError):
            size = tuple(getattr(obj, "shape", ()))[1::-1]
            if not mode or len(size) != 2 or len(Image.new(mode, size).tobytes()) != obj.nbytes:
                raise
        return Image.frombytes(mode, size, obj.tobytes())

    return call


def is_image(value: Any) -> bool:
    return isinstance(value, Image.Image)
