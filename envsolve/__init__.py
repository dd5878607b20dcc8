"""Picks a Python, torch, CUDA toolkit and compiler with which a repo's CUDA extension builds.

The names here are the public API. They are imported on first use, so that the CLI starts quickly.
"""

TYPE_CHECKING = False  # importing typing would take longer than all of `envsolve run`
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
_HOMES = {
    **dict.fromkeys(("EnvsolveError", "InputError", "NoSolution"), "model.errors"),
    **dict.fromkeys(("emit", "read_plan"), "output"),
    **dict.fromkeys(("pin", "resolve"), "api"),
    "Plan": "model.plan",
    "Project": "model.project",
    "scan": "scanning",
}


def __getattr__(name: str) -> object:
    import importlib

    if name not in _HOMES:
        raise AttributeError(f"module 'envsolve' has no attribute {name!r}")
    return getattr(importlib.import_module(f"envsolve.{_HOMES[name]}"), name)
