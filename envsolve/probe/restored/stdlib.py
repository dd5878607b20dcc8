"""Old functions and constants that need only the standard library."""

import importlib.machinery
import importlib.util
import inspect
import math
import os
import sys
import time
from collections import namedtuple
from typing import Any, List

YES, NO = True, False
ZERO, ONE = 0.0, 1.0
NONE = None
EXACT = "none"
FROM_PYTHON_3_7 = sys.version_info >= (3, 7)
NEGATIVE_INFINITY = -math.inf
STRING_CLASSES = (str, bytes)
NO_WARNING = ""
NO_FOLDERS: List[str] = []
NO_AIRPORTS: List[str] = []
clock = time.perf_counter if sys.platform == "win32" else time.process_time
ArgSpec = namedtuple("ArgSpec", "args varargs keywords defaults")


def gcd(a: Any, b: Any) -> Any:
    """Unlike math.gcd, it takes fractions and floats, and has the sign of `b`."""
    return gcd(b, a % b) if b else a


def find_loader(name: str, path: Any = None) -> Any:
    finder: Any = importlib.util if path is None else importlib.machinery.PathFinder
    return getattr(finder.find_spec(name, path), "loader", None)


def getargspec(func: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


def make_folders(dirpath: str) -> None:
    os.makedirs(dirpath, exist_ok=True)


def next_item(iterator: Any) -> Any:
    return next(iterator)
