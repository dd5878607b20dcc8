"""The variables under which a machine is read."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def entering(variables: Mapping[str, str]) -> Iterator[None]:
    """Every program that is started meanwhile has them too."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def without_envsolve() -> dict[str, str]:
    """uvx puts envsolve's own environment first on PATH, where it would hide the user's."""
    variables, own = dict(os.environ), os.path.dirname(sys.executable)
    is_activated = sys.prefix in (variables.get("VIRTUAL_ENV"), variables.get("CONDA_PREFIX"))
    if sys.prefix != sys.base_prefix and not (is_activated or importlib.util.find_spec("torch")):
        variables["PATH"] = os.pathsep.join(f for f in os.get_exec_path() if f != own)
    return variables
