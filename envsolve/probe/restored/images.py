"""The image functions of scipy.misc, and Pillow's old text measures."""

from typing import Any, Tuple

import numpy as np
from PIL import Image

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Any:
    """Bytes stay as they are. Any other array is stretched from its least to its greatest value."""
    if data.dtype == np.uint8:
        return data
    least = data.min() if cmin is None else cmin
    span = (data.max() if cmax is None else cmax) - least
    stretched = (data - least) * (float(high - low) / float(span or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def fromimage(im: Any, flatten: bool = False, mode: Any = None) -> Any:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    # Pillow 10.3 began to open 16-bit PNG files as such, and not as 32-bit integers.
    return np.array(im, np.int32 if im.mode == "I;16" and im.format == "PNG" else None)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: Any = None,
    mode: Any = None,
    channel_axis: Any = None,
) -> Any:
    data = np.asarray(arr)
    if data.ndim == 2:
        return _one_channel(data, (cmin, cmax, high, low), pal, mode)
    if data.ndim != 3 or not {3, 4} & set(data.shape):
        raise ValueError(f"an array of shape {data.shape} is no image")
    if channel_axis is None:  # the first axis that could be one, even where the last could too
        channel_axis = data.shape.index(3 if 3 in data.shape else 4)
    pixels = np.moveaxis(bytescale(data, cmin, cmax, high, low), channel_axis, 2)
    mode = mode or ("RGB" if pixels.shape[2] == 3 else "RGBA")
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())


def _one_channel(data: Any, scale: Tuple[Any, Any, int, int], palette: Any, mode: Any) -> Any:
    cmin, cmax, high, low = scale
    size = data.shape[::-1]
    if mode == "F":
        return Image.frombytes("F", size, data.astype(np.float32).tobytes())
    if mode == "I":
        least, most = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
        stretched = (data * 1.0 - least) * (high - low) / (most - least) + low
        return Image.frombytes("I", size, stretched.astype(np.uint32).tobytes())
    if mode not in (None, "L", "P"):
        raise ValueError(f"mode {mode!r} does not suit an array of two dimensions")
    image = Image.frombytes("L", size, bytescale(data, *scale).tobytes())
    if palette is not None or mode == "P":
        greys = np.arange(256).repeat(3)
        image.putpalette(np.asarray(greys if palette is None else palette, np.uint8).tobytes())
    return image


def imread(name: Any, flatten: bool = False, mode: Any = None) -> Any:
    return fromimage(Image.open(name), flatten, mode)


def imsave(name: Any, arr: Any, format: Any = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: Any = None) -> Any:
    """`size` is a percentage if whole, a factor if not, or else the rows and columns."""
    image = toimage(arr, mode=mode)
    if np.ndim(size):
        width, height = size[1], size[0]
    else:
        factor = size / 100.0 if isinstance(size, (int, np.integer)) else size
        width, height = image.width * factor, image.height * factor
    return fromimage(image.resize((int(width), int(height)), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))


def getsize(font: Any, text: str, *args: Any, **kwargs: Any) -> Tuple[int, int]:
    left, _, right, bottom = font.getbbox(text, "", *args, **kwargs)
    return right - left, bottom + kwargs.get("stroke_width", 0)


def getoffset(font: Any, text: str) -> Any:
    return font.getbbox(text)[:2]


def textsize(draw: Any, text: str, font: Any = None, spacing: int = 4, **kwargs: Any) -> Any:
    font, lines = font or draw.getfont(), text.split("\n")
    if len(lines) == 1:
        return getsize(font, text, **kwargs)
    step = getsize(font, "A", **kwargs)[1] + spacing
    return max(getsize(font, line, **kwargs)[0] for line in lines), step * len(lines) - spacing
