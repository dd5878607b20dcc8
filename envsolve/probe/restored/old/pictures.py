"""What Pillow once did."""

from functools import wraps
from typing import Any, Callable

Function = Callable[..., Any]


def thumbnail(new: Function) -> Function:
    """Each side was rounded down, and the picture resampled in one step."""

    @wraps(new)
    def call(self: Any, size: Any, resample: int = 3) -> None:
        width, height = self.size
        if width > size[0]:
            width, height = int(size[0]), max(int(height * size[0] / width), 1)
        if height > size[1]:
            width, height = max(int(width * size[1] / height), 1), int(size[1])
        if (width, height) != self.size:
            self.draft(None, (width, height))
            small = self.resize((width, height), resample)
            self.im, self._size, self.readonly = small.im, small.size, 0

    return call


def crop(new: Function) -> Function:
    @wraps(new)
    def call(self: Any, box: Any = None) -> Any:
        return new(self, box if box is None else tuple(round(float(side)) for side in box))

    return call


def resize(new: Function) -> Function:
    """16-bit pictures went on being sampled by the nearest neighbour."""

    @wraps(new)
    def call(self: Any, size: Any, resample: Any = None, *args: Any, **kwargs: Any) -> Any:
        resample = 0 if resample is None and ";" in self.mode else resample
        return new(self, size, resample, *args, **kwargs)

    return call


def frombuffer(new: Function) -> Function:
    """Raw rows were read from the bottom up, unless the call said otherwise."""

    @wraps(new)
    def call(mode: str, size: Any, data: Any, decoder_name: str = "raw", *args: Any) -> Any:
        if decoder_name == "raw" and not args:
            args = (mode, 0, -1)
        return new(mode, size, data, decoder_name, *args)

    return call


def getpalette(new: Function) -> Function:
    """It had 256 colours. Those that were never set were a ramp of greys."""

    @wraps(new)
    def call(self: Any) -> Any:
        colours = new(self)
        return colours and colours + [n // 3 for n in range(len(colours), 768)]

    return call


def opening(new: Function) -> Function:
    """A PNG file of 16-bit greys was decoded into 32-bit integers."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        image = new(*args, **kwargs)
        if image.format == "PNG" and image.mode == "I;16":
            image._mode = "I"
        return image

    return call
