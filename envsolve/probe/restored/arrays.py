"""Old functions of NumPy and of the libraries that stand on it."""

from functools import wraps
from typing import Any

import numpy as np


def asscalar(a: Any) -> Any:
    return a.item()


def asfarray(a: Any, dtype: Any = float) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def in1d(ar1: Any, ar2: Any, *args: Any, **kwargs: Any) -> Any:
    return np.isin(ar1, ar2, *args, **kwargs).ravel()


def fromstring(new: Any) -> Any:
    @wraps(new)
    def call(string: Any, dtype: Any = float, count: int = -1, *, sep: str = "") -> Any:
        if sep:
            return new(string, dtype, count, sep=sep)
        data = string.encode() if isinstance(string, str) else string
        return np.frombuffer(data, dtype, count).copy()

    return call


def sqrtm(new: Any, **_: str) -> Any:
    """With disp=False it gave an estimate of its error too, as every FID script expects."""

    @wraps(new)
    def call(A: Any, disp: bool = True) -> Any:
        root = new(A)
        return root if disp else (root, np.linalg.norm(root @ root - A) ** 2 / np.linalg.norm(A))

    return call


def include_folders() -> Any:
    return [np.get_include()]


sctypes = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


def linear_assignment(X: Any) -> Any:
    from scipy.optimize import linear_sum_assignment

    return np.column_stack(linear_sum_assignment(np.atleast_2d(X)))


def _old_similarity(new: Any, im1: Any, im2: Any, **kwargs: Any) -> Any:
    if kwargs.get("multichannel"):  # a release ignores the one of the two that it lacks
        kwargs.setdefault("channel_axis", -1)
    if kwargs.get("data_range") is None and im1.dtype.kind == "f":
        kwargs["data_range"] = 2  # floats were taken to run from -1 to 1
    used = kwargs.get("data_range") or 256**im1.dtype.itemsize - 1
    if kwargs.get("dynamic_range") not in (None, used):
        raise TypeError("scikit-image obeyed dynamic_range=, and later ignored it: use data_range=")
    return new(im1, im2, **kwargs)


def structural_similarity(new: Any) -> Any:
    @wraps(new)
    def call(im1: Any, im2: Any, **kwargs: Any) -> Any:
        runs_as_volume = (kwargs.get("win_size") or 7) <= im1.shape[-1] and (
            kwargs.get("data_range") is not None or im1.dtype.kind != "f"
        )
        if kwargs.get("multichannel") and "channel_axis" not in kwargs and runs_as_volume:
            raise TypeError(
                "scikit-image obeyed multichannel=, and later ignored it, with other results. "
                "Write channel_axis=-1, or drop it for the later meaning."
            )
        return _old_similarity(new, im1, im2, **kwargs)

    return call


def compare_ssim(X: Any, Y: Any, win_size: Any = None, **kwargs: Any) -> Any:
    from skimage import metrics

    return _old_similarity(metrics.structural_similarity, X, Y, win_size=win_size, **kwargs)


def compare_psnr(im_true: Any, im_test: Any, data_range: Any = None) -> Any:
    from skimage.metrics import peak_signal_noise_ratio

    return peak_signal_noise_ratio(im_true, im_test, data_range=data_range)


def marching_cubes_lewiner(
    volume: Any, level: Any = None, spacing: Any = (1.0, 1.0, 1.0), **kwargs: Any
) -> Any:
    from skimage.measure import marching_cubes

    return marching_cubes(volume, level, spacing=spacing, **kwargs)


def circle(r: Any, c: Any, radius: Any, shape: Any = None) -> Any:
    from skimage.draw import disk

    return disk((r, c), radius, shape=shape)


def tostring_rgb(canvas: Any) -> Any:
    return np.asarray(canvas.buffer_rgba())[..., :3].tobytes()


def append_rows(frame: Any, other: Any, ignore_index: bool = False, **kwargs: Any) -> Any:
    import pandas as pd

    if isinstance(other, dict):
        other = pd.DataFrame([other])
    elif isinstance(other, pd.Series):
        other = other.to_frame().T.infer_objects()
    elif isinstance(other, list) and other and not isinstance(other[0], pd.DataFrame):
        other = pd.DataFrame(other)
    more = other if isinstance(other, list) else [other]
    return pd.concat([frame, *more], ignore_index=ignore_index, **kwargs)


def as_matrix(frame: Any, columns: Any = None) -> Any:
    return (frame if columns is None else frame[list(columns)]).to_numpy()


def feature_names(vectorizer: Any) -> Any:
    return vectorizer.get_feature_names_out().tolist()


dense = property(lambda matrix: matrix.toarray())
conjugate_transpose = property(lambda matrix: matrix.conjugate().T)
simplices = property(lambda triangulation: triangulation.simplices)
whole_dataset = property(lambda dataset: dataset[()])


def set_entries(matrix: Any, entries: Any) -> None:
    for place, value in dict(entries).items():
        matrix[place] = value


def binom_test(x: Any, n: Any = None, p: float = 0.5, alternative: str = "two-sided") -> Any:
    from scipy.stats import binomtest

    successes, trials = (x[0], sum(x)) if np.size(x) == 2 else (x, n)
    return binomtest(int(successes), int(trials), p, alternative).pvalue


def mean_squared_error(new: Any, **_: str) -> Any:
    from sklearn.metrics import root_mean_squared_error

    @wraps(new)
    def call(*args: Any, squared: bool = True, **kwargs: Any) -> Any:
        return (new if squared else root_mean_squared_error)(*args, **kwargs)

    return call


def class_weight(new: Any) -> Any:
    @wraps(new)
    def call(class_weight: Any, classes: Any, y: Any, **kwargs: Any) -> Any:
        return new(class_weight, classes=np.asarray(classes), y=y, **kwargs)

    return call
