"""What scikit-learn's metrics once returned."""

from functools import wraps
from typing import Any, Callable

import numpy as np

Function = Callable[..., Any]


def roc_curve(new: Function) -> Function:
    """The first threshold was one above the best score, and not infinite."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        false, true, thresholds = new(*args, **kwargs)
        thresholds[0] = thresholds[1] + 1
        return false, true, thresholds

    return call


def precision_recall_curve(new: Function) -> Function:
    """The curve ended where it reached full recall."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        curve = new(*args, **kwargs)
        first = np.flatnonzero(curve[1] == curve[1][0])[-1]
        return tuple(part[first:] for part in curve)

    return call


def average_precision(new: Function) -> Function:
    """A class without a positive sample had NaN, which `nanmean` leaves out, and not 0."""

    @wraps(new)
    def call(y_true: Any, y_score: Any, **kwargs: Any) -> Any:
        score = new(y_true, y_score, **kwargs)
        absent = ~(np.asarray(y_true) == kwargs.get("pos_label", 1)).any(0)
        average = kwargs.get("average", "macro")
        if average is None:
            return np.where(absent, np.nan, score)[()]
        return np.float64(np.nan) if average == "macro" and absent.any() else score

    return call


def roc_auc(new: Function) -> Function:
    """Code catches this error to leave a class out."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        score = new(*args, **kwargs)
        if np.isnan(score).any():
            raise ValueError("Only one class present in y_true. ROC AUC score is not defined.")
        return score

    return call


def log_loss(new: Function) -> Function:
    """The predictions were clipped at `eps`, and each row then scaled to a sum of one."""

    @wraps(new)
    def call(y_true: Any, y_pred: Any, eps: Any = "auto", **kwargs: Any) -> Any:
        chances = np.asarray(y_pred)
        if eps != "auto":
            chances = np.clip(chances.astype(float), eps, 1 - eps)
        if chances.ndim == 2 and chances.shape[1] > 1:
            chances = chances / chances.sum(1, keepdims=True)
        return new(y_true, chances, **kwargs)

    return call


def as_scalar(new: Function) -> Function:
    """A score was one of NumPy's scalars, with `item`, `round` and `mean`."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        score = new(*args, **kwargs)
        return np.float64(score) if type(score) is float else score

    return call
