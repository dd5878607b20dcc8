"""Keras's pretrained weights. In place of absent ones, a model keeps its first weights."""

import os
from typing import Any, Callable, Set

from ...confinement.patching import replace
from .. import run
from ..data import paths

Function = Callable[..., Any]
_PACKAGES = ("keras", "keras.src", "tf_keras.src", "tensorflow.python.keras")
FETCHERS = [f"{top}.utils.{name}" for top in _PACKAGES for name in ("data_utils", "file_utils")]
MODELS = [f"{top}.{name}" for top in _PACKAGES for name in ("engine.training", "models.model")]
_unfetched: Set[str] = set()


def hook_fetcher(module: Any) -> None:
    replace(module, "get_file", _get_file)


def hook_model(module: Any) -> None:
    replace(getattr(module, "Model", None), "load_weights", _load_weights)


def _get_file(call: Function, fname: Any = None, *args: Any, **named: Any) -> Any:
    """A file that is in Keras's cache is used."""
    try:
        with paths.truthfully():
            return call(fname, *args, **named)
    except Exception as error:  # Keras raises nothing more particular
        if "URL fetch failure" not in str(error) or not str(fname).endswith((".h5", ".hdf5")):
            raise
    _unfetched.add(fname)
    return fname


class _Status:
    """What loading a checkpoint returns, for the checks that a script chains to it."""

    def __getattr__(self, name: str) -> Function:
        return lambda *args, **named: self


def _load_weights(call: Function, model: Any, filepath: Any, *args: Any, **named: Any) -> Any:
    path = paths.of(filepath)
    is_absent = paths.wanted(path) and not os.path.lexists(f"{path}.index")  # a checkpoint's prefix
    if not (filepath in _unfetched or is_absent):
        return call(model, paths.to_read(filepath), *args, **named)
    name = filepath if filepath in _unfetched else paths.shown(path)
    run.note("absent", path=name)
    run.stand_in("weights", f"untrained weights for {name}")
    return _Status()
