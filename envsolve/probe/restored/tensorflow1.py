"""TensorFlow 2 as TensorFlow 1 code expects it."""

from importlib import import_module
from typing import Any

summaries = import_module("tensorflow.python.ops.summary_ops_v2")  # contrib.summary was this


def behave_as_version_1(tensorflow: Any) -> None:
    """TensorFlow's own code and Keras import compat.v2, which stays as it is."""
    old = tensorflow.compat.v1
    for name in dir(old):
        if not name.startswith("_") and name != "compat":
            setattr(tensorflow, name, getattr(old, name))
    old.disable_v2_behavior()
