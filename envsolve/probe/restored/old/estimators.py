"""What scikit-learn's estimators and splitters once took and did."""

import inspect
from functools import wraps
from typing import Any, Callable, Dict

import numpy as np

Function = Callable[..., Any]


def by_position(new: Function, **orders: str) -> Function:
    """`orders` has the first arguments of each function or class, which now need their names."""
    owner, is_method, _ = inspect.unwrap(new).__qualname__.partition(".")
    names = (["self"] if is_method else []) + orders[owner].split()
    parameters = inspect.signature(new).parameters.values()
    kept = sum(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(names):
            return new(*args, **kwargs)
        return new(*args[:kept], **dict(kwargs, **dict(zip(names[kept:], args[kept:]))))

    return call


def respelling(new: Function, **spellings: Dict[str, Any]) -> Function:
    """For `__init__`: each argument's old words, with today's values. An empty one is None."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        for name, values in spellings.items():
            word = getattr(self, name, None)
            if isinstance(word, str) and word in values:
                setattr(self, name, values[word] or None)

    return init


def refusing(new: Function, keyword: str, value: Any, was: str) -> Function:
    """For `__init__`, where the old default is gone: today's has to be asked for."""
    parameters = set(inspect.signature(new).parameters) - {"self"}

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        is_clone = parameters <= set(kwargs)
        if kwargs.pop(keyword, None) != value and not is_clone:
            raise TypeError(
                f"{type(self).__name__} had {keyword}={was} for the authors, which scikit-learn "
                f"has dropped. Install an older one, or pass {keyword}={value!r} for other results."
            )
        new(self, *args, **kwargs, **({keyword: value} if keyword in parameters else {}))

    return init


def five_passes(new: Function) -> Function:
    """Gradient descent had no tolerance unless it was given one, and then made five passes."""

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("tol") is None:
            passes = kwargs.pop("n_iter", None) or kwargs.get("max_iter") or 5
            kwargs.update(tol=None, max_iter=passes)
        new(self, *args, **kwargs)

    return init


def unused_seed(new: Function) -> Function:
    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if not (args[1] if len(args) > 1 else kwargs.get("shuffle")):
            args, kwargs = args[:2], dict(kwargs, random_state=None)
        new(self, *args, **kwargs)

    return init


def folds_by_class(new: Function) -> Function:
    """Each class was split by itself, so the first folds got every remainder."""
    from sklearn.utils import check_random_state

    def folds(self: Any, X: Any, y: Any = None) -> Any:
        labels, source = np.ravel(y), check_random_state(self.random_state)
        found = np.zeros(len(labels), int)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            order = np.arange(max(len(members), self.n_splits))
            if self.shuffle:
                source.shuffle(order)
            for fold, part in enumerate(np.array_split(order, self.n_splits)):
                found[members[part[part < len(members)]]] = fold
        return found

    return folds


def signed_by_samples(new: Function) -> Function:
    """For PCA.fit: each component pointed to the sample that lay furthest along it."""

    @wraps(new)
    def fit(self: Any, X: Any, y: Any = None) -> Any:
        along = np.asarray(new(self, X, y).transform(X))
        furthest = np.take_along_axis(along, abs(along).argmax(0)[None], 0)
        self.components_ *= np.where(furthest.T < 0, -1, 1)
        return self

    return fit


def in_two_steps(new: Function) -> Function:
    return wraps(new)(lambda self, X, y=None: self.fit(X, y).transform(X))


def unbiased(new: Function) -> Function:
    """For LinearDiscriminantAnalysis.fit: the scatter was divided by the samples less classes."""

    @wraps(new)
    def fit(self: Any, X: Any, y: Any) -> Any:
        new(self, X, y)
        if self.solver == "svd":
            share, priors = 1 - len(self.classes_) / len(y), np.log(self.priors_)
            priors = np.diff(priors) if len(priors) == 2 else priors
            self.coef_, self.scalings_ = self.coef_ * share, self.scalings_ * share**0.5
            self.intercept_ = (self.intercept_ - priors) * share + priors
        return self

    return fit


def unchecked(new: Function) -> Function:
    return lambda *_: None


def score_by_variance(new: Function) -> Function:
    """A regressor's outputs counted by their variance."""
    from sklearn.metrics import r2_score

    @wraps(new)
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        options = {"sample_weight": sample_weight, "multioutput": "variance_weighted"}
        return r2_score(y, self.predict(X), **options)

    return score
