"""Files that a library decodes: pictures, sound, meshes and VOC's annotations."""

import io
import math
import os
import re
import struct
import sys
import wave
import zlib
from os.path import lexists
from typing import Any, Callable

from ...own_code import text_of
from .. import options, run
from . import arrays, paths

_MASK = re.compile(r"(?i)mask|label|(^|[^a-z])(seg|ann|lbl|gtfine|edge|trimap|parsing|instance)")
_MAYBE_MASK = re.compile(r"(?i)(^|[^a-z])(gt|target|groundtruth)")
_DEPTH = re.compile(r"(?i)depth|disp")
_SMALLER = re.compile(r"(?i)(?:^|[^a-z])(?:lr|lq|bicubic).*?(?:x([2348]))?[^x]*$")
_RATES = r"(sampl\w*_?rate|sr|fs)"
_VOC = """<annotation><folder>VOC2007</folder><filename>{name}.jpg</filename>
<size><width>{size}</width><height>{size}</height><depth>3</depth></size><segmented>0</segmented>
<object><name>person</name><pose>Left</pose><truncated>0</truncated><difficult>0</difficult>
<bndbox><xmin>{low}</xmin><ymin>{low}</ymin><xmax>{high}</xmax><ymax>{high}</ymax></bndbox></object>
</annotation>"""
_FRAMES = 150
_open = io.open


def size() -> int:
    """Large enough for the crops that the options name."""
    sizes = options.number(
        r"\w*(crop|patch|im|img|image|input|load|fine)_?(size|res|h|w)\w*", 32, 1100
    )
    first = max([256, *(each + 16 - each % 16 for each in sizes if each > 256)])
    return int(run.guess("size", list(dict.fromkeys([first, 512, 1024, 224, 128, 64, 32]))))


def _file(name: str, content: Callable[[], bytes]) -> str:
    path = paths.scratch(name)
    if not lexists(path):
        draft = f"{path}.{os.urandom(6).hex()}"
        with _open(draft, "wb") as file:
            file.write(content())
        os.replace(draft, path)
    return path


def picture(path: str, frame: Any) -> str:
    """Readers tell the format by the content, so each is a PNG."""
    tail = "/".join(paths.shown(path).split("/")[-3:])
    words = f"{tail} {paths.statement(frame)}"
    kinds = ["colour", "mask", "grey", "depth", "alpha", "full mask"]
    if _MAYBE_MASK.search(words):
        is_segmenting = re.search(r"(?i)segm|mask|salien", text_of(frame.f_code.co_filename))
        kinds.insert(0 if is_segmenting else 1, "mask")
    if _MASK.search(words) or _DEPTH.search(words):
        kinds.insert(0, "depth" if _DEPTH.search(words) else "mask")
    if re.search(r"(?i)\brgba\b|alpha", paths.function(frame)) and kinds[0] == "colour":
        kinds.insert(0, "alpha")
    folder = re.sub(r"\d+", "", os.path.basename(os.path.dirname(path)))
    kind = run.guess(f"picture {run.site(frame)} {folder}", list(dict.fromkeys(kinds)))
    side, smaller = size(), _SMALLER.search(tail)
    if smaller:
        scales = [int(smaller[1] or 0), *options.number(r"(up|sr_)?scale(_factor)?", 2, 8), 4, 1]
        side //= run.guess("scale", list(dict.fromkeys(filter(None, scales))))
    paths.invent(path, "pictures")
    number = paths.index(path) % 4
    return _file(f"{kind}-{side}-{number}.png", lambda: _png(kind, side, number))


