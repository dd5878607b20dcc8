from typing import Any


def restoring(new: Any) -> Any:
    return new
