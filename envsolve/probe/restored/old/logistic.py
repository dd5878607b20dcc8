"""LogisticRegression's `multi_class`, for releases that fit only one model to all classes."""

import copy
from functools import wraps
from typing import Any, Callable

import numpy as np
from scipy.special import expit
from sklearn.utils.class_weight import compute_class_weight

from ..authors.objects import MARK

Function = Callable[..., Any]


def init(new: Function) -> Function:
    @wraps(new)
    def call(self: Any, *args: Any, multi_class: str = "auto", **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        self.multi_class = multi_class

    return call


def penalty(new: Function) -> Function:
    """For `__init__`, which now takes the penalty's strength first, and its kind as a ratio."""

    @wraps(new)
    def call(self: Any, penalty: Any = "l2", **kwargs: Any) -> None:
        kwargs.pop("n_jobs", None)
        kwargs.setdefault("C", 1.0)
        if penalty in (None, "none"):
            kwargs["C"] = np.inf
        new(self, **dict(kwargs, l1_ratio=1.0) if penalty == "l1" else kwargs)

    return call


def fit_of_two(new: Function) -> Function:
    """For LogisticRegressionCV, which has lost its search for each class by itself."""

    @wraps(new)
    def call(self: Any, X: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
        if self.multi_class == "ovr" and len(np.unique(y)) > 2:
            raise ValueError(
                "LogisticRegressionCV fitted each class against the rest for the authors. "
                "Wrap it in sklearn.multiclass.OneVsRestClassifier."
            )
        return new(self, X, y, *args, **kwargs)

    return call


def clone(new: Function) -> Function:
    def call(self: Any) -> Any:
        other = new(self)
        kept = {name: vars(self)[name] for name in ("multi_class", MARK)}
        other.__dict__.update(kept)
        return other

    return call


def _is_one_against_rest(model: Any) -> Any:
    return model.multi_class == "ovr" or model.solver == "liblinear"


def fit(new: Function) -> Function:
    def alone(model: Any, X: Any, y: Any, sample_weight: Any, **changes: Any) -> Any:
        part = copy.copy(model)
        part.__dict__.update(changes)
        return new(part, X, y, sample_weight)

    def call(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        classes, labels = np.unique(np.ravel(y), return_inverse=True)
        if len(classes) == 2 and self.multi_class == "multinomial":
            # Two rows of opposite sign, each half of the one row with half of the penalty.
            vars(self).update(vars(alone(self, X, y, sample_weight, C=self.C * 2)), C=self.C)
            self.coef_, self.intercept_ = self.coef_ / 2, self.intercept_ / 2
            return self
        if len(classes) <= 2 or not _is_one_against_rest(self):
            return new(self, X, y, sample_weight)
        weights = compute_class_weight(self.class_weight, classes=classes, y=np.ravel(y))
        each = [self.class_weight] * len(classes)
        if self.solver == "liblinear":
            each = [{0: 1.0, 1: weight} for weight in weights]
        elif isinstance(self.class_weight, dict):
            each = [None] * len(classes)
            sample_weight = weights[labels] * (1 if sample_weight is None else sample_weight)
        parts = [
            alone(self, X, (labels == n) * 1, sample_weight, class_weight=weight)
            for n, weight in enumerate(each)
        ]
        vars(self).update(vars(parts[0]), class_weight=self.class_weight, classes_=classes)
        for name in ("coef_", "intercept_", "n_iter_"):
            setattr(self, name, np.concatenate([np.atleast_1d(getattr(p, name)) for p in parts]))
        return self

    return wraps(new)(call)


def predict_proba(new: Function) -> Function:
    @wraps(new)
    def call(self: Any, X: Any) -> Any:
        if len(self.classes_) == 2 and self.multi_class == "multinomial":
            return expit(np.outer(self.decision_function(X), [-2, 2]))
        return self._predict_proba_lr(X) if _is_one_against_rest(self) else new(self, X)

    return call
