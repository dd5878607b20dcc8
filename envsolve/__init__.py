"""Picks a Python, torch, CUDA toolkit and compiler with which a repo's CUDA extension builds.

The names here are the public API. They are imported on first use, so that the CLI starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envsolve.api import pin, resolve
    from envsolve.model.errors import EnvsolveError, InputError, NoSolution
    from envsolve.model.plan import Plan
    from envsolve.model.project import Project
    from envsolve.output import emit, read_plan
    from envsolve.scanning import scan

__version__ = "0.1.0"
__all__ = [
    "EnvsolveError",
    "InputError",
    "NoSolution",
    "Plan",
    "Project",
    "emit",
    "pin",
    "read_plan",
    "resolve",
    "scan",
]
_HOMES = ("model.errors", "model.project", "model.plan", "scanning", "output", "api")


def __getattr__(name: str) -> object:
    for module in _HOMES if name in __all__ else ():
        found = importlib.import_module(f"envsolve.{module}")
        if hasattr(found, name):
            return getattr(found, name)
    raise AttributeError(f"module 'envsolve' has no attribute {name!r}")
