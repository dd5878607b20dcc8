"""The data sets that Keras and TensorFlow Datasets download."""

import functools
import os
import sys
import types
from typing import Any, Callable, Dict

from ...confinement.patching import replace
from .. import run
from . import arrays, media, paths, text

Function = Callable[..., Any]
# Of each: its classes, and the shapes of a picture and a label.
_OF_KERAS = {
    "mnist": (10, (28, 28), ()),
    "fashion_mnist": (10, (28, 28), ()),
    "cifar10": (10, (32, 32, 3), (1,)),
    "cifar100": (100, (32, 32, 3), (1,)),
}
KERAS_MODULES = [
    f"{package}.datasets.{name}"
    for package in ("keras", "keras.src", "tf_keras.src", "tensorflow.python.keras")
    for name in _OF_KERAS
]
_SPLITS = ("train", "validation", "test")
_EXAMPLES, _DISTINCT = 1024, 8


def hook_keras(module: Any) -> None:
    replace(module, "load_data", functools.partial(_arrays, module.__name__.rpartition(".")[2]))


def _arrays(name: str, call: Function, *args: Any, **named: Any) -> Any:
    """Return as many pictures as the set has, as scripts count on that."""
    try:
        with paths.truthfully():
            return call(*args, **named)
    except Exception as error:  # Keras raises nothing more particular
        if "URL fetch failure" not in str(error):
            raise
    _report(name, f"pictures for Keras's {name}")
    (classes, picture, label), numpy = _OF_KERAS[name], arrays.numpy()
    few = arrays.random(0).randint(0, 256, (64, *picture), "uint8")

    def part(count: int) -> Any:
        labels = (numpy.arange(count) % classes).astype("uint8").reshape(count, *label)
        return numpy.resize(few, (count, *picture)), labels

    return part(50000 if label else 60000), part(10000)


def _report(name: str, what: str) -> None:
    run.mark("invented")
    run.note("absent", path=name)
    run.stand_in("data", what)


def hook_descriptions(module: Any) -> None:
    about = module.DatasetInfo
    replace(about, "initialize_from_bucket", lambda *args: None)  # a trial has no network
    real = about.splits.fget
    about.splits = about.splits.getter(lambda info: real(info) or _Splits())


def hook_builders(module: Any) -> None:
    replace(module.DatasetBuilder, "download_and_prepare", _prepare)
    replace(module.DatasetBuilder, "as_dataset", _as_dataset)


class _Splits(Dict[str, Any]):
    """Of an absent set. It has none to list, but any that a script asks the size of."""

    total_num_examples = _EXAMPLES

    def __missing__(self, name: str) -> Any:
        return types.SimpleNamespace(name=name, num_examples=_EXAMPLES, num_shards=1)


def _is_absent(builder: Any) -> bool:
    with paths.truthfully():
        return not os.path.exists(os.path.join(str(builder.data_dir), "dataset_info.json"))


def _prepare(call: Function, builder: Any, *args: Any, **named: Any) -> None:
    if not _is_absent(builder):
        call(builder, *args, **named)


def _as_dataset(call: Function, builder: Any, split: Any = None, **named: Any) -> Any:
    if not _is_absent(builder):
        return call(builder, split=split, **named)
    _report(builder.name, f"examples for TensorFlow's {builder.name}")
    tf, info = sys.modules["tensorflow"], builder.info
    examples = tf.nest.map_structure(_column, info.features.get_tensor_info())
    rows = tf.compat.v2.data.Dataset.from_tensor_slices(examples).repeat(_EXAMPLES // _DISTINCT)
    for key, decoder in (named.get("decoders") or {}).items():
        if type(decoder).__name__ == "SkipDecoding":
            rows = rows.map(lambda row, key=key: {**row, key: tf.image.encode_jpeg(row[key])})
    size = named.get("batch_size")
    rows = rows.batch(_EXAMPLES if size == -1 else size) if size else rows
    if named.get("as_supervised"):
        rows = rows.map(lambda row: tuple(row[key] for key in info.supervised_keys))
    rows = tf.data.experimental.get_single_element(rows) if size == -1 else rows
    return tf.nest.map_structure(lambda name: rows, split or {name: name for name in _SPLITS})


def _column(kind: Any) -> Any:
    """Return some values of one feature, which has a shape and a type."""
    tf = sys.modules["tensorflow"]
    dtype, side = tf.as_dtype(kind.dtype), media.size() if len(kind.shape) > 2 else 2
    shape = (_DISTINCT, *(side if length is None else length for length in kind.shape))
    if dtype == tf.string:
        return tf.fill(shape, text.sentence(0))
    return tf.cast(arrays.random(0).randint(0, 256 if dtype == tf.uint8 else 2, shape), dtype)
