"""Absent TFRecord files. Their records are blank until a parser tells what one holds."""

import functools
import glob
import re
import sys
from os.path import lexists
from typing import Any, Callable, List

from ...confinement.patching import replace
from .. import run
from ..data import arrays, media, paths, text

Function = Callable[..., Any]
_BLANK, _RECORDS = b"invented by the trial", 256
_OF_RECORDS = re.compile(r"(?i)\.?tfrec|\.records?\b|-of-|(train|valid\w*)-\*")
_PICTURE = re.compile(r"(?i)im(g|age)|encoded|jpe?g|png|pixel|frame")


def hook(tf: Any) -> None:
    old = tf.compat.v1
    for kind in (tf.compat.v2.data.TFRecordDataset, old.data.TFRecordDataset):
        replace(kind, "__init__", _dataset)
    for kind in (tf.compat.v2.data.Dataset, old.data.Dataset):
        kind.list_files = staticmethod(functools.partial(_list_files, kind.list_files))
    for holder in {tf.io.gfile, old.io.gfile, tf.compat.v2.io.gfile}:
        replace(holder, "glob", _glob)
    replace(old.gfile, "Glob", _glob)
    for holder in {tf, tf.io, old, old.io, tf.compat.v2.io}:
        for name in ("parse_single_example", "parse_example"):
            replace(holder, name, _parse)


def _tf() -> Any:
    return sys.modules["tensorflow"]


def _file(path: str) -> str:
    paths.invent(path, "TFRecords")
    run.mark("blank records")
    file = paths.scratch("blank.tfrecord")
    if not lexists(file):
        with _tf().io.TFRecordWriter(file) as writer:
            for _ in range(_RECORDS):
                writer.write(_BLANK)
    return file


def _dataset(call: Function, dataset: Any, filenames: Any, *args: Any, **named: Any) -> None:
    names = filenames if isinstance(filenames, (list, tuple)) else [filenames]
    if names and all(map(paths.wanted, names)):
        filenames, args, named = _file(paths.of(names[0])), (), {}  # it is not compressed
    call(dataset, filenames, *args, **named)


def _is_unmatched(pattern: Any) -> bool:
    path = paths.of(pattern)
    if not (_OF_RECORDS.search(path) and paths.asker(path)):
        return False
    with paths.truthfully():
        return not glob.glob(path)


def _list_files(call: Function, file_pattern: Any, *args: Any, **named: Any) -> Any:
    pattern = _file(paths.of(file_pattern)) if _is_unmatched(file_pattern) else file_pattern
    return call(pattern, *args, **named)


def _glob(call: Function, pattern: Any) -> Any:
    return [_file(paths.of(pattern))] if _is_unmatched(pattern) else call(pattern)


def _parse(call: Function, serialized: Any, features: Any, *args: Any, **named: Any) -> Any:
    """The script's own parser runs, on a record that has what it asks for."""
    tf = _tf()
    if run.is_marked("blank records"):
        held = {name: _feature(name, kind) for name, kind in features.items()}
        example = tf.train.Example(features=tf.train.Features(feature=held)).SerializeToString()
        serialized = tf.compat.v2.where(tf.equal(serialized, _BLANK), example, serialized)
    return call(serialized, features, *args, **named)


def _feature(name: str, kind: Any) -> Any:
    tf = _tf()
    count = int(arrays.numpy().prod(getattr(kind, "shape", ())))
    if kind.dtype == tf.string:
        return tf.train.Feature(bytes_list={"value": [_bytes(name)] * count})
    if kind.dtype == tf.int64:
        number = media.size() if re.search("height|width|rows|cols", name) else 1
        return tf.train.Feature(int64_list={"value": [number] * count})
    return tf.train.Feature(float_list={"value": _fractions(name, count)})


def _fractions(name: str, count: int) -> List[float]:
    if count == 1:  # the corners of a box lie apart
        return [0.25 if "min" in name else 0.75 if "max" in name else 0.5]
    return list(arrays.random(0).rand(count))


def _bytes(name: str) -> bytes:
    last = name.rpartition("/")[2]
    if last == "format":
        return b"jpeg"
    if not _PICTURE.search(last):
        return text.sentence(0).encode()
    pixels = arrays.pixels(media.size(), 3, 0)
    if run.guess(f"raw {name}", ["raw" in name, "raw" not in name]):
        return bytes(pixels.tobytes())
    tf = _tf()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # also inside a function
        jpeg = bytes(session.run(tf.image.encode_jpeg(pixels)))
    if not re.search("path|file", last):
        return jpeg
    path = paths.scratch("of-a-record.jpg")
    with open(path, "wb") as file:
        file.write(jpeg)
    return path.encode()
