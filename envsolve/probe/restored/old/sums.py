"""Python's `sum` of NumPy's scalars. This is imported as Python starts."""

import functools  # noqa: F401 (the eras need it)
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def widening(new: "Callable[..., Any]") -> "Callable[..., Any]":
    """The 0 that it starts from was an int64, and so was a sum of bytes."""

    def total(values: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        np = sys.modules.get("numpy")
        if np and not (args or kwargs):
            values = iter(values)
            for first in values:
                start = np.int64(0) if isinstance(first, np.number) else 0
                return new(values, start + first)
        return new(values, *args, **kwargs)

    return total
