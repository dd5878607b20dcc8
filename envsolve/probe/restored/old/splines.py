"""The edges in scipy.ndimage's interpolation, from before each mode had a spline of its own.

The mode only moved a point that lay outside. The spline around that point was always mirrored.
"""

import inspect
from functools import wraps
from types import FunctionType
from typing import Any, Callable, Dict

import numpy as np
from scipy import ndimage

Function = Callable[..., Any]


def _moved(points: Any, length: int, mode: str) -> Any:
    if mode == "nearest":
        return np.clip(points, 0, length - 1)
    beyond = np.mod(points, 2 * length)
    return np.where(beyond >= length, 2 * length - 1 - beyond, beyond)


def _sampled(given: Dict[str, Any], points: Any) -> Any:
    moved = [_moved(p, n, given["mode"]) for p, n in zip(points, np.shape(given["input"]))]
    options = {name: given[name] for name in ("output", "order", "prefilter")}
    return ndimage.map_coordinates(given["input"], moved, mode="mirror", **options)


def _where_changed(new: Function, old: Callable[[Dict[str, Any]], Any]) -> Function:
    signature = inspect.signature(new)

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        if given["mode"] == "reflect" or (given["mode"] == "nearest" and given["order"] > 1):
            return old(given)
        return new(*args, **kwargs)

    return call


def map_coordinates(new: Function) -> Function:
    return _where_changed(new, lambda given: _sampled(given, np.asarray(given["coordinates"])))


def zoom(new: Function) -> Function:
    return _where_changed(new, lambda given: new(**dict(given, mode="mirror")))


def shift(new: Function) -> Function:
    def old(given: Dict[str, Any]) -> Any:
        return _sampled(given, (np.indices(np.shape(given["input"])).T - given["shift"]).T)

    return _where_changed(new, old)


def affine_transform(new: Function) -> Function:
    def old(given: Dict[str, Any]) -> Any:
        rank, matrix = np.ndim(given["input"]), np.asarray(given["matrix"], float)
        matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
        offset = matrix[:rank, rank] if matrix.shape[1] > rank else given["offset"]
        shape = given["output_shape"]
        if shape is None:
            shape = np.shape(
                given["output" if isinstance(given["output"], np.ndarray) else "input"]
            )
        return _sampled(given, (np.indices(shape).T @ matrix[:rank, :rank].T + offset).T)

    return _where_changed(new, old)


def rotate(new: Function) -> Function:
    """Today's function, with the old `affine_transform` that it calls."""
    plain = inspect.unwrap(new)
    scope = dict(plain.__globals__, affine_transform=affine_transform(ndimage.affine_transform))
    turn = FunctionType(plain.__code__, scope)
    return _where_changed(new, lambda given: turn(**given))
