"""What torchvision's data sets once held and accepted."""

import inspect
from functools import wraps
from typing import Any, Callable

Function = Callable[..., Any]


def by_split(new: Function) -> Function:
    """For `__setattr__`: `data` was `train_data` or `test_data`, and `targets` the like."""

    def assign(self: Any, name: str, value: Any) -> Any:
        split = "train" if vars(self).get("train", True) else "test"
        for pair in (("data", f"{split}_data"), ("targets", f"{split}_labels")):
            if name in pair:
                return vars(self).update(dict.fromkeys(pair, value))
        return new(self, name, value)

    return assign


def with_empty_classes(new: Function) -> Function:
    """A folder without a picture counted as a class."""
    if "allow_empty" not in inspect.signature(new).parameters:
        return new

    @wraps(new)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **dict(kwargs, allow_empty=True))
        if not self.samples:
            raise RuntimeError(f"Found 0 files in subfolders of: {self.root}")

    return init


def find_classes(new: Function) -> Function:
    """A subclass overrode it under its old name."""
    return lambda self, directory: self._find_classes(directory)