def _png(kind: str, side: int, number: int) -> bytes:
    numpy = arrays.numpy()
    channels, colour_type = {"colour": (3, 2), "alpha": (4, 6)}.get(kind, (1, 0))
    pixels = arrays.pixels(side, channels, number)
    if kind.endswith("mask"):
        pixels[:] = 0
        low, high = side // 4 + number, side * 3 // 4
        pixels[low:high, low:high] = 1 if kind == "mask" else 255
    if kind == "depth":
        pixels = (pixels.astype("uint16") * 16 + 500).astype(">u2").view("uint8")
    rows = numpy.pad(pixels.reshape(side, -1), ((0, 0), (1, 0)), "constant")
    head = struct.pack(">2I5B", side, side, 16 if kind == "depth" else 8, colour_type, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + head, b"IDAT" + zlib.compress(rows.tobytes(), 1), b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data


def field(path: str, frame: Any) -> str:
    """Disparities as a PFM, or optical flow in Middlebury's format."""
    side, is_flow = size(), path.lower().endswith(".flo")
    paths.invent(path, "flow" if is_flow else "disparities")
    head = (
        b"PIEH" + struct.pack("<2i", side, side) if is_flow else b"Pf\n%d %d\n-1\n" % (side, side)
    )
    values = (1 + arrays.pixels(side, 1 + is_flow, 0) / 32).astype("<f4")
    return _file(f"field-{is_flow}-{side}", lambda: head + values.tobytes())


def archive(path: str) -> str:
    """A ZIP of pictures with their labels, as StyleGAN and its heirs read it."""
    import json
    import zipfile

    named = re.search(r"(\d{2,4})x\1", os.path.basename(path))
    side, names = int(named[1]) if named else run.guess("size", [64, 256, 32]), paths.names(".png")
    paths.invent(path, "pictures")

    def content() -> bytes:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as file:
            for number, name in enumerate(names):
                file.writestr(name, _png("colour", side, number))
            labels = [[name, number % 2] for number, name in enumerate(names)]
            file.writestr("dataset.json", json.dumps({"labels": labels}))
        return data.getvalue()

    return _file("pictures.zip", content)


def sound(path: str, frame: Any) -> str:
    rates = [*options.number(_RATES, 4000, 96000)[:1], 16000, 22050, 24000, 44100, 48000]
    rate = run.guess("rate", list(dict.fromkeys(rates)))
    seconds, number = run.guess("seconds", [3, 12]), paths.index(path) % 4
    paths.invent(path, "sound")

    def content() -> bytes:
        numpy, data = arrays.numpy(), io.BytesIO()
        tone = numpy.sin(numpy.arange(rate * seconds) * (2 * math.pi * 110 * (number + 1) / rate))
        samples = 8000 * tone + 1000 * arrays.random(number).randn(len(tone))
        with wave.open(data, "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())
        return data.getvalue()

    return _file(f"{rate}-{number}.wav", content)


def video(path: str, frame: Any) -> str:
    """Readers tell the format by the content, so each is raw frames in FFmpeg's plainest one."""
    side = min(size(), 256)
    paths.invent(path, "videos")

    def content() -> bytes:
        picture, grey = arrays.pixels(side, 1, 0), b"\x80" * (side * side // 2)
        moving = (arrays.numpy().roll(picture, n, 1).tobytes() for n in range(_FRAMES))
        head = b"YUV4MPEG2 W%d H%d F30:1 Ip C420jpeg\n" % (side, side)
        return head + b"".join(b"FRAME\n" + light + grey for light in moving)

    return _file("video.y4m", content)


def annotation(path: str, frame: Any) -> str:
    side, name = size(), os.path.splitext(os.path.basename(path))[0]
    paths.invent(path, "VOC annotations")
    text = _VOC.format(name=name, size=side, low=side // 4, high=side * 3 // 4)
    return _file(f"{name}.xml", text.encode)


def mesh(path: str, frame: Any) -> str:
    """Points on a grid over a sphere, and its triangles."""
    side, suffix = 64, os.path.splitext(path)[1].lower()
    suffix = suffix if suffix in (".off", ".obj") else ".ply"
    paths.invent(path, "point clouds")

    def content() -> bytes:
        turns = [(0.05 + a * 3 / side, b * 6.28 / side) for a in range(side) for b in range(side)]
        points = [
            f"{math.sin(a) * math.cos(b):.4f} {math.sin(a) * math.sin(b):.4f} {math.cos(a):.4f}"
            for a, b in turns
        ]
        first = int(suffix == ".obj")
        faces = [f"{n} {n + 1} {n + side}" for n in range(first, len(points) - side)]
        if suffix == ".obj":
            return "\n".join([*("v " + p for p in points), *("f " + f for f in faces), ""]).encode()
        head = ["OFF", f"{len(points)} {len(faces)} 0"]
        if suffix == ".ply":
            head = ["ply", "format ascii 1.0", f"element vertex {len(points)}"]
            head += [f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
            head += [f"property uchar {name}" for name in ("red", "green", "blue")]
            head += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
            head, points = [*head, "end_header"], [f"{p} {p} 90 120 200" for p in points]
        return "\n".join([*head, *points, *("3 " + f for f in faces), ""]).encode()

    return _file(f"mesh{suffix}", content)


def volume(path: str, frame: Any) -> Any:
    """A NIfTI image, as nibabel gives it."""
    paths.invent(path, "volumes")
    values = arrays.random(paths.index(path)).rand(160, 160, 160).astype("float32")
    is_mask = _MASK.search(f"{os.path.basename(path)} {paths.statement(frame)}")
    return sys.modules["nibabel"].Nifti1Image(
        values.round() if is_mask else values, arrays.numpy().eye(4)
    )
