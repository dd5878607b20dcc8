"""What SciPy once computed, apart from its splines."""

from functools import wraps
from typing import Any, Callable, NamedTuple

import numpy as np

Function = Callable[..., Any]


class _Test(NamedTuple):
    statistic: float
    pvalue: float


def mode(new: Function) -> Function:
    """The axis was kept, and the values could be of any type."""

    @wraps(new)
    def call(a: Any, axis: Any = 0, *args: Any, **kwargs: Any) -> Any:
        if "keepdims" in kwargs:
            return new(a, axis, *args, **kwargs)
        a = np.ravel(a) if axis is None else np.asanyarray(a)
        if a.dtype.kind in "iuf":
            return new(a, axis or 0, *args, keepdims=True, **kwargs)
        values, codes = np.unique(a, return_inverse=True)
        found = new(codes.reshape(a.shape), axis or 0, keepdims=True)
        return found._replace(mode=values[found.mode])

    return call


def mannwhitneyu(new: Function) -> Function:
    """Always by the normal curve. With no alternative, the lesser U and half of the p-value."""

    @wraps(new)
    def call(x: Any, y: Any, use_continuity: bool = True, alternative: Any = None) -> Any:
        test = new(x, y, use_continuity, alternative or "two-sided", method="asymptotic")
        if alternative:
            return test
        return type(test)(min(test.statistic, len(x) * len(y) - test.statistic), test.pvalue / 2)

    return call


def ks_2samp(new: Function) -> Function:
    """The p-value came from Stephens's approximation."""
    from scipy.stats import kstwobign

    @wraps(new)
    def call(data1: Any, data2: Any) -> Any:
        distance = np.float64(new(data1, data2).statistic)
        root = np.sqrt(len(data1) * len(data2) / (len(data1) + len(data2)))
        return _Test(distance, kstwobign.sf((root + 0.12 + 0.11 / root) * distance))

    return call


def whole_ranks(new: Function) -> Function:
    @wraps(new)
    def call(a: Any, method: str = "average", **kwargs: Any) -> Any:
        ranks = new(a, method, **kwargs)
        return ranks if method == "average" or np.isnan(ranks).any() else ranks.astype(int)

    return call


def in_double(new: Function) -> Function:
    @wraps(new)
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        x = np.asarray(x)
        return new(x.astype(np.promote_types(x.dtype, float)), *args, **kwargs)

    return call


def of_vectors(new: Function) -> Function:
    """Axes of length one were dropped."""

    @wraps(new)
    def call(u: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return new(np.atleast_1d(np.squeeze(u)), np.atleast_1d(np.squeeze(v)), *args, **kwargs)

    return call


def _jaccard(u: Any, v: Any, w: Any = 1) -> Any:
    u, v = np.asarray(u), np.asarray(v)
    return np.float64(np.sum((u != v) * w) / (np.sum(((u != 0) | (v != 0)) * w) or 1))


def jaccard(new: Function) -> Function:
    """Two values that differed counted, even where neither was zero."""
    return wraps(new)(lambda u, v, w=None: _jaccard(u, v, 1 if w is None else np.asarray(w)))


def jaccard_of_pairs(new: Function) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        metric = kwargs.get("metric", args[-1] if args else None)
        if isinstance(metric, str) and metric == "jaccard":
            tables = [a for a in args if not isinstance(a, str)]
            if not all(np.isin(table, (0, 1)).all() for table in tables):
                return new(*tables, **dict(kwargs, metric=_jaccard))
        return new(*args, **kwargs)

    return call


def simpson(new: Function) -> Function:
    """Of an even number of samples: the mean of a trapezoid at the start, and one at the end."""

    @wraps(new)
    def call(y: Any, x: Any = None, dx: float = 1.0, axis: int = -1, even: Any = None) -> Any:
        y = np.moveaxis(np.asarray(y), axis, -1)
        x = np.arange(y.shape[-1]) * dx if x is None else np.asarray(x)
        x = np.moveaxis(x, axis, -1) if x.ndim > 1 else x

        def area(part: slice) -> Any:
            return new(y[..., part], x=x[..., part])

        if y.shape[-1] % 2 or y.shape[-1] == 2:
            return area(slice(None))
        first, last = area(np.s_[:-1]) + area(np.s_[-2:]), area(np.s_[:2]) + area(np.s_[1:])
        return {"first": first, "last": last}.get(even, (first + last) / 2)

    return call


def toeplitz(new: Function) -> Function:
    @wraps(new)
    def call(c: Any, r: Any = None) -> Any:
        return new(np.ravel(c), r if r is None else np.ravel(r))

    return call
